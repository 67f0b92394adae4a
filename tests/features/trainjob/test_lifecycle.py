"""What takes time or many steps, on the fake cluster."""

import pytest

from tests.features.support import (
    fail,
    fake_training,
    names,
    set_job_status,
    succeed,
    warnings_of,
)
from tests.training import env_of, node, pod_of, pod_patch, runtime, train_job
from trimtab.apis import ObjectMeta, crd
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, PersistentVolumeClaimStatus
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.apis.volcano.v1beta1 import PodGroup
from trimtab.controller import Denied, KindNotServed, Mutator, Validator
from trimtab.runtimes.stock import stock_runtimes

TTL = "trimtab.dev/ttl-seconds-after-finished"
TORCH = {"torch": {}}


@pytest.fixture
async def cluster():
    features = ("trainjob", "jobset", "kubeflow-jobs")
    async with fake_training(*features, webhooks=False) as cluster:
        yield cluster


async def conditions(cluster):
    await cluster.settle()
    job = await cluster.client.get(TrainJob, "job")
    return [(each.type, each.reason) for each in job.status.conditions]


@pytest.mark.parametrize(
    ("on_job", "on_runtime"), [({TTL: "60"}, {}), ({}, {TTL: "60"}), ({TTL: "60"}, {TTL: "0"})]
)
async def test_a_job_is_deleted_some_time_after_its_end(cluster, on_job, on_runtime):
    client = cluster.client
    await client.create(runtime(annotations=on_runtime))
    await client.create(train_job(annotations=on_job))
    await cluster.advance(1000)
    await fail(client, "job-node-0")
    await cluster.advance(30)
    await cluster.restart()
    await cluster.advance(29)
    assert await names(client, TrainJob) == ["job"]
    await cluster.advance(1)
    assert (await names(client, TrainJob), await names(client, Job)) == ([], [])


async def test_a_job_with_an_unreadable_time_to_live_is_kept(cluster):
    await cluster.client.create(runtime())
    await cluster.client.create(train_job(annotations={TTL: "1h"}))
    await cluster.advance(7200)
    assert await conditions(cluster) == [("Failed", "InvalidTrainJob")]
    assert "InvalidTTL" in await warnings_of(cluster)


async def test_a_resumed_job_shows_no_condition_while_it_runs_and_keeps_its_new_deadline(cluster):
    client = cluster.client
    await client.create(runtime())
    job = await client.create(train_job(suspend=True, activeDeadlineSeconds=100))
    await cluster.advance(500)
    await client.patch(job, {"spec": {"suspend": False}})
    assert await conditions(cluster) == [("Suspended", "Resumed")]
    await set_job_status(client, "job-node-0", active=1, ready=1)
    assert await conditions(cluster) == []
    await cluster.restart()
    await cluster.advance(99)
    assert await conditions(cluster) == []
    await cluster.advance(1)
    assert await conditions(cluster) == [("Failed", "DeadlineExceeded")]


async def test_a_job_resumes_with_the_bounds_that_it_began_with(cluster):
    await cluster.client.create(runtime(policy=TORCH))
    job = train_job(suspend=True, annotations={"trimtab.dev/max-nodes": "2"})
    await cluster.client.create(job)
    await cluster.settle()
    edit = {"metadata": {"annotations": {"trimtab.dev/max-nodes": "9"}}, "spec": {"suspend": False}}
    await cluster.client.patch(job, edit)
    live = await cluster.client.wait_for(JobSet, "job", lambda live: not live.spec.suspend)
    assert env_of(live)["PET_NNODES"] == "1:2"


async def test_patches_to_a_running_job_are_reported_without_a_condition(cluster):
    await cluster.client.create(runtime())
    job = await cluster.client.create(train_job())
    assert await warnings_of(cluster) == []
    await cluster.client.patch(job, {"spec": {"runtimePatches": [pod_patch({})]}})
    assert (await warnings_of(cluster), await conditions(cluster)) == (
        ["RuntimePatchesDeferred"],
        [],
    )


async def test_a_job_resumes_though_the_jobset_operator_refuses_its_new_affinity():
    async def keep_affinity(jobset, admission):
        if admission.old and pod_of(jobset).affinity != pod_of(admission.old).affinity:
            raise Denied("spec.replicatedJobs: field is immutable")

    async with fake_training("trainjob", others=[Validator(JobSet, keep_affinity)]) as cluster:
        await cluster.client.create(runtime())
        job = await cluster.client.create(train_job(suspend=True))
        await cluster.settle()
        patches = [pod_patch({"affinity": {"podAffinity": {}}, "nodeSelector": {"zone": "a"}})]
        await cluster.client.patch(job, {"spec": {"suspend": False, "runtimePatches": patches}})
        assert await warnings_of(cluster) == ["TemplateKept"]
        live = await cluster.client.get(JobSet, "job")
        assert (live.spec.suspend, pod_of(live).node_selector) == (False, {"zone": "a"})


