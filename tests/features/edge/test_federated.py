import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod, Service
from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob, Model
from trimtab.edge.agent import uplink
from trimtab.features.federated import feature

FEATURES = Features("federated")
JOBS = ["job-aggregation", "job-trainer-0", "job-trainer-1"]


async def started(world, **changes):
    append(world.file("/data/a.txt"), "a\n")
    append(world.file("/data/b.txt", "edge-1"), "b\n")
    return await world.create(*objects.federated_inputs(), objects.federated(**changes))


async def report_round(world, round, status="running", **info):
    results = [{"metrics": {"accuracy": round / 10, "each": [1, 2], "note": "text"}}]
    counts = {"currentRound": round, "sampleCount": 7, "trainerCount": 2}
    await world.report(Job, "job-aggregation", status, results, **counts, **info)


async def status_of(world, condition=bool):
    return (
        await world.until(FederatedLearningJob, "job", lambda j: j.status and condition(j))
    ).status


async def whole_job(world):
    await started(world)
    await world.has(Job, JOBS)
    await report_round(world, 1)
    await report_round(world, 3, "completed")
    await report_round(world, 2)
    for name in JOBS:
        await world.succeed(name)
    status = await status_of(world, lambda job: job.is_finished)
    assert (status.phase, status.round, status.active, status.succeeded) == ("Succeeded", 3, 0, 3)
    assert (status.conditions[-1].type, bool(status.completion_time)) == ("Complete", True)
    metrics = (await world.client.get(Model, "shared")).status.metrics
    assert {m.key: m.value for m in metrics} == {
        "accuracy": "0.3",
        "each": "[1, 2]",
        "note": "text",
    }


async def test_a_job_runs_on_the_real_server(live):
    await live.start_agent("edge-1")
    await live.start_agent("cloud-0")
    await whole_job(live)


async def test_a_finished_job_is_not_run_again(world):
    await whole_job(world)
    for job in await world.client.list(Job):
        await world.client.delete(job)
    await world.has(Job, [])


async def test_each_child_is_kept_by_itself_and_an_edit_touches_no_other_job(world):
    job = await started(world)
    await world.create(objects.federated("other"))
    await world.settle()
    before = {each.name: each.metadata.uid for each in await world.client.list(Job)}
    await world.client.delete(await world.client.get(Service, "job-aggregation"))
    await world.client.patch(job, {"spec": {"trainingWorkers": job.spec.training_workers[:1]}})
    await world.has(Service, ["job-aggregation", "other-aggregation"])
    after = {each.name: each.metadata.uid for each in await world.client.list(Job)}
    assert {name for name in before if before[name] != after.get(name)} == {JOBS[0], JOBS[2]}
    assert JOBS[2] not in after


async def test_a_trainer_waits_for_its_dataset_and_holds_up_no_other(world):
    await started(world)
    world.file("/data/b.txt", "edge-1").unlink()
    message = await world.blocked(FederatedLearningJob, "job", "DatasetNotReady")
    assert message == "Dataset b: /data/b.txt: No such file or directory"
    await world.has(Job, JOBS[:2])
    append(world.file("/data/b.txt", "edge-1"), "b\n")
    await world.has(Job, JOBS)
    await status_of(world, lambda job: not job.condition("Blocked"))


async def test_nothing_starts_until_the_pretrained_model_is_there(world):
    await started(world, pretrainedModel={"name": "base"})
    await world.blocked(FederatedLearningJob, "job", "ModelNotFound")
    await world.create(objects.model("base"))
    last = (await status_of(world, lambda job: job.status.phase == "Pending")).conditions[-1]
    assert last.message == "spec.pretrainedModel: /data/base/m.pb: No such file or directory"
    await world.has(Job, [])
    append(world.file("/data/base/m.pb", "cloud-0"), "weights")
    await world.has(Job, JOBS)


async def test_a_job_outlives_a_trainer_but_not_its_quorum(world):
    await started(world)
    await world.crash_pod(Job, JOBS[1], "MemoryError")
    await world.fail(JOBS[1])
    job = await world.until(FederatedLearningJob, "job", lambda job: job.status.phase == "Running")
    assert job.condition("Degraded").message.endswith("exited with 1: MemoryError")
    await report_round(world, 0, message="round 1 has no quorum; it waits for trainer-1")
    assert (await status_of(world)).conditions[-1].reason == "NoQuorum"
    await world.fail(JOBS[2])
    status = await status_of(world, lambda job: job.is_finished)
    assert (status.phase, status.failed, status.conditions[-1].reason) == (
        "Failed",
        2,
        "workerFailed",
    )
    await world.has(Job, JOBS[1:])


async def test_a_failed_aggregator_fails_the_job(world):
    await started(world)
    await world.crash_pod(Job, JOBS[0], "there is no aggregation algorithm 'mistnet'")
    await world.fail(JOBS[0])
    assert "mistnet" in (await status_of(world, lambda job: job.is_finished)).conditions[-1].message


