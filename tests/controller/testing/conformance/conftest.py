import uuid

import pytest

from tests.controller.support import install_on
from tests.controller.testing.conformance.objects import DEFINITIONS
from tests.controller.testing.conformance.twin import Twin
from trimtab.apis import ObjectMeta
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client
from trimtab.controller.testing import FakeCluster


@pytest.fixture(scope="session")
def definitions(control_plane):
    definitions = [CustomResourceDefinition.from_dict(each) for each in DEFINITIONS]
    install_on(control_plane, *definitions)
    return definitions


@pytest.fixture
async def api(control_plane, definitions):
    """Both servers at once, with a new namespace."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    async with FakeCluster(crds=definitions) as cluster, Client(control_plane.kubeconfig) as real:
        for client in (cluster.client, real):
            await client.create(Namespace(metadata=ObjectMeta(name=name)))
        yield Twin(cluster.client, real, name)
