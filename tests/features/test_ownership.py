"""An installed operator always wins over a stand-in."""

from tests.features.support import install_definitions, names
from tests.training import jobset, runtime, train_job
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.features.ownership import is_ours
from trimtab.ops.installation import Installation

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
        await install_definitions(client, ["trainjob", "jobset"])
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


async def test_every_definition_is_still_ours_as_the_server_stores_it(client):
    for definition in Installation().definitions():
        assert is_ours(await client.get(CustomResourceDefinition, definition.name)), definition.name


def test_a_signature_from_an_earlier_release_still_holds():
    signature = "44c2c6936b0ffe3a1bbfa2db064a38f575732de49aeaa990af398c71a4a016a7"
    schema = {"openAPIV3Schema": {"type": "object", "description": "é"}}
    spec = {
        "group": "example.com",
        "names": {"kind": "Thing", "plural": "things"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"annotations": {"trimtab.dev/schema-hash": signature}}
    assert is_ours(CustomResourceDefinition.from_dict({"metadata": metadata, "spec": spec}))
