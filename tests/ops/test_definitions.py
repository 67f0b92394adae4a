"""Putting CRDs into a cluster whose server is busy."""

import pytest

from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.controller import ServerError
from trimtab.controller.testing import FakeCluster
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation

DEFINITIONS = Installation(features=["dataset"]).definitions()


@pytest.mark.parametrize("after", [False, True], ids=["not stored", "stored"])
async def test_an_apply_that_the_server_gave_up_on_is_sent_again(after):
    async with FakeCluster() as cluster:
        cluster.fail("patch", CustomResourceDefinition, DEFINITIONS[0].name, after=after)
        await apply_definitions(cluster.client, DEFINITIONS)
        stored = await cluster.client.list(CustomResourceDefinition)
    assert {each.name for each in stored} == {each.name for each in DEFINITIONS}


async def test_a_lasting_error_is_raised():
    async with FakeCluster() as cluster:
        cluster.fail("patch", CustomResourceDefinition, DEFINITIONS[0].name, times=10)
        with pytest.raises(ServerError, match=DEFINITIONS[0].name):
            await apply_definitions(cluster.client, DEFINITIONS[:1])
