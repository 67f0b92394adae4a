"""Edge jobs on the local cluster, while their real processes are killed and cut off."""

import contextlib
import json
from functools import partial

import pytest

from tests.controller.support import eventually
from tests.edge.support import append, numbered, numbers_in
from tests.features.edge import closed_loop, objects
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.neptune.v1alpha1 import JointInferenceService
from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob, IncrementalLearningJob, Model
from trimtab.features.edge.names import ROLE
from trimtab.features.edge.settings import GATEWAY
from trimtab.features.shared import DEFAULT_NAMESPACE as SYSTEM
from trimtab.jobtools.storage import place_at
from trimtab.ops.demo import federated, joint_inference

pytestmark = pytest.mark.slow

# A model is the list of samples that it has seen. Each worker waits at a gate, for the test.
LEDGER = """
import os, pathlib, time
from trimtab.edge import worker
gates = pathlib.Path(__file__).parent
def gate(name):
    with (gates / "arrivals").open("a") as arrivals:
        print(name, file=arrivals)
    while not (gates / name).exists():
        time.sleep(0.02)
def load(path):
    return path.read_text().split()
def fit(model, dataset):
    gate(os.environ["WORKER_NAME"].rsplit("-", 1)[0])
    return model + [line for [line] in dataset]
def score(model, dataset):
    return {"precision": [len(model)]}
if "BASE_MODEL_URL" in os.environ:
    worker.train(fit, load=load, save=lambda model, path: path.write_text(" ".join(model)))
elif "MODEL_URLS" in os.environ:
    gate(os.environ["WORKER_NAME"].rsplit("-", 1)[0])
    worker.evaluate(score, load=load)
else:
    gate(f"job-inference-{os.environ['MODEL_ROUND']}")
    if "poison" in load(worker.model_path()):
        raise SystemExit("the model is poisoned")
    model = worker.ServedModel(load)
    worker.serve(lambda _: model.current)
"""


async def kill(client, **selection):
    [pod] = await eventually(lambda: client.list(Pod, **selection))
    await client.delete(pod, grace_seconds=0)


def kill_manager(scene):
    scene.cluster.launch("manager", scene.cluster._launched["manager"])


@contextlib.asynccontextmanager
async def manager_killed(scene):
    kill_manager(scene)
    yield


@contextlib.asynccontextmanager
async def agent_killed(scene):
    await kill(scene.client, namespace=SYSTEM, fields={"spec.nodeName": "edge-0"})
    yield


@contextlib.asynccontextmanager
async def agent_cut_off(scene):
    """The manager comes back, to a Service that leads nowhere."""
    routes = await scene.client.get(EndpointSlice, GATEWAY, namespace=SYSTEM)
    await scene.client.patch(routes, {"endpoints": []})
    kill_manager(scene)
    yield
    await scene.client.patch(routes, {"endpoints": routes.endpoints})


async def start_ledger(scene, *files):
    """`files` are made empty."""
    append(scene.path("edge-0", "code/main.py"), LEDGER)
    for name in ("code/job-inference-0", "code/arrivals", *files):
        append(scene.path("edge-0", name), "")
    stages = dict.fromkeys(("trainSpec", "evalSpec", "deploySpec"), objects.script())
    for each in (*objects.incremental_inputs(), objects.incremental(**stages)):
        text = json.dumps(each.to_dict()).replace('"/data', f'"{scene.root}')
        await scene.client.create(each.from_json(text))


async def status_when(scene, condition):
    def holds(job):
        return job.status and condition(job.status)

    return (await scene.client.wait_for(IncrementalLearningJob, "job", holds, timeout=120)).status


async def test_a_missing_model_is_waited_for_and_a_broken_one_is_taken_back(scene):
    gates = [f"code/job-{role}-1" for role in ("train", "eval", "inference")]
    await start_ledger(scene, *gates, "served/m.pb")
    append(scene.path("edge-0", "set.txt"), "poison\n" * 10)
    status = await status_when(scene, lambda s: s.conditions[-1].reason == "WorkerFailing")
    assert status.conditions[-1].message.endswith(f"there is no model at {scene.root}/initial/m.pb")
    append(scene.path("edge-0", "initial/m.pb"), "")
    ended = (await status_when(scene, lambda s: s.last_round)).last_round
    assert (ended.round, ended.reason) == (1, "RolledBack")
    assert ended.message.endswith("exited with 1: the model is poisoned")
    assert scene.path("edge-0", "served/m.pb").read_text() == ""
    assert await scene.ask(await scene.client.get(IncrementalLearningJob, "job"), "inference") == []


