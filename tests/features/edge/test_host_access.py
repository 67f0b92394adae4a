"""Which answers to the dry run count as a refusal."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.controller import Forbidden, Invalid, ServerError, Unauthorized
from trimtab.controller.testing import FakeCluster
from trimtab.edge.protocol import Assignment, PrepareFolder
from trimtab.features.edge.nodes.host_access import HostAccess
from trimtab.features.edge.settings import EdgeSettings


async def refusal_after(error):
    owner = ConfigMap(metadata=ObjectMeta(name="a", namespace="default"))
    work = Assignment(duties=[PrepareFolder(path="/data/hard")])
    async with FakeCluster() as cluster:
        cluster.fail("create", Pod, error=error)
        ctx = SimpleNamespace(client=cluster.client, now=lambda: datetime.now(UTC))
        return await HostAccess(EdgeSettings()).refusal(owner, "edge-0", work, ctx)


@pytest.mark.parametrize("error", [Forbidden, Invalid])
async def test_admission_refuses(error):
    assert "may not mount /data/hard on edge-0" in await refusal_after(error)


@pytest.mark.parametrize("error", [ServerError, Unauthorized])
async def test_a_fault_is_neither_a_refusal_nor_an_admission(error):
    with pytest.raises(error):
        await refusal_after(error)
