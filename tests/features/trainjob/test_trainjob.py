"""The trainjob feature on a real API server. The tests report for the Jobs."""

import pytest

from tests.features.support import (
    collect,
    event,
    fail,
    names,
    set_job_status,
    succeed,
    writes,
)
from tests.training import jobset, node, pod_patch, runtime, train_job
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.errors import Invalid


@pytest.fixture
async def running(manager):
    async with manager():
        yield


def is_active(job):
    return job.status and job.status.jobs_status and job.status.jobs_status[0].active


async def run_another_job(client):
    """By its end, the manager has long seen whatever happened before."""
    await client.create(train_job("another", runtimeRef={"name": "torch-distributed"}))
    await succeed(client, "another-node-0")
    await client.wait_for(TrainJob, "another", "Complete")


async def test_a_job_runs_as_a_jobset_and_reports_its_end(client, running, control_plane):
    stock = {"name": "torch-distributed"}
    job = await client.create(train_job(runtimeRef=stock, trainer={"numNodes": 3}))
    await set_job_status(client, "job-node-0", active=3)
    assert (await client.get(Job, "job-node-0")).spec.parallelism == 3
    assert (await client.get(JobSet, "job")).metadata.owner_references == [job.owner_reference()]
    # Kubeflow's SDK calls a job running only while it has no condition.
    assert (await client.wait_for(TrainJob, "job", is_active)).status.conditions == []

    await succeed(client, "job-node-0")
    [counts] = (await client.wait_for(TrainJob, "job", "Complete")).status.jobs_status
    assert (counts.name, counts.succeeded, counts.active) == ("node", 1, 0)
    assert "Complete" in control_plane.kubectl("get", "trainjobs", "-n", client.namespace)


async def test_a_new_manager_writes_nothing_for_a_running_job(client, manager, control_plane):
    await client.create(runtime())
    async with manager():
        await client.create(train_job())
        await set_job_status(client, "job-node-0", active=1)
        await client.wait_for(TrainJob, "job", is_active)
    before = writes(control_plane, client)
    async with manager():
        await run_another_job(client)
    assert [e for e in writes(control_plane, client)[len(before) :] if "another" not in e] == []


@pytest.mark.parametrize(("end", "condition"), [(succeed, "Complete"), (fail, "Failed")])
async def test_an_end_is_final(client, running, end, condition):
    await client.create(runtime(ttlSecondsAfterFinished=0))
    job = await client.create(train_job())
    await end(client, "job-node-0")
    await collect(client, JobSet, "job")
    ended = await client.patch(job, {"spec": {"suspend": True}})
    assert ended.end.type == condition
    await run_another_job(client)
    assert await names(client, JobSet) == ["another"]
    assert (await client.get(TrainJob, "job")).status == ended.status


async def test_a_jobset_outlives_its_ttl_until_the_job_knows_the_end(client, manager):
    await client.create(runtime(ttlSecondsAfterFinished=0))
    async with manager():
        await client.create(train_job())
        await client.wait_for(Job, "job-node-0")
    async with manager("jobset"):
        await succeed(client, "job-node-0")
        live = await client.wait_for(JobSet, "job", "Completed")
        assert live.spec.ttl_seconds_after_finished is None
    async with manager():
        await collect(client, JobSet, "job")
        assert (await client.get(TrainJob, "job")).has_condition("Complete")


async def test_a_job_waits_for_its_runtime(client, running):
    await client.create(train_job())
    blocked = (await client.wait_for(TrainJob, "job", "Blocked")).condition("Blocked")
    assert "spec.runtimeRef: no TrainingRuntime 'runtime'" in blocked.message
    assert (await event(client, "RuntimeNotFound")).type == "Warning"
    await client.create(runtime())
    await client.wait_for(Job, "job-node-0")
    await client.wait_for(TrainJob, "job", lambda job: not job.status.conditions)


async def test_a_job_waits_for_a_jobset_that_holds_its_name(client, running):
    await client.create(runtime())
    foreign = await client.create(jobset(name="job"))
    await client.create(train_job())
    blocked = (await client.wait_for(TrainJob, "job", "Blocked")).condition("Blocked")
    assert "JobSet" in blocked.message
    await client.delete(foreign)
    await client.wait_for(Job, "job-node-0")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"runtimeRef": {"name": "a", "kind": "Other"}}, "unsupported runtime: Other.trainer"),
        ({"trainer": {"env": [{"name": "PET_NNODES"}]}}, "spec.trainer.env[0]: PET_NNODES"),
        ({"trainer": {"resourcesPerNode": {"limits": {"a b": "1"}}}}, "resources.limits[a b]"),
    ],
)
async def test_a_job_that_cannot_run_fails_and_says_why(client, running, spec, message):
    await client.create(runtime(policy={"torch": {}}))
    await client.create(train_job(**spec))
    assert message in (await client.wait_for(TrainJob, "job", "Failed")).end.message


