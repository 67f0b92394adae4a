"""Feeds an incremental job two batches of digits, and then one with wrong labels."""

import joblib
from sklearn.linear_model import SGDClassifier

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob
from trimtab.ops.demo.digits import Digits
from trimtab.ops.demo.scene import Stage

NAME, NODE = "incremental", "edge-0"
FEATURES = ["dataset", "incremental"]
_SEED_SAMPLES = 15
# Each batch is a slice of the images, and a number to add to their labels.
BATCHES = [(slice(15, 165), 0), (slice(165, 1200), 0), (slice(1200, None), 1)]


def prepare(scene: Digits) -> None:
    model = SGDClassifier(loss="log_loss", learning_rate="constant", eta0=0.02, random_state=0)
    model.partial_fit(scene.images[:_SEED_SAMPLES], scene.digits[:_SEED_SAMPLES], classes=range(10))
    for each in ("initial", "deployed"):
        joblib.dump(model, scene.path(NODE, f"incremental/{each}/model.joblib"))
    scene.path(NODE, "incremental/digits.txt").touch()


def feed(scene: Digits, round: int) -> str:
    rows, shift = BATCHES[round - 1]
    digits = (scene.digits[rows] + shift) % 10
    scene.append(scene.path(NODE, "incremental/digits.txt"), scene.images[rows], digits)
    wrong = " with wrong labels" if shift else ""
    return f"appended {len(digits)} lines{wrong} to the dataset"


async def ended(scene: Stage, round: int) -> IncrementalLearningJob:
    def has_ended(job: IncrementalLearningJob) -> bool:
        return bool(job.status and job.status.last_round and job.status.last_round.round >= round)

    return await scene.wait_for(IncrementalLearningJob, NAME, has_ended)


async def served(scene: Stage) -> tuple[int, float]:
    """The round whose model answers, and its accuracy on the test images."""
    await scene.wait_for(Deployment, f"{NAME}-inference", lambda live: live.status.ready_replicas)
    answer = await scene.ask(await scene.client.get(IncrementalLearningJob, NAME), "inference")
    return answer["round"], scene.accuracy(answer["digits"])


async def run(scene: Stage) -> str:
    await scene.on([NODE], prepare)
    await scene.apply(scene.manifests(NAME))
    steps = [f"{(await served(scene))[1]:.4f} at first"]
    for round in range(1, len(BATCHES) + 1):
        scene.report(NAME, await scene.on([NODE], feed, round))
        status = (await ended(scene, round)).status
        assert status and status.last_round
        reason = status.last_round.reason
        scene.report(NAME, f"round {round}: {reason}: {status.last_round.message}")
        model, accuracy = await served(scene)
        scene.report(NAME, f"the server answers from round {model}, with accuracy {accuracy:.4f}")
        steps.append(f"{accuracy:.4f} after round {round} ({reason})")
    return f"served accuracy {', '.join(steps)}"
