"""The first failure, on the fake. The tests play the kubelet, the Job controller and operators.

The fake has no logs, so each container leaves its error as its termination message.
"""

import pytest

from tests.features.support import fail, fake_training, light_definition, training_definitions
from tests.kubeflow_jobs import kubeflow_job, role
from tests.plugins.test_task_states import conditions
from tests.training import jobset, runtime, train_job
from tests.trials import trial
from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL, JobSet
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.testing import FakeCluster
from trimtab.features import Shared, causes
from trimtab.features.causes.failures import FIRST_FAILURE
from trimtab.features.trial import feature as trials

WITNESS = causes.feature.factory(Shared())
LOST_PEER = "RuntimeError: Connection closed by peer"
TORCH = {"torch": {}}


def running(*features):
    return fake_training(*features, webhooks=False, others=WITNESS)


async def crash(cluster, name, error, *, job=None, labels=None, state="state", reason="Error"):
    """A pod of that Job, or one with those labels, exits with 1."""
    await cluster.settle()
    metadata = ObjectMeta(name=name, labels=labels or {})
    if job:
        live = await cluster.client.get(Job, job)
        metadata.labels = live.spec.template.metadata.labels
        metadata.owner_references = [live.owner_reference()]
    spec = {"containers": [{"name": "main", "image": "any"}]}
    pod = await cluster.client.create(Pod.from_dict({"metadata": metadata, "spec": spec}))
    end = {"terminated": {"exitCode": 1, "reason": reason, "message": error}}
    main = {"name": "main", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    status = {"phase": "Failed" if state == "state" else "Running"}
    status["containerStatuses"] = [main | {state: end}]
    await cluster.client.patch(pod, {"status": status}, subresource="status")
    await cluster.settle()
    return pod


async def failure(cluster, kind, name):
    await cluster.settle()
    return (await cluster.client.get(kind, name)).condition("Failed").message


@pytest.mark.parametrize(
    ("made", "job"),
    [
        (jobset(), "set-a-0"),
        (train_job(), "job-node-0"),
        (kubeflow_job(PyTorchJob, {"Master": role()}), "job-master-0-0"),
    ],
    ids=["JobSet", "TrainJob", "PyTorchJob"],
)
async def test_a_crash_outlasts_a_pod_that_restarted_in_place(made, job):
    async with running("trainjob", "jobset", "kubeflow-jobs") as cluster:
        await cluster.client.create(runtime())
        await cluster.client.create(made)
        pod = await crash(cluster, "a", "reading\nOSError: full", job=job, state="lastState")
        await cluster.client.delete(pod, grace_seconds=0)
        await cluster.restart()
        await fail(cluster.client, job)
        message = await failure(cluster, type(made), made.name)
    assert message.endswith(": pod a exited with 1: OSError: full\n> reading\n> OSError: full")


async def test_a_trial_keeps_the_crash_of_a_pod_that_is_gone():
    crds = [*training_definitions(), light_definition(Trial)]
    async with FakeCluster(*trials.factory(Shared()), crds=crds) as cluster:
        await cluster.client.create(trial())
        pod = await crash(cluster, "a", "OSError: full", job="trial", state="lastState")
        await cluster.client.delete(pod, grace_seconds=0)
        await fail(cluster.client, "trial")
        message = await failure(cluster, Trial, "trial")
    assert message == "it crashed; pod a exited with 1: OSError: full"


@pytest.mark.parametrize(
    ("first", "last", "told"),
    [
        ("bad", "worse", "pod a exited with 1: bad; at last, pod b exited with 1: worse"),
        ("bad", "bad", "pod a exited with 1: bad"),
        (LOST_PEER, "bad", "pod b exited with 1: bad"),
    ],
)
async def test_after_a_restart_the_first_real_failure_leads(first, last, told):
    async with fake_training("jobset", webhooks=False) as cluster:
        await cluster.client.create(jobset(failurePolicy={"maxRestarts": 1}))
        for name, error in (("a", first), ("b", last)):
            await crash(cluster, name, error, job="set-a-0")
            await fail(cluster.client, "set-a-0")
        assert (await failure(cluster, JobSet, "set")).endswith(f"set-a-0): {told}")


async def test_a_pod_that_only_lost_its_peer_gives_way_to_that_peer():
    async with running("jobset") as cluster:
        await cluster.client.create(jobset())
        for name, error in zip("abc", (LOST_PEER, "bad", "later"), strict=True):
            await crash(cluster, name, error, job="set-a-0")
        await fail(cluster.client, "set-a-0")
        assert (await failure(cluster, JobSet, "set")).endswith("): pod b exited with 1: bad")


@pytest.mark.parametrize("kind", [JobSet, PyTorchJob])
async def test_a_trainjob_keeps_its_failure_under_another_operator(kind):
    labels = {NAME_LABEL: "job"}
    if kind is PyTorchJob:
        labels = {"job-name": "job", "operator-name": "pytorchjob-controller"}
        labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    async with running("trainjob") as cluster:
        client, target = cluster.client, {"trimtab.dev/target": kind.resource_type.kind}
        await client.create(runtime(policy=TORCH, annotations=target))
        await client.create(train_job())
        pod = await crash(cluster, "a", "step 7", labels=labels, reason="OOMKilled")
        await client.delete(pod, grace_seconds=0)
        live = await client.get(kind, "job")
        await client.patch(live, {"status": conditions("Failed")}, subresource="status")
        told = "m: pod a exited with 1: OOMKilled\n> step 7"
        assert await failure(cluster, TrainJob, "job") == told
        await cluster.restart()
        assert await failure(cluster, TrainJob, "job") == told


async def test_a_deadline_tells_of_the_crashes_that_used_up_the_time():
    async with running("trainjob", "jobset") as cluster:
        await cluster.client.create(runtime())
        await cluster.client.create(train_job(activeDeadlineSeconds=5))
        await crash(cluster, "a", "x" * 4000, job="job-node-0", state="lastState")
        await cluster.advance(6)
        message = await failure(cluster, TrainJob, "job")
    assert message.startswith("spec.activeDeadlineSeconds has passed: pod a exited with 1: xxx")
    assert len(message) < 600


@pytest.mark.parametrize("kept", ["pod a has OutOfnvidia.com/gpu: no room", "edited by hand"])
async def test_a_failure_is_added_to_a_message_only_once(kept):
    async with running("kubeflow-jobs") as cluster:
        await cluster.client.create(kubeflow_job(PyTorchJob, {"Master": role()}))
        live = await cluster.client.wait_for(JobSet, "job")
        await cluster.client.patch(live, {"metadata": {"annotations": {FIRST_FAILURE: kept}}})
        await cluster.client.patch(live, {"status": conditions("Failed")}, subresource="status")
        assert await failure(cluster, PyTorchJob, "job") == f"m: {kept}"


async def test_anothers_jobset_is_left_alone():
    async with running("trainjob") as cluster:
        await cluster.client.create(jobset())
        await crash(cluster, "a", "bad", labels={NAME_LABEL: "set"})
        assert FIRST_FAILURE not in (await cluster.client.get(JobSet, "set")).metadata.annotations


async def test_a_job_that_fails_during_a_suspension_spends_no_restart():
    async with fake_training("jobset", webhooks=False) as cluster:
        live = await cluster.client.create(jobset())
        await cluster.settle()
        await cluster.client.patch(live, {"spec": {"suspend": True}})
        await cluster.settle()
        await fail(cluster.client, "set-a-0")
        await cluster.settle()
        await cluster.client.patch(live, {"spec": {"suspend": False}})
        await cluster.settle()
        status = (await cluster.client.get(JobSet, "set")).status
        assert (status.terminal_state, status.restarts) == (None, 1)
        assert not status.restarts_count_towards_max
        assert not (await cluster.client.get(Job, "set-a-0")).status.conditions