async def test_a_job_resumes_though_the_jobset_operator_has_added_to_its_claims():
    async def add_status(jobset, admission):
        jobset.spec.volume_claim_policies[0].templates[0].status = PersistentVolumeClaimStatus()

    operator = Mutator(JobSet, add_status, operations=["CREATE"])
    async with fake_training("trainjob", others=[operator]) as cluster:
        [stock] = [each for each in stock_runtimes() if each.name == "torch-initialized"]
        await cluster.client.create(stock)
        job = await cluster.client.create(train_job(runtimeRef={"name": stock.name}, suspend=True))
        await cluster.settle()
        await cluster.client.patch(job, {"spec": {"suspend": False}})
        assert await warnings_of(cluster) == []
        assert not (await cluster.client.get(JobSet, "job")).spec.suspend


async def test_what_another_manager_made_for_a_job_stays(cluster):
    client = cluster.client
    job = await client.create(train_job(suspend=True))
    metadata = ObjectMeta(name="job-flux-entrypoint", owner_references=[job.owner_reference()])
    await client.create(ConfigMap(metadata=metadata, data={"entrypoint.sh": "theirs"}))
    await client.create(runtime(policy={"flux": {}}))
    await client.wait_for(JobSet, "job")
    assert (await client.get(ConfigMap, metadata.name)).data == {"entrypoint.sh": "theirs"}


@pytest.mark.parametrize("kind", [TrainingRuntime, ClusterTrainingRuntime])
async def test_a_runtime_outlives_the_jobs_that_name_it(cluster, kind):
    client, spec = cluster.client, runtime().spec
    used, unused = [await client.create(kind(metadata=ObjectMeta(name=n), spec=spec)) for n in "ab"]
    reference = {"kind": used.kind, "name": "a"}
    jobs = [await client.create(train_job(name, runtimeRef=reference)) for name in ("x", "y")]
    await succeed(client, "y-node-0")
    await cluster.settle()
    for each in (used, unused, jobs[0]):
        await client.delete(each)
    await cluster.settle()
    [kept] = await client.list(kind)
    assert (kept.name, kept.metadata.finalizers) == ("a", ["trainer.kubeflow.org/resource-in-use"])
    await client.delete(jobs[1])
    await client.wait_until_gone(kind, "a")


async def test_a_gang_waits_for_its_priority_class_and_its_schedulers_kind(cluster):
    client = cluster.client
    await client.create(runtime(node(pod={"priorityClassName": "high"}), gang={"volcano": {}}))
    await client.create(train_job())
    assert await conditions(cluster) == [("Blocked", "PriorityClassNotFound")]
    await client.create(PriorityClass(metadata=ObjectMeta(name="high"), value=1))
    with pytest.raises(KindNotServed):
        await cluster.settle()
    blocked = (await client.get(TrainJob, "job")).condition("Blocked")
    assert ("scheduling.volcano.sh" in blocked.message, await names(client, JobSet)) == (True, [])
    await client.create(crd(PodGroup))
    assert await conditions(cluster) == []
    assert (await client.get(PodGroup, "job")).spec.priority_class_name == "high"


@pytest.mark.parametrize(("end", "expected"), [(succeed, "Complete"), (fail, "Failed")])
async def test_a_pytorchjob_is_resumed_and_its_status_maps_back(cluster, end, expected):
    client, annotations = cluster.client, {"trimtab.dev/target": "PyTorchJob"}
    await client.create(runtime(policy=TORCH, annotations=annotations, ttlSecondsAfterFinished=9))
    job = await client.create(train_job(suspend=True))
    await client.wait_for(PyTorchJob, "job", lambda live: live.condition("Suspended"))
    await client.patch(job, {"spec": {"suspend": False}})
    await set_job_status(client, "job-master-0-0", active=1, ready=1)
    assert await conditions(cluster) == []
    [counts] = (await client.get(TrainJob, "job")).status.jobs_status
    assert (counts.name, counts.active, counts.ready) == ("node", 1, 1)
    await end(client, "job-master-0-0")
    await cluster.advance(9)
    assert await names(client, PyTorchJob) == []
    assert [type for type, _ in await conditions(cluster)] == ["Suspended", expected]
