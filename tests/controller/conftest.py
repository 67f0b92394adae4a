import gc
import secrets

import pytest
import structlog

from tests.controller.proxy import Proxy
from tests.controller.support import SkippingClock, Widget, install_on
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client, Manager


@pytest.fixture(scope="session")
def plane(control_plane):
    """The shared control plane, serving Widgets."""
    install_on(control_plane, Widget)
    return control_plane


@pytest.fixture
async def client(plane):
    """An administrator, in a new namespace."""
    async with Client(plane.kubeconfig, namespace=f"test-{secrets.token_hex(4)}") as client:
        await client.create(Namespace(metadata=ObjectMeta(name=client.namespace)))
        yield client


@pytest.fixture
def manager(plane, client):
    """Makes managers that work in the test's namespace, and sign in under its name."""
    kubeconfig = plane.kubeconfig_for(client.namespace, groups=["system:masters"])
    usual = {"name": client.namespace, "kubeconfig": kubeconfig, "namespaces": [client.namespace]}
    return lambda *parts, **options: Manager(*parts, **usual | options)


@pytest.fixture
def requests(plane, client):
    """What those managers have sent so far."""
    return lambda: plane.requests(client.namespace)


@pytest.fixture
def writes(requests):
    return lambda: [(each.verb, each.resource, each.name) for each in requests() if each.is_write]


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(plane, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as lines:
        yield lines


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def clocks(client, monkeypatch):
    """The clock of each client or manager that starts from now on."""
    made = []
    monkeypatch.setattr(
        "trimtab.controller.client.backend.Clock", lambda: made.append(SkippingClock()) or made[-1]
    )
    return made
