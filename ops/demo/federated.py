"""Trains one model on two nodes that each know half the digits, and compares with baselines."""

from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression

from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob
from trimtab.controller import TrimtabError
from trimtab.ops.demo.digits import Digits
from trimtab.ops.demo.scene import Stage
from trimtab.ops.demo.scripts.federate import model_with

NAME = "federated"
FEATURES = ["dataset", "federated"]


def prepare(scene: Digits) -> None:
    is_low = scene.digits < 5
    for node, name, own in (("edge-0", "low", is_low), ("edge-1", "high", ~is_low)):
        file = scene.path(node, f"federated/{name}.txt")
        scene.append(file, scene.images[own], scene.digits[own])


def accuracy(scene: Digits) -> float:
    model = model_with(load_file(scene.path("cloud-0", "federated/model.safetensors")))
    return scene.accuracy(model.predict(scene.test_images))


async def outcome(scene: Stage) -> str:
    told = {0}

    def has_finished(job: FederatedLearningJob) -> bool:
        if job.status and (tens := job.status.round // 10) not in told:
            told.add(tens)
            scene.report(NAME, f"round {job.status.round} is aggregated")
        return job.is_finished

    status = (await scene.wait_for(FederatedLearningJob, NAME, has_finished)).status
    assert status
    if status.phase == "Failed":
        raise TrimtabError(f"FederatedLearningJob {NAME} failed: {status.conditions[-1].message}")
    central, low, high = (
        LogisticRegression(max_iter=1000)
        .fit(scene.images[rows], scene.digits[rows])
        .score(scene.test_images, scene.test_digits)
        for rows in (slice(None), scene.digits < 5, scene.digits >= 5)
    )
    together = await scene.on(["cloud-0"], accuracy)
    others = f"central training {central:.4f}, each node alone {low:.4f} and {high:.4f}"
    return f"accuracy {together:.4f} after {status.round} rounds; {others}"


async def run(scene: Stage) -> str:
    await scene.on(["edge-0", "edge-1"], prepare)
    await scene.apply(scene.manifests(NAME))
    return await outcome(scene)
