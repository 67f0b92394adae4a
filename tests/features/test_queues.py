"""Jobs in a queue, with no Kueue. tests/engines/record_kueue.py has recorded its requests."""

import json
from pathlib import Path

import pytest

from tests.engines.queued_jobs import CLOUD, EDGE, training_runtime
from tests.features.support import fake_training, set_job_status, warnings_of
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.kubeflow.v2beta1 import MPIJob
from trimtab.apis.trainer.v1alpha1 import TrainJob

RECORDED = json.loads(Path(__file__).with_name("kueue_requests.json").read_text())
KINDS = {kind.__name__: kind for kind in (TrainJob, JobSet, PyTorchJob, MPIJob)}


@pytest.fixture
async def cluster():
    async with fake_training("trainjob", "jobset", "kubeflow-jobs") as cluster:
        await cluster.client.create(training_runtime())
        yield cluster


async def running_pods(cluster):
    """Plays the Job controller until nothing changes. Returns the pod of each Job that runs."""
    while True:
        await cluster.settle()
        jobs = {job.name: job for job in await cluster.client.list(Job)}
        wanted = {
            name: 0 if e.spec.suspend else e.spec.parallelism or 1 for name, e in jobs.items()
        }
        behind = [name for name in jobs if (jobs[name].status.active or 0) != wanted[name]]
        if not behind:
            return [jobs[name].spec.template.spec for name in jobs for _ in range(wanted[name])]
        for name in behind:
            await set_job_status(cluster.client, name, active=wanted[name], ready=wanted[name])


async def replay(cluster, kind, step):
    for request in RECORDED[kind.__name__][step]:
        live, body = await cluster.client.get(kind, "first"), request["body"]
        if request["method"] == "PATCH":
            await cluster.client.patch(live, body)
        else:
            metadata = body["metadata"] | {"resourceVersion": live.metadata.resource_version}
            await cluster.client.update(kind.from_dict(body | {"metadata": metadata}))
        pods = await running_pods(cluster)
    return [(pod.node_selector, [each.key for each in pod.tolerations]) for pod in pods]


def placed_by(flavor):
    return [(flavor["nodeLabels"], [each["key"] for each in flavor["tolerations"]])] * 2


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
async def test_kueues_requests_start_stop_and_move_a_job(cluster, kind):
    await cluster.client.create(kind.from_dict(RECORDED[kind.__name__]["created"]))
    assert await running_pods(cluster) == []
    assert await replay(cluster, kind, "admit") == placed_by(EDGE)
    assert await replay(cluster, kind, "preempt") == []
    # Kueue gives the room to another job only once the status counts no pod as active.
    status = json.dumps((await cluster.client.get(kind, "first")).to_dict()["status"])
    assert '"active": 1' not in status
    assert await replay(cluster, kind, "resume") == placed_by(CLOUD)
    assert not (await cluster.client.get(JobSet, "first")).status.restarts
    assert await warnings_of(cluster) == []


async def test_a_job_runs_although_a_queue_had_suspended_its_jobset(cluster):
    await cluster.client.create(PyTorchJob.from_dict(RECORDED["PyTorchJob"]["created"]))
    await replay(cluster, PyTorchJob, "admit")
    jobset = await cluster.client.get(JobSet, "first")
    await cluster.client.patch(jobset, {"spec": {"suspend": True}})
    assert len(await running_pods(cluster)) == 2
