"""An installed operator always wins over a stand-in."""

from tests.features.support import names
from tests.training import jobset, runtime, train_job
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.ops.install import install_definitions

SCHEMA = "/spec/versions/0/schema/openAPIV3Schema"


async def test_jobsets_are_served_only_while_the_schema_is_ours(client, manager):
    ours = await client.get(CustomResourceDefinition, "jobsets.jobset.x-k8s.io")

    async def describe(text):
        edit = {"op": "add", "path": f"{SCHEMA}/description", "value": text}
        return await client.patch(ours, [edit], type="json")

    original = ours.to_dict()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"]
    # Its labels and annotations stay, as when an operator's installer is applied over ours.
    theirs = await describe("the operator's")
    try:
        await install_definitions(client)
        assert await client.get(CustomResourceDefinition, ours.name) == theirs
        async with manager():
            await client.create(jobset())
            await client.create(runtime())
            await client.create(train_job())
            await client.wait_for(JobSet, "job")
            assert await names(client, Job) == []
            await describe(original)
            for name in ("set-a-0", "job-node-0"):
                await client.wait_for(Job, name)
    finally:
        await describe(original)
