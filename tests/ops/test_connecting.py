"""Which cluster a command acts on."""

import shutil

import pytest

from tests.controller.proxy import write_kubeconfig
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client, ConfigError
from trimtab.controller.rest import kubeconfig
from trimtab.ops.connecting import cluster_name, connect

POD = "this pod's cluster (https://127.0.0.1:1)"
HOME = "context test (https://127.0.0.1:2)"
OTHER = "context test (https://127.0.0.1:3)"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Makes this a pod of the namespace `notebooks`. Gives the path of ~/.kube/config."""
    (account := tmp_path / "account").mkdir()
    (account / "token").write_text("token")
    (account / "namespace").write_text("notebooks")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", account)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    (tmp_path / ".kube").mkdir()
    return write_kubeconfig(tmp_path / ".kube/config", "https://127.0.0.1:2")


def test_a_command_prefers_the_kubeconfig_at_home_and_a_manager_the_pod():
    assert (cluster_name(connect(None, None)), cluster_name(Client())) == (HOME, POD)


def test_a_given_file_comes_before_the_variable_and_that_before_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(write_kubeconfig(tmp_path / "other", "127.0.0.1:3")))
    assert (cluster_name(connect(home, None)), cluster_name(connect(None, None))) == (HOME, OTHER)


@pytest.mark.parametrize("text", [None, "", "contexts: [{name: a, context: {cluster: a}}]"])
def test_the_pod_is_used_when_no_file_chooses_a_context(home, text):
    home.unlink()
    if text is not None:
        home.write_text(text)
    client = connect(None, None)
    assert (cluster_name(client), client.namespace) == (POD, "notebooks")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("current-context: gone", "has no context 'gone'"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "no cluster 'b'"),
        ("token: 'secret", "is not valid YAML"),
    ],
)
def test_a_broken_kubeconfig_does_not_lead_to_the_pod(home, text, message):
    home.write_text(text)
    with pytest.raises(ConfigError, match=message):
        connect(None, None)


def test_a_given_file_or_context_never_leads_to_the_pod(home, monkeypatch):
    home.write_text("")
    with pytest.raises(ConfigError, match="has no current-context"):
        connect(home, None)
    home.unlink()
    with pytest.raises(ConfigError, match="no kubeconfig"):
        connect(None, "production")
    monkeypatch.setenv("KUBECONFIG", str(home))
    with pytest.raises(ConfigError, match="names no file that exists"):
        connect(None, None)


def test_a_pod_without_a_token_asks_for_a_kubeconfig(home):
    home.unlink()
    (kubeconfig.SERVICE_ACCOUNT / "token").unlink()
    with pytest.raises(ConfigError, match="no kubeconfig"):
        connect(None, None)


def test_the_namespace_is_the_one_that_kubectl_uses(home, monkeypatch):
    assert connect(None, None).namespace == "notebooks"
    monkeypatch.setenv("POD_NAMESPACE", "runners")
    assert connect(None, None).namespace == "runners"
    with monkeypatch.context() as outside:
        outside.delenv("KUBERNETES_SERVICE_HOST")
        assert connect(None, None).namespace == "default"
    home.write_text(home.read_text().replace('"context": {', '"context": {"namespace": "ml", '))
    assert connect(None, None).namespace == "ml"


@pytest.mark.parametrize(
    ("server", "shown"),
    [
        ("https://me:secret@127.0.0.1:2/", "https://127.0.0.1:2"),
        ("me:sec@ret@127.0.0.1:2", "https://127.0.0.1:2"),
        ("https://[::1]:2/k8s/clusters/c-1?token=secret", "https://[::1]:2/k8s/clusters/c-1"),
    ],
)
def test_the_name_has_no_credentials(home, server, shown):
    assert cluster_name(connect(write_kubeconfig(home, server), None)) == f"context test ({shown})"


async def test_the_client_works_and_takes_options(control_plane, home):
    shutil.copy(control_plane.kubeconfig, home)
    async with connect(None, None, namespace="ml", field_manager="mine") as client:
        assert (await client.get(Namespace, "default")).name == "default"
        assert (client.namespace, client.field_manager) == ("ml", "mine")