async def test_a_straggler_is_given_a_minute(world):
    await started(world)
    await world.settle()
    await report_round(world, 3, "completed")
    await world.succeed(JOBS[0])
    await world.advance(58)
    await status_of(world, lambda job: not job.is_finished)
    await world.advance(2)
    await status_of(world, lambda job: job.status.phase == "Succeeded")
    await world.has(Job, JOBS[:1])


async def test_a_report_that_makes_no_sense_holds_up_no_other(world):
    await started(world)
    await world.report(Job, JOBS[0], "running", currentRound="many")
    await report_round(world, 1)
    await status_of(world, lambda job: job.status.round == 1)


@pytest.mark.parametrize(
    ("rounds", "error", "why"),
    [
        (0, None, "after 0 rounds, and stored no model; does it call"),
        (2, None, "after 2 rounds, and stored no model"),
        (2, "PermissionError: no", "stored no model: PermissionError: no"),
    ],
)
async def test_an_aggregator_that_ends_with_no_model_fails_the_job(world, rounds, error, why):
    await started(world)
    await world.has(Job, JOBS)
    if rounds:
        await report_round(world, rounds)
    if error:
        await world.report(Job, "job-aggregation", "failed", message=error)
    await world.succeed("job-aggregation")
    status = await status_of(world, lambda job: job.is_finished)
    assert (status.phase, status.conditions[-1].reason) == ("Failed", "NoResult")
    assert why in status.conditions[-1].message


async def test_the_status_names_each_sites_state_and_the_end_waits_for_no_absent_one(world):
    await started(world)
    await world.has(Job, JOBS)
    sites = {"trainer-0": ["Delivered", 0], "trainer-1": ["Expected", 0], "other": ["Absent", 0]}
    await report_round(world, 0, sites=sites)
    job = await world.until(FederatedLearningJob, "job", lambda job: job.status.sites)
    assert feature.summarize(job).why == "trainer-1 (Dataset b) is expected"
    sites |= {"trainer-0": ["Delivered", 3], "trainer-1": ["Absent", 0]}
    await report_round(world, 3, "completed", sites=sites, problems={"trainer-1": "it never came"})
    for name in JOBS[:2]:
        await world.succeed(name)
    status = await status_of(world, lambda job: job.is_finished)
    assert [(each.name, each.state, each.rounds) for each in status.sites] == [
        ("trainer-0", "Delivered", 3),
        ("trainer-1", "Absent", 0),
    ]
    assert (status.completion_time - status.start_time).total_seconds() < 60
    assert status.conditions[-1].message == (
        "3 rounds were aggregated; trainer-1 (Dataset b) is absent: it never came"
    )


async def test_sites_and_rounds_are_shown_and_an_older_jobs_rounds_are_kept(world):
    job = await started(world)
    await world.run_pod(Job, "job-trainer-0")
    older = {"round": 3, "metricHistory": {"accuracy": [0.2, 0.3]}}
    await world.client.patch(job, {"status": older}, subresource="status")
    sites = {"trainer-0": ["Delivered", 4], "trainer-1": ["Absent", 0]}
    results = {"trainer-0": [7, {"loss": 0.5, "Node": 1, "odd": None}]}
    await report_round(world, 4, sites=sites, siteResults=results)
    await world.client.delete(await world.client.get(Pod, "job-trainer-0-pod"), grace_seconds=0)
    await report_round(world, 5, sites=sites, problems={"trainer-1": "it never came"})
    found = feature.summarize(await world.until(FederatedLearningJob, "job"))
    assert found.history["accuracy"] == [(2, 0.2), (3, 0.3), (4, 0.4), (5, 0.5)]
    first, second = found.tables[0].rows
    assert [first[e] for e in ("Node", "Samples", "loss", "Node (2)")] == ["edge-0", 7, 0.5, 1]
    assert (second["State"], second["Samples"]) == ("Absent: it never came", None)


async def test_quick_rounds_cost_few_writes_and_none_is_lost(live, monkeypatch):
    monkeypatch.setattr(uplink, "_PROGRESS_SECONDS", 3600)
    await live.start_agent("cloud-0")
    await started(live)
    await report_round(live, 1)
    await status_of(live, lambda job: job.status.round == 1)
    for round in range(2, 21):
        await report_round(live, round)
    # A new connection holds nothing back.
    await live.kill("manager")
    await live.start_manager()
    job = await live.until(FederatedLearningJob, "job", lambda job: job.status.round == 20)
    assert len([each for each in job.status.conditions if each.reason == "DoTraining"]) == 2
    assert feature.summarize(job).history["accuracy"] == [(n, n / 10) for n in range(1, 21)]
