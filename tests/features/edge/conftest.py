import pytest

from tests.features.edge.real_world import RealWorld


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
