"""One change costs a large job or Experiment no more decoding and building than a small one."""

from collections import Counter
from unittest import mock

import pytest

from tests.features.support import (
    fake_training,
    light_definition,
    names,
    set_job_status,
    training_definitions,
)
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, replicated
from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Pod, Service
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller.testing import FakeCluster
from trimtab.features import Shared
from trimtab.features.jobset import children
from trimtab.features.kubeflow_jobs import reconciler
from trimtab.features.memos import Memo
from trimtab.features.registry import load_features

WORKERS = 20
LEADERS = {PyTorchJob: "Master", TFJob: "Chief", MPIJob: "Launcher"}


@pytest.fixture
async def cluster():
    async with fake_training("jobset", "kubeflow-jobs") as cluster:
        yield cluster


@pytest.fixture
def decoded(monkeypatch):
    """How often each model has been decoded, by its name."""
    counts, from_json = Counter(), Resource.from_json.__func__

    def counting(cls, data, **options):
        counts[cls.__name__] += 1
        return from_json(cls, data, **options)

    monkeypatch.setattr(Resource, "from_json", classmethod(counting))
    return counts


async def start(cluster, kind=PyTorchJob):
    name = "tensorflow" if kind is TFJob else "pytorch"
    roles = {LEADERS[kind]: role(name=name), "Worker": role(WORKERS, name=name)}
    job = await cluster.client.create(kubeflow_job(kind, roles))
    await cluster.settle()
    return job


@pytest.mark.parametrize("kind", LEADERS)
async def test_a_pods_start_builds_nothing_and_decodes_only_its_job(cluster, decoded, kind):
    await start(cluster, kind)
    decoded.clear()
    before = len(cluster.requests("manager"))
    with mock.patch.object(reconciler, "new_objects", side_effect=AssertionError("it built")):
        await set_job_status(cluster.client, "job-worker-7-0", active=1, ready=1)
        await cluster.settle()
    assert (decoded["BareJob"], decoded["JobSet"], decoded["Service"]) == (1, 0, 0)
    assert sum(each.is_write for each in cluster.requests("manager")[before:]) == 2
    assert (await cluster.client.get(kind, "job")).status.replica_statuses["Worker"].active == 1


async def test_a_job_that_was_in_order_is_still_repaired(cluster):
    await start(cluster)
    client, name = cluster.client, "job-worker-3"
    for _ in range(2):
        await client.delete(await client.get(Service, name))
        await cluster.settle()
    await client.patch(await client.get(Service, name), {"spec": {"selector": None}})
    await client.delete(await client.get(Job, f"{name}-0"))
    await cluster.settle()
    assert (await client.get(Service, name)).spec.selector
    assert await client.find(Job, f"{name}-0")
    await client.delete(old := await client.get(JobSet, "job"))
    await cluster.settle()
    assert (await client.get(JobSet, "job")).metadata.uid != old.metadata.uid


async def test_a_job_that_was_in_order_is_still_scaled(cluster):
    job = await start(cluster)
    await cluster.client.patch(job, {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 1}}}})
    await cluster.settle()
    assert await names(cluster.client, Job) == ["job-master-0-0", "job-worker-0-0"]


async def test_a_suspended_job_is_built_for_comparison_once_for_each_edit(cluster):
    client = cluster.client
    live = await client.create(jobset(replicated("a", replicas=WORKERS), suspend=True))
    await cluster.settle()
    with mock.patch.object(children, "job", side_effect=AssertionError("it built")):
        await client.patch(await client.get(Job, "set-a-0"), {"metadata": {"labels": {"a": "b"}}})
        await cluster.settle()
    edited = replicated("a", replicas=WORKERS, container={"image": "example.com/other"})
    await client.patch(live, {"spec": {"replicatedJobs": [edited]}})
    await cluster.settle()
    images = [each.spec.template.spec.containers[0].image for each in await client.list(Job)]
    assert images == ["example.com/other"] * WORKERS


async def test_a_task_decodes_one_of_its_sound_pods_and_finds_the_one_in_trouble(decoded):
    parts = [part for each in load_features(["task"]) for part in each.factory(Shared())]
    crds = [*training_definitions(), light_definition(Task)]
    async with FakeCluster(*parts, crds=crds) as cluster:
        client = cluster.client
        await client.create(task(custom={"replicas": WORKERS}))
        await cluster.settle()
        [live] = await client.list(JobSet)
        template = live.spec.replicated_jobs[0].template.spec.template
        for index in range(WORKERS):
            template.metadata.name = f"pod-{index:02}"
            pod = await client.create(Pod(metadata=template.metadata, spec=template.spec))
        await cluster.settle()
        decoded.clear()
        full = {"type": "PodScheduled", "status": "False", "message": "no room"}
        await client.patch(pod, {"status": {"conditions": [full]}}, subresource="status")
        await cluster.settle()
        assert decoded["Pod"] < WORKERS / 2
        status = (await client.get(Task, "task")).status
        assert f"pod {pod.name} cannot be scheduled: no room" in str(status.to_dict())


def test_a_memo_forgets_what_was_stored_longest_ago():
    a, b, c = (ConfigMap(metadata=ObjectMeta(uid=each)) for each in "abc")
    memo = Memo(room=4)
    for owner in (a, b, a, c):
        memo.put(owner, "value", "inputs", size=2)
    assert [memo.get(each, "inputs") for each in (a, b, c)] == ["value", None, "value"]
    assert memo.get(a, "other inputs") is None
    memo.put(b, "larger than all the room", size=5)
    assert [memo.get(a, "inputs"), memo.get(b)] == [None, "larger than all the room"]