async def test_no_sample_is_lost_or_repeated_whatever_happens_in_whichever_stage(scene):
    client, code, status = scene.client, scene.path("edge-0", "code"), partial(status_when, scene)
    await start_ledger(scene, "initial/m.pb", "served/m.pb")

    def arrivals():
        return (code / "arrivals").read_text().split()

    expected, disruptions = ["job-inference-0"], (agent_cut_off, agent_killed, manager_killed)
    await status(lambda s: s.conditions[-1].reason == "FileNotFound")
    await eventually(arrivals)
    for round, disruption in enumerate(disruptions, 1):
        async with disruption(scene):
            append(scene.path("edge-0", "set.txt"), numbered(10 * round - 10, 10 * round))
            if disruption is agent_cut_off:
                await eventually(scene.path("edge-0", "out/data/eval/1/data.txt").exists)
        for worker in (f"job-{role}-{round}" for role in ("train", "eval", "inference")):
            await eventually(lambda name=worker: name in arrivals(), timeout=120)
            expected.append(worker)
            async with disruption(scene):
                (code / worker).touch()
                if disruption is agent_cut_off and "inference" in worker:
                    await status(lambda s: s.round == 2)
                elif disruption is agent_cut_off:
                    await status(lambda s: s.conditions[-1].reason == "AwaitingReport")
        ended = await status(lambda s, round=round: s.round == round + 1)
        assert (ended.last_round.round, ended.last_round.reason) == (round, "Deployed")

    served = await scene.ask(await client.get(IncrementalLearningJob, "job"), "inference")
    held_out = numbers_in(scene.path("edge-0", "out/data/eval/3/data.txt"))
    assert sorted([*map(int, served), *held_out]) == list(range(30))
    assert arrivals() == expected
    assert len(numbers_in(scene.path("edge-0", "served/m.pb.previous"))) == 16


# The demo's trainer, which waits in the middle of a round while a file says so.
PAUSING = """
import itertools, pathlib, time
from trimtab.ops.demo.scripts import federate
here, calls = pathlib.Path("/pause"), itertools.count(1)
def fit(weights, dataset):
    if next(calls) == 5 and (here / "wanted").exists():
        (here / "paused").touch()
        while (here / "wanted").exists():
            time.sleep(0.02)
    return federate.fit(weights, dataset)
federate.federated.train(fit, initial=federate.INITIAL)
"""


async def test_a_federated_job_outlives_a_killed_trainer_and_aggregator(scene, record_measurement):
    client, pause = scene.client, scene.path("edge-1", "pause")
    federated.prepare(scene)
    append(pause / "wanted", "")
    plain = "command: [python, -m, trimtab.ops.demo.scripts.federate]"
    pausing = f"""command: [python, -c, {json.dumps(PAUSING)}]
              volumeMounts: [{{name: pause, mountPath: /pause}}]
          volumes: [{{name: pause, hostPath: {{path: {scene.root}/pause}}}}]"""
    await scene.apply(scene.manifests("federated").replace(plain, pausing))
    await eventually((pause / "paused").exists, timeout=120)
    await client.wait_for(FederatedLearningJob, "federated", lambda job: job.status.round == 4)
    for role in ("trainer-1", "aggregation"):
        await kill(client, labels={ROLE: role})
    (pause / "wanted").unlink()
    outcome = await federated.outcome(scene)
    record_measurement(f"federated, with a trainer and the aggregator killed: {outcome}")
    assert float(outcome.split()[1]) > 0.94
    assert [job.status.failed for job in await client.list(Job)] == [1, None, 1]
    [aggregator] = await client.list(Pod, labels={ROLE: "aggregation"})
    log = [line async for line in client.logs(aggregator.name)]
    assert log[0] == "trimtab: going on from the checkpoint of round 4"
    assert [line.split(", ")[0] for line in log[1:]] == [
        f"trimtab: round {round}: 2 of 2 trainers" for round in range(5, 31)
    ]
    [accuracy] = (await client.get(Model, "shared")).status.metrics
    assert (accuracy.key, float(accuracy.value) > 0.94) == ("accuracy", True)


async def test_without_the_cloud_worker_the_edge_answers_until_it_is_back(scene):
    client, name = scene.client, joint_inference.NAME
    small, _ = joint_inference.prepare(scene)
    await scene.apply(scene.manifests(name))
    service = await joint_inference.running(scene)
    together = scene.accuracy(await scene.ask(service, "edge"))

    # With its model gone too, so that it stays away until the test is ready.
    big = scene.path("cloud-0", f"{name}/big.joblib")
    moved = big.rename(big.with_name("moved"))
    await kill(client, labels={ROLE: "cloud"})
    failed = await client.wait_for(JointInferenceService, name, "Failed")
    assert (
        f"there is no model at {scene.root}/{name}/big.joblib" in failed.condition("Failed").message
    )
    assert scene.accuracy(await scene.ask(service, "edge")) == small < together
    counts = await joint_inference.counted(scene, 720)
    assert counts["cloudFailureNumber"] >= counts["hardExampleNumber"] / 2 > 0

    moved.rename(big)
    await joint_inference.running(scene)

    async def is_as_good_as_before():
        return scene.accuracy(await scene.ask(service, "edge")) >= together

    await eventually(is_as_good_as_before)


async def test_the_edge_learns_from_the_clouds_answers(scene, record_measurement):
    kept = place_at(str(scene.path("edge-0", "loop/hard")))
    record_measurement(f"closed loop: {await closed_loop.run(scene, kept)}")
