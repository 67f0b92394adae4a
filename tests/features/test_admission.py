"""The training features' webhooks. tests/features/trainjob/test_sdk.py reaches them over HTTPS."""

import pytest

from tests.features.support import fake_training, set_job_status
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import jobset, node, pod_patch, runtime, train_job
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Forbidden, Validator
from trimtab.features.ownership import stand_in_validator
from trimtab.features.trainjob.admission import webhooks
from trimtab.plugins.kubeflow_jobs.objects import check, warnings
from trimtab.runtimes import RuntimeRegistry

HERE, THERE = (pod_patch({"nodeSelector": {"zone": zone}}) for zone in "ab")
IN_PLACE = jobset(failurePolicy={"restartStrategy": "InPlaceRestart"})


@pytest.fixture
async def client():
    async with fake_training("trainjob", "jobset", "kubeflow-jobs") as cluster:
        await cluster.client.create(runtime(policy={"torch": {}}))
        yield cluster.client


async def test_what_cannot_run_is_refused_at_once(client):
    twice = runtime(node(replicas=2))
    twice.metadata.name = "twice"
    for obj, message in [
        (train_job(runtimeRef={"name": "a", "kind": "B"}), "unsupported runtime: B.trainer"),
        (train_job(runtimeRef={"name": "a"}), "no ClusterTrainingRuntime 'a'"),
        (train_job(runtimeRef={"name": "../a"}), "no ClusterTrainingRuntime '../a'"),
        (train_job(trainer={"env": [{"name": "PET_NNODES"}]}), "PET_NNODES is reserved"),
        (train_job(runtimePatches=[pod_patch({}, job="a")]), "no replicated job 'a'"),
        (train_job(annotations={"trimtab.dev/ttl-seconds-after-finished": "-1"}), "whole number"),
        (twice, "replicas: must be 1"),
        (IN_PLACE, r"needs the JobSet operator \(https://jobset.sigs.k8s.io\)"),
        (kubeflow_job(PyTorchJob, {"Master": role(2)}), "replicas: must be 1"),
    ]:
        with pytest.raises(Forbidden, match=message):
            await client.create(obj)


async def test_a_stand_in_refuses_nothing_once_the_operator_has_come(client):
    definition = await client.get(CustomResourceDefinition, "jobsets.jobset.x-k8s.io")
    await client.patch(definition, {"metadata": {"annotations": None}})
    assert await client.create(IN_PLACE)


async def test_what_a_job_sets_in_vain_is_named_in_a_warning():
    job = kubeflow_job(PyTorchJob, {"Master": role(pod={"restartPolicy": "Never"})})
    [warning] = await stand_in_validator(PyTorchJob, check, warnings)(job)
    assert warning.startswith("spec.pytorchReplicaSpecs.Master.template.spec.restartPolicy: ")


async def test_patches_change_only_around_a_suspension(client):
    def update(suspend, *patches):
        return client.patch(job, {"spec": {"suspend": suspend, "runtimePatches": list(patches)}})

    def is_active(job):
        return job.status.jobs_status[0].active

    job = await client.create(train_job(suspend=True))
    await update(False, HERE)
    await set_job_status(client, "job-node-0", active=1)
    await client.wait_for(TrainJob, "job", is_active)
    with pytest.raises(Forbidden, match="only be modified when the TrainJob is suspended"):
        await update(False, THERE)
    await update(True)
    with pytest.raises(Forbidden, match="while the job node is still active"):
        await update(False, THERE)
    await set_job_status(client, "job-node-0", active=0)
    await client.wait_for(TrainJob, "job", lambda job: not is_active(job))
    assert not (await update(False, THERE)).spec.suspend


async def test_an_edit_of_its_runtime_does_not_lock_a_job(client):
    job = await client.create(train_job(suspend=True, runtimePatches=[HERE]))
    await client.wait_for(TrainJob, "job", "Suspended")
    renamed = runtime(node() | {"name": "other"})
    await client.patch(renamed, {"spec": renamed.spec})
    resumed = await client.patch(job, {"spec": {"suspend": False, "runtimePatches": [THERE]}})
    assert not resumed.spec.suspend


async def test_a_patch_is_stamped_when_it_changes(client):
    then, other = {"time": "2020-01-01T00:00:00Z"}, {"manager": "example.com/other"}
    job = train_job(suspend=True, runtimePatches=[HERE | then, HERE | other | then])
    await client.create(job)
    changed = [HERE, THERE | other | then, {"manager": "example.com/new"}]
    job = await client.patch(job, {"spec": {"runtimePatches": changed}})
    assert [each.time.year == 2020 for each in job.spec.runtime_patches] == [True, False, False]


async def test_a_deprecated_runtime_warns_its_author_and_its_users(client):
    label = {"metadata": {"labels": {"trainer.kubeflow.org/support": "deprecated"}}}
    stored = await client.patch(runtime(), label)
    hooks = {h.kind: h for h in webhooks(RuntimeRegistry()) if isinstance(h, Validator)}
    for obj in (stored, train_job()):
        [warning] = await hooks[type(obj)](obj, client=client)
        assert warning.startswith("TrainingRuntime runtime is deprecated")


async def test_a_job_that_kueue_would_miscount_is_warned_of(client):
    gpu = node(container={"resources": {"limits": {"cpu": 1, "nvidia.com/gpu": 1}}})
    template = {"metadata": {"labels": {QUEUE_LABEL: "team"}}, "spec": {"replicatedJobs": [gpu]}}
    await client.patch(runtime(), {"spec": {"template": template}})
    [hook] = [
        h for h in webhooks(RuntimeRegistry()) if isinstance(h, Validator) and h.kind is TrainJob
    ]
    job = train_job(trainer={"resourcesPerNode": {"requests": {"cpu": 1}}})
    [warning] = await hook(job, client=client)
    assert "belongs on the TrainJob" in warning
    job.metadata.labels[QUEUE_LABEL] = "team"
    [warning] = await hook(job, client=client)
    assert "Kueue does not count the runtime's nvidia.com/gpu unless" in warning
