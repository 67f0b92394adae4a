from warmup import Warmup, WarmupSpec, feature

from trimtab.apis import ObjectMeta
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.controller.testing import FakeCluster
from trimtab.features import Shared


async def test_the_setting_says_how_many_pods_pull():
    async with FakeCluster(*feature.factory(Shared(warmup_pods=3))) as cluster:
        spec = WarmupSpec(image="example.com/big:1")
        await cluster.client.create(Warmup(metadata=ObjectMeta(name="big"), spec=spec))
        jobset = await cluster.client.wait_for(JobSet, "big")
    assert jobset.spec.replicated_jobs[0].replicas == 3