async def test_the_server_refuses_what_the_schema_forbids(client):
    with pytest.raises(Invalid, match="must be a DNS label"):
        await client.create(train_job("1st"))
    job = await client.create(train_job(trainer={"numNodes": 2}))
    with pytest.raises(Invalid, match=r"spec\.trainer.*immutable"):
        await client.patch(job, {"spec": {"trainer": {"numNodes": 3}}})


async def test_a_job_resumes_where_a_queue_puts_it_and_with_its_first_runtime(client, running):
    template = await client.create(runtime(node(container={"image": "first"})))
    job = await client.create(train_job(suspend=True))
    await client.wait_for(TrainJob, "job", "Suspended")
    assert (await client.wait_for(Job, "job-node-0")).spec.suspend
    template.spec.template.spec.replicated_jobs[0].template.spec.template.spec.containers[
        0
    ].image = "b"
    await client.patch(template, {"spec": template.spec})

    for zone in ("a", "b"):
        patches = [pod_patch({"nodeSelector": {zone: "yes"}})]
        await client.patch(job, {"spec": {"suspend": False, "runtimePatches": patches}})
        resumed = await client.wait_for(Job, "job-node-0", lambda job: not job.spec.suspend)
        pod = resumed.spec.template.spec
        assert (pod.node_selector, pod.containers[0].image) == ({zone: "yes"}, "first")
        await client.wait_for(TrainJob, "job", lambda j: j.condition("Suspended").status == "False")
        await client.patch(job, {"spec": {"suspend": True, "runtimePatches": None}})
        await client.wait_for(Job, "job-node-0", lambda job: job.spec.suspend)


async def test_kubectl_shows_only_a_state_that_holds(client, running, control_plane):
    def row(name):
        return control_plane.kubectl("get", "trainjob", name, "-n", client.namespace)

    await client.create(runtime(policy={"torch": {}}))
    job = await client.create(train_job(suspend=True))
    await client.wait_for(TrainJob, "job", "Suspended")
    assert "Suspended" in row("job")
    await client.patch(job, {"spec": {"suspend": False}})
    await client.wait_for(TrainJob, "job", lambda j: j.condition("Suspended").status == "False")
    assert "Suspended" not in row("job")

    await client.create(train_job("wrong", suspend=True, trainer={"env": [{"name": "PET_NNODES"}]}))
    await client.wait_for(TrainJob, "wrong", "Failed")
    assert "Failed" in row("wrong")


async def test_a_wrong_patch_still_suspends_and_can_be_put_right(client, running):
    await client.create(runtime())
    job = await client.create(train_job())
    await client.wait_for(Job, "job-node-0")
    wrong = [pod_patch({}, job="nod")]
    await client.patch(job, {"spec": {"suspend": True, "runtimePatches": wrong}})
    await client.wait_for(TrainJob, "job", "Blocked")
    await client.wait_for(Job, "job-node-0", lambda job: job.spec.suspend)
    await client.patch(job, {"spec": {"suspend": False, "runtimePatches": None}})
    await client.wait_for(Job, "job-node-0", lambda job: not job.spec.suspend)


async def test_the_deadline_ends_a_job_but_not_a_suspended_one(client, running):
    await client.create(runtime())
    await client.create(train_job("waiting", activeDeadlineSeconds=1, suspend=True))
    await client.create(train_job(activeDeadlineSeconds=2))
    assert (await client.wait_for(TrainJob, "job", "Failed")).end.reason == "DeadlineExceeded"
    await client.wait_until_gone(JobSet, "job")
    assert not (await client.get(TrainJob, "waiting")).end


async def test_a_job_of_multikueue_is_left_alone(client, running):
    await client.create(runtime())
    await client.create(train_job(managedBy="kueue.x-k8s.io/multikueue"))
    await run_another_job(client)
    assert await names(client, JobSet) == ["another"]
    assert (await client.get(TrainJob, "job")).status is None
