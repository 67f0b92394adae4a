"""When a refusal counts. The tests write what Kubernetes' Job controller would."""

import pytest

from tests.features.support import fake_training, set_job_status, succeed, warnings_of
from tests.training import runtime, train_job
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.features.causes.refused_pods import refusal

QUOTA = "exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1"
REFUSED = f"a pod of Job job-node-0 is refused: {QUOTA}"


@pytest.fixture
async def cluster():
    async with fake_training("trainjob", "jobset", webhooks=False) as cluster:
        await cluster.client.create(runtime(policy={"torch": {}}))
        await cluster.client.create(train_job(trainer={"numNodes": 2}))
        await set_job_status(cluster.client, "job-node-0", active=1)
        yield cluster


async def record(cluster, minute, reason="FailedCreate", why=QUOTA, **involved):
    job = await cluster.client.get(Job, "job-node-0")
    about = {"apiVersion": "batch/v1", "kind": "Job", "name": job.name, "uid": job.metadata.uid}
    event = {
        "metadata": {"generateName": "event-"},
        "involvedObject": about | {"namespace": job.namespace} | involved,
        "reason": reason,
        "message": f'Error creating: pods "job-node-0-1-{minute}" is forbidden: {why}',
        "lastTimestamp": f"2026-01-01T00:{minute:02}:00Z",
    }
    await cluster.client.create(Event.from_dict(event))


async def blocked(cluster):
    await cluster.settle()
    found = [(await cluster.client.get(e, "job")).condition("Blocked") for e in (TrainJob, JobSet)]
    [message] = {each.message if each else None for each in found}
    return message


async def test_the_latest_cause_is_shown_until_the_pods_are_there(cluster):
    await record(cluster, 1, why="an earlier cause")
    await record(cluster, 2)
    await cluster.restart()
    assert await blocked(cluster) == REFUSED
    await set_job_status(cluster.client, "job-node-0", active=2)
    assert await blocked(cluster) is None


async def test_another_try_for_the_same_cause_writes_nothing(cluster):
    await record(cluster, 1)
    assert await warnings_of(cluster) == ["PodsRefused"] * 2
    before = await cluster.client.get(TrainJob, "job")
    await record(cluster, 2)
    assert await warnings_of(cluster) == ["PodsRefused"] * 2
    assert await cluster.client.get(TrainJob, "job") == before


async def test_an_earlier_job_of_the_same_name_does_not_count(cluster):
    await record(cluster, 1, uid="another")
    assert await blocked(cluster) is None


async def test_a_refusal_before_the_last_resume_does_not_count(cluster):
    await record(cluster, 1)
    assert await blocked(cluster) == REFUSED
    await cluster.client.patch(
        await cluster.client.get(TrainJob, "job"), {"spec": {"suspend": True}}
    )
    assert await blocked(cluster) is None
    await set_job_status(cluster.client, "job-node-0", active=0)
    await cluster.client.patch(
        await cluster.client.get(TrainJob, "job"), {"spec": {"suspend": False}}
    )
    await cluster.settle()
    await set_job_status(cluster.client, "job-node-0", startTime="2026-01-01T00:02:00Z")
    assert await blocked(cluster) is None


async def test_a_pod_that_fails_later_does_not_bring_an_old_refusal_back(cluster):
    await record(cluster, 1)
    await record(cluster, 2, "SuccessfulCreate")
    await set_job_status(cluster.client, "job-node-0", failed=1)
    assert await blocked(cluster) is None
    await record(cluster, 3)
    assert await blocked(cluster) == REFUSED


async def test_a_job_that_has_ended_is_not_blocked(cluster):
    await record(cluster, 1)
    assert await blocked(cluster) == REFUSED
    await succeed(cluster.client, "job-node-0")
    assert await blocked(cluster) is None


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("FailedCreate", f"a pod of Deployment server is refused: {QUOTA}"), ("FailedDelete", "")],
)
async def test_a_deployment_tells_of_a_refusal_itself(reason, expected):
    failure = {"type": "ReplicaFailure", "status": "True", "reason": reason}
    failure["message"] = f'pods "server-abc" is forbidden: {QUOTA}'
    body = {"metadata": {"name": "server"}, "status": {"conditions": [failure]}}
    assert await refusal(Deployment.from_dict(body), ctx=None) == expected
