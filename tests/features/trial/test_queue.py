from tests.features.support import light_definition
from tests.features.trial.test_experiment import CRDS, PARTS
from tests.trials import trial
from trimtab.apis.batch.v1 import Job
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kueue.v1beta2 import JOB_UID_LABEL, QUEUE_LABEL, Workload
from trimtab.controller.testing import FakeCluster
from trimtab.features.trial.reconciler import KILL


async def test_a_trial_says_that_it_waits_and_its_kept_job_leaves_the_queue_when_it_stops():
    async with FakeCluster(*PARTS, crds=[*CRDS, light_definition(Workload)]) as cluster:
        client, kept = cluster.client, trial(retainRun=True)
        kept.metadata.labels[QUEUE_LABEL] = "team"
        await client.create(kept)
        job = await client.patch(await client.wait_for(Job, "trial"), {"spec": {"suspend": True}})
        for name, uid in (("other", "1"), ("own", job.metadata.uid)):
            metadata = {"name": name, "labels": {JOB_UID_LABEL: uid}}
            await client.create(Workload.from_dict({"metadata": metadata, "spec": {}}))
        await cluster.settle()
        assert "a queue" in (await client.get(Trial, "trial")).condition("Running").message

        await client.patch(job, {"spec": {"suspend": False}})
        await client.patch(kept, {"metadata": {"annotations": {KILL: "enough"}}})
        await cluster.settle()
        assert [each.spec.active for each in await client.list(Workload)] == [True, False]
        # Until Kueue has seen the Workload change, it would resume a job that was suspended.
        assert not (await client.get(Job, "trial")).spec.suspend


async def test_a_kept_job_that_names_a_queue_is_suspended_where_there_is_no_kueue():
    async with FakeCluster(*PARTS, crds=CRDS) as cluster:
        client, kept = cluster.client, trial(retainRun=True)
        kept.metadata.labels[QUEUE_LABEL] = "team"
        await client.create(kept)
        await client.wait_for(Job, "trial")
        await client.patch(kept, {"metadata": {"annotations": {KILL: "enough"}}})
        await cluster.settle()
        assert (await client.get(Job, "trial")).spec.suspend
