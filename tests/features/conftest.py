import uuid

import pytest

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client
from trimtab.ops.manager import build_manager


@pytest.fixture
async def client(control_plane, manager_kubeconfig):
    """An administrator, in a new namespace."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    async with Client(control_plane.kubeconfig, namespace=name, field_manager="test") as client:
        await client.create(Namespace(metadata=ObjectMeta(name=name)))
        yield client


@pytest.fixture
def manager(manager_kubeconfig, client):
    """Makes a manager for the test's namespace."""

    def make(*features):
        return build_manager(features, kubeconfig=manager_kubeconfig, namespaces=[client.namespace])

    return make
