import uuid

import pytest

from tests.local.support import Namespace


@pytest.fixture
def ns(local_cluster):
    namespace = Namespace(local_cluster.kubeconfig, f"test-{uuid.uuid4().hex[:8]}")
    yield namespace
    namespace.close()


@pytest.fixture
def shared(local_cluster, ns):
    """A host directory, and the pod fields that mount it as the volume `shared`."""
    directory = local_cluster.directory / "nodes/edge-0" / ns.name
    directory.mkdir()
    volumes = [{"name": "shared", "hostPath": {"path": f"/{ns.name}"}}]
    return directory, {"nodeName": "edge-0", "volumes": volumes}
