import uuid

import pytest

from tests.features.edge.real_world import RealWorld
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace, ServiceAccount
from trimtab.controller import Client
from trimtab.ops.cluster import running_cluster
from trimtab.ops.demo.scene import Scene


@pytest.fixture
async def real(client, manager_kubeconfig, tmp_path):
    """With neither manager nor agent running yet."""
    world = RealWorld(client, tmp_path, manager_kubeconfig)
    yield world
    await world.kill()


@pytest.fixture
async def live(real):
    """With the manager, and the agent of edge-0."""
    await real.start_manager()
    await real.start_agent("edge-0")
    return real


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("edge")) as cluster:
        yield cluster


@pytest.fixture
async def scene(cluster):
    name = f"test-{uuid.uuid4().hex[:8]}"
    async with Client(cluster.kubeconfig, namespace=name) as client:
        namespace = await client.create(Namespace(metadata=ObjectMeta(name=name)))
        await client.wait_for(ServiceAccount, "default")
        yield Scene(cluster, client, lambda *_: None, root=f"/{name}")
        await client.delete(namespace)
