"""A child that the real server refuses shows in its job's status, whatever the reason."""

import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, runtime, train_job
from tests.trials import experiment, trial
from trimtab.apis.core.v1 import ResourceQuota
from trimtab.apis.kubeflow.v1 import PyTorchJob

FEATURES = ("trainjob", "jobset", "kubeflow-jobs", "task", "trial", "experiment")
JOBS, JOBSETS = "count/jobs.batch", "count/jobsets.jobset.x-k8s.io"
TORCH = kubeflow_job(PyTorchJob, {"Master": role()})
# The job, and what is refused: its child, or one further down.
CASES = {
    "JobSet": (jobset(), JOBS),
    "TrainJob": (train_job(), JOBSETS),
    "TrainJob's Job": (train_job(), JOBS),
    "PyTorchJob": (TORCH, JOBSETS),
    "PyTorchJob's Service": (TORCH, "count/services"),
    "PyTorchJob's Job": (TORCH, JOBS),
    "Task": (task(), JOBSETS),
    "Task's Job": (task("pytorch"), JOBS),
    "Trial": (trial(), JOBS),
    "Experiment": (experiment(), "count/trials.kubeflow.org"),
    "Experiment's Job": (experiment(), JOBS),
}


@pytest.mark.parametrize("case", CASES)
async def test_a_full_quota_shows_until_there_is_room(case, client, manager):
    job, counted = CASES[case]
    quota = await client.create(ResourceQuota.from_dict({"metadata": {"name": "team"}}))

    async def allow(count):
        room = {"hard": {counted: count}}
        await client.patch(quota, {"spec": room})
        await client.patch(quota, {"status": room | {"used": {counted: 0}}}, subresource="status")

    def says_why(job):
        return "exceeded quota: team" in str(job.status)

    await allow(0)
    async with manager(*FEATURES):
        await client.create(runtime())
        await client.create(job)
        await client.wait_for(type(job), job.name, says_why)
        await allow(10)
        await client.wait_for(type(job), job.name, lambda job: not says_why(job))


async def test_a_child_that_is_too_large_for_etcd_shows(client, manager):
    """The server's record of who manages each field is what takes it past the limit."""
    labels = {f"example.com/{index:050}": "" for index in range(12_500)}
    large = role(pod={"nodeSelector": {"a": "b"}})
    large["template"]["metadata"] = {"annotations": {}, "labels": labels}
    async with manager("kubeflow-jobs"):
        await client.create(kubeflow_job(PyTorchJob, {"Master": large}))
        job = await client.wait_for(PyTorchJob, "job", "Blocked")
    assert "too large" in job.condition("Blocked").message
