import uuid

import pytest

from tests.features.support import MANAGER_USER, install_features
from trimtab.apis import ObjectMeta, yaml_text
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client
from trimtab.ops.installation import Installation
from trimtab.ops.manager import build_manager


@pytest.fixture(scope="session")
def manager_kubeconfig(control_plane):
    """May do only what `trimtab manifests` grants, so every test also checks that RBAC."""
    install_features(control_plane.kubeconfig)
    # No pod runs here that could answer for the webhooks.
    others = [each.to_dict() for each in Installation().objects() if "Webhook" not in each.kind]
    control_plane.kubectl("apply", "-f", "-", stdin=yaml_text.dump(others))
    return control_plane.kubeconfig_for(MANAGER_USER)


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
