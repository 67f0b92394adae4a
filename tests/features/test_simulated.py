"""The features under crashes, lost replies, conflicts and failing watches, on the fake cluster."""

from functools import partial

import pytest

from tests.features.support import fail, set_job_status, succeed, training_definitions
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import jobset, node, replicated, runtime, train_job
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Secret
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.testing import simulate
from trimtab.features import Shared
from trimtab.features.registry import load_features

FEATURES = {name: load_features([name])[0] for name in ("jobset", "trainjob", "kubeflow-jobs")}
LAUNCHER_ALONE = {"mpi": {"runLauncherAsNode": True}}
OTHER_COUNTS = ("ready", "failed", "active", "suspended")
RANDOM_RUNS = 10


async def survives(scenario, *names):
    parts = [partial(FEATURES[name].factory, Shared()) for name in names]
    crds = training_definitions()
    assert await simulate(scenario, *parts, crds=crds, random_runs=RANDOM_RUNS)


async def attempts(client):
    jobs = await client.list(Job)
    return [job.metadata.labels[f"{LABEL_PREFIX}restart-attempt"] for job in jobs]


async def test_a_jobset_counts_one_restart_for_one_failure():
    async def scenario(cluster):
        client = cluster.client
        await client.create(jobset(replicated("a", replicas=2), failurePolicy={"maxRestarts": 1}))
        await fail(client, "set-a-1")
        await cluster.settle()
        assert await attempts(client) == ["1", "1"]
        await fail(client, "set-a-0")
        assert (await client.wait_for(JobSet, "set", "Failed")).status.restarts == 1

    await survives(scenario, "jobset")


@pytest.mark.slow
async def test_a_jobset_is_suspended_and_resumed():
    async def scenario(cluster):
        client = cluster.client
        live = await client.create(jobset())
        await set_job_status(client, "set-a-0")
        for suspend in (True, False):
            await client.patch(live, {"spec": {"suspend": suspend}})
            await cluster.settle()
            assert (await client.get(Job, "set-a-0")).spec.suspend == suspend

    await survives(scenario, "jobset")


async def test_a_trainjob_runs_once_though_its_jobset_expires_at_once():
    async def scenario(cluster):
        client = cluster.client
        await client.create(runtime(node(), ttlSecondsAfterFinished=0))
        await client.create(train_job())
        await succeed(client, "job-node-0")
        await cluster.settle()
        assert (await client.get(TrainJob, "job")).has_condition("Complete")
        assert (await client.list(JobSet), await client.list(Job)) == ([], [])

    await survives(scenario, "trainjob", "jobset")


async def test_a_trainjob_keeps_its_deadline():
    async def scenario(cluster):
        client = cluster.client
        await client.create(runtime())
        await client.create(train_job(activeDeadlineSeconds=60))
        await cluster.advance(61)
        assert (await client.get(TrainJob, "job")).condition("Failed").reason == "DeadlineExceeded"
        assert await client.list(JobSet) == []

    await survives(scenario, "trainjob")


@pytest.mark.slow
async def test_a_trainjob_that_is_deleted_as_it_starts_leaves_nothing():
    async def scenario(cluster):
        client = cluster.client
        template = await client.create(runtime())
        await client.delete(await client.create(train_job()))
        await client.delete(template)
        await cluster.settle()
        assert [await client.list(kind) for kind in (type(template), JobSet, Job)] == [[], [], []]

    await survives(scenario, "trainjob", "jobset")


@pytest.mark.slow
async def test_an_mpi_job_keeps_its_one_key():
    async def scenario(cluster):
        client = cluster.client
        await client.create(runtime(node() | {"name": "launcher"}, policy=LAUNCHER_ALONE))
        job = await client.create(train_job(suspend=True))
        first = await client.wait_for(Secret, "job-mpi-ssh-auth")
        await client.patch(job, {"spec": {"suspend": False}})
        await client.wait_for(JobSet, "job", lambda live: not live.spec.suspend)
        assert (await client.get(Secret, first.name)).data == first.data
        await client.delete(job)

    await survives(scenario, "trainjob")


async def test_a_pytorchjob_runs_once_though_its_pods_are_cleaned_up():
    async def scenario(cluster):
        client, policy = cluster.client, {"cleanPodPolicy": "All"}
        await client.create(kubeflow_job(PyTorchJob, {"Master": role()}, runPolicy=policy))
        counts = {"name": "master-0", "succeeded": 1} | dict.fromkeys(OTHER_COUNTS, 0)
        status = {"status": {"replicatedJobsStatus": [counts]}}
        await client.patch(await client.wait_for(JobSet, "job"), status, subresource="status")
        await cluster.settle()
        assert (await client.get(PyTorchJob, "job")).end.type == "Succeeded"
        assert await client.list(JobSet) == []

    await survives(scenario, "kubeflow-jobs")
