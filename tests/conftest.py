import pytest

from tests.features.support import MANAGER_USER, install_features
from trimtab.apis import yaml_text
from trimtab.local import LocalCluster
from trimtab.ops.installation import Installation


@pytest.fixture(scope="session")
def local_cluster(tmp_path_factory):
    """A running local cluster with neither trimtab's CRDs nor its manager."""
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def manager_kubeconfig(control_plane):
    """May do only what `trimtab manifests` grants, so every test also checks that RBAC."""
    install_features(control_plane.kubeconfig)
    # No pod runs here that could answer for the webhooks.
    others = [each.to_dict() for each in Installation().objects() if "Webhook" not in each.kind]
    control_plane.kubectl("apply", "-f", "-", stdin=yaml_text.dump(others))
    return control_plane.kubeconfig_for(MANAGER_USER)


@pytest.fixture
def record_measurement(record_property):
    """Has a line printed after the run."""
    return lambda line: record_property("measured", line)


def pytest_collection_modifyitems(items):
    """The files that take longest go first, so that no worker is left with one at the end."""
    longest = (
        "test_deployed.py",
        "test_chaos.py",
        "test_real_pods.py",
        "test_demo.py",
        "test_oversized.py",
        "test_sdk.py",
    )
    items.sort(key=lambda item: item.path.name not in longest)


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed")
    lines = [line for each in reports for key, line in each.user_properties if key == "measured"]
    if lines:
        terminalreporter.section("measured")
        terminalreporter.write_line("\n".join(lines))
