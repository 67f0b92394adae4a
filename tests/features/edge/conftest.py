import pytest

from tests.features.edge.fake_world import fake_world
from tests.features.edge.real_world import RealWorld
from tests.features.support import new_namespace
from trimtab.ops.cluster import running_cluster
from trimtab.ops.demo.scene import Scene


@pytest.fixture
async def world(request, tmp_path):
    """On the fake, with the `FEATURES` of the test's module."""
    async with fake_world(request.module.FEATURES, tmp_path) as world:
        yield world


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
    async with new_namespace(cluster) as client:
        yield Scene(cluster, client, lambda *_: None, root=f"/{client.namespace}")
