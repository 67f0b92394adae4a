"""What follows from the reports that Sedna's library sends. tests/engines runs that library."""

import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from tests.features.edge.test_federated import JOBS, report_round, started, status_of
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.sedna.v1alpha1 import JointInferenceService, Model

FEATURES = Features("federated", "joint-inference")
NODES = {"job-trainer-0": "edge-0", "job-trainer-1": "edge-1"}
SAVED = "/data/shared/m.pb"


async def federating(world, **changes):
    await started(world, **changes)
    for name in NODES:
        await world.run_pod(Job, name)


async def trainer_reports(world, name, round, status="running", url=SAVED):
    results = [{"format": "pb", "url": url, "metrics": {"loss": [0.5]}}]
    times = {"startTime": f"2026-01-01 00:00:0{round}", "updateTime": "2026-01-01 00:01:00"}
    await world.report(Job, name, status, results, currentRound=round, sampleCount=7, **times)


async def ended(world):
    for name in JOBS:
        await world.succeed(name)
    return await status_of(world, lambda job: job.is_finished)


async def test_trainers_tell_the_rounds_and_save_the_model_if_the_aggregator_is_silent(world):
    await federating(world, quorum=2)
    await trainer_reports(world, "job-trainer-0", 1)
    assert (await status_of(world)).round == 0
    await trainer_reports(world, "job-trainer-1", 1)
    assert (await status_of(world)).conditions[-1].message == "Round 1 has 7 samples"
    world.cut_off.add("edge-1")
    for name, node in NODES.items():
        append(world.file(SAVED, node), "weights")
        await trainer_reports(world, name, 2, "completed")
    for name in JOBS:
        await world.succeed(name)
    await world.advance(600)
    last = (await status_of(world, lambda job: not job.is_finished)).conditions[-1]
    assert last.message == "the aggregator has ended; waiting for trainer-1 and its node's agent"
    world.cut_off.clear()
    status = await status_of(world, lambda job: job.is_finished)
    assert (status.phase, status.round, status.saved) == ("Succeeded", 2, True)
    assert [each.key for each in (await world.client.get(Model, "shared")).status.metrics] == [
        "loss"
    ]


@pytest.mark.parametrize(
    ("status", "url", "why"),
    [
        ("completed", SAVED, f"{SAVED}: No such file or directory"),
        ("completed", "/tmp/shared", f"it reported no model in {SAVED}"),
        ("running", SAVED, "it ended, and reported no final model"),
    ],
)
async def test_trainers_that_save_no_model_fail_the_job(world, status, url, why):
    await federating(world)
    for name in NODES:
        await trainer_reports(world, name, 2, status, url)
    status = await ended(world)
    assert (status.phase, status.conditions[-1].reason) == ("Failed", "NoResult")
    assert f"trainer-1 (Dataset b) is unsaved: {why}" in status.conditions[-1].message


async def test_the_aggregators_first_report_undoes_what_a_trainer_claimed(world):
    await federating(world)
    append(world.file(SAVED), "forged")
    await trainer_reports(world, "job-trainer-0", 9, "completed")
    await report_round(world, 1)
    status = await status_of(world)
    assert (status.round, status.sites, status.saved) == (1, [], False)
    assert not any(each.workers for each in world.nodes["edge-0"].assignments.values())
    assert (await ended(world)).phase == "Failed"


@pytest.mark.parametrize(
    ("mode", "answers"), [("inference-then-mining", 24), ("mining-then-inference", 30)]
)
async def test_an_edge_workers_inputs_count_once_and_outlast_its_restart(world, mode, answers):
    container = objects.container(env=[{"name": "MINING_MODE", "value": mode}])
    service = objects.joint(edgeWorker=objects.worker("edge-0", containers=[container]))
    await world.create(*objects.joint_inputs(), service)
    for second, (total, hard) in enumerate([(12, 2), (25, 5), (5, 1)]):
        counts = {"inferenceNumber": total, "hardExampleNumber": hard, "uploadCloudRatio": 0.2}
        counts["startTime"] = f"2026-01-01 00:00:0{second}"
        await world.report(Deployment, "service-deployment-edge", "running", **counts)
    metrics = (await world.until(JointInferenceService, "service")).status.metrics
    found = {each.key: each.value for each in metrics}
    assert (found["inferenceNumber"], found["hardExampleNumber"]) == (str(answers), "6")
