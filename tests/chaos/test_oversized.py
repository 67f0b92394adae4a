"""A short siege of the real manager. `make chaos` runs a long one."""

import json

import pytest

from tests.chaos import odd_objects
from tests.chaos.oversized import besieged, flood, odd_rounds, summary
from tests.chaos.world import until
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller import Forbidden
from trimtab.features import Shared
from trimtab.features.registry import load_features


def test_every_kind_that_is_served_or_watched_is_tried():
    parts = [part for each in load_features() for part in each.factory(Shared())]
    watched = {w.kind.resource_type.crd_name for part in parts for w in getattr(part, "cached", ())}
    tried = {each.resource_type.crd_name for each in odd_objects.valid_objects()}
    assert len(watched) > 25
    # Only an administrator may make those.
    assert watched - tried == {"customresourcedefinitions.apiextensions.k8s.io"}


def workers(count, variables):
    env = [{"name": f"E{index}", "value": "value"} for index in range(variables)]
    return kubeflow_job(PyTorchJob, {"Worker": role(count, container={"env": env})}, name="large")


@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_one_namespace_cannot_hurt_another(tmp_path, record_measurement):
    async with besieged(tmp_path) as siege:
        client = siege.client
        for depth in (300, 2000):
            text = json.dumps(task("ray", {"x": "HERE"}, metadata={"name": f"d{depth}"}).to_dict())
            await siege.send(Task, text.replace('"HERE"', "[" * depth + "]" * depth), dry_run=False)
        with pytest.raises(Forbidden, match="more than 16 MiB, which is the limit"):
            await client.create(workers(1000, 6000), dry_run=True)
        await client.create(task("ray", {"runtimeEnvYaml": odd_objects.ALIASES}))
        ended = await client.wait_for(Task, "task", "Failed")
        assert "at most 2 MiB are read" in ended.condition("Failed").message

        await odd_rounds(siege, rounds=1, seed=0)
        assert siege.answers["accepted"] > 20 and siege.answers["refused by a webhook"]
        record_measurement(f"odd objects: {summary(siege)}")


@pytest.mark.slow
async def test_the_largest_job_gets_its_jobsets_and_a_flood_holds_up_nobody(tmp_path):
    async with besieged(tmp_path) as siege:
        client = siege.client
        await client.create(workers(1000, 10))

        async def has_all_pods():
            parts = [each for each in await client.list(JobSet) if each.name.startswith("large")]
            return sum(len(each.spec.replicated_jobs) for each in parts) == 1000

        await until(has_all_pods, "etcd to take the JobSets of 1,000 pods")
        siege.check("1,000 pods")
        await client.request("DELETE", "/apis/kubeflow.org/v1/namespaces/odd/pytorchjobs")
        assert await flood(siege, 10_000) > 9000
