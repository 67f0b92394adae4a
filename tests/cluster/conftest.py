"""The tests here need the cluster that `python -m tests.cluster` starts around them."""

import pytest

from tests.cluster.cluster import Cluster
from tests.cluster.support import install
from tests.features.support import new_namespace


@pytest.fixture(scope="session")
def cluster():
    if not Cluster.kubeconfig.exists():
        pytest.exit("these tests need their cluster: run `make test-cluster`", 2)
    return Cluster()


@pytest.fixture(scope="module")
def installed(cluster):
    install()


@pytest.fixture
async def client(cluster):
    async with new_namespace(cluster) as client:
        yield client
