"""The features under crashes, lost replies, conflicts and failing watches, on the fake cluster."""

from functools import partial

from tests.features.support import fail, set_job_status, succeed
from tests.training import jobset, node, replicated, runtime, train_job
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.testing import simulate
from trimtab.features import Shared, load_features
from trimtab.features.ownership import signed_definition

FEATURES = {name: load_features([name])[0] for name in ("jobset", "trainjob")}
CRDS = [signed_definition(kind) for feature in FEATURES.values() for kind in feature.kinds]
RANDOM_RUNS = 10


async def survives(scenario, *names):
    parts = [partial(FEATURES[name].factory, Shared()) for name in names]
    assert await simulate(scenario, *parts, crds=CRDS, random_runs=RANDOM_RUNS)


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
        await client.create(train_job())
        await client.create(runtime(node(), ttlSecondsAfterFinished=0))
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


async def test_a_trainjob_that_is_deleted_as_it_starts_leaves_nothing():
    async def scenario(cluster):
        client = cluster.client
        await client.create(runtime())
        await client.delete(await client.create(train_job()))
        await cluster.settle()
        assert (await client.list(JobSet), await client.list(Job)) == ([], [])

    await survives(scenario, "trainjob", "jobset")
