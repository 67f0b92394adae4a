"""What `LocalCluster` refuses, and how it says so."""

import platform
import subprocess
import sys

import pytest

from trimtab.controller.controlplane.binaries import binary
from trimtab.controller.errors import ConfigError
from trimtab.local import LocalCluster
from trimtab.local.directory import ClusterDirectory


def test_a_directory_holds_one_cluster_at_a_time(local_cluster):
    with pytest.raises(ConfigError, match="already running"):
        LocalCluster(local_cluster.directory).start()
    assert "edge-1" in local_cluster.kubectl("get", "nodes")


def test_somebody_elses_kubeconfig_is_not_overwritten(tmp_path):
    (tmp_path / "kubeconfig").write_text("precious")
    with pytest.raises(ConfigError, match="kubeconfig is not a local cluster's"):
        LocalCluster(tmp_path).start()
    assert (tmp_path / "kubeconfig").read_text() == "precious"


def test_a_new_start_clears_the_state_and_keeps_the_nodes_files(tmp_path):
    directory = ClusterDirectory(tmp_path)
    with directory.held():
        directory.pods.mkdir()
        directory.nodes.mkdir()
    with directory.held():
        assert (directory.pods.exists(), directory.nodes.exists()) == (False, True)


def test_bad_directories_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"cannot keep a cluster in .*/file"):
        LocalCluster(tmp_path / "file").start()
    with pytest.raises(ConfigError, match=r"absent on the pods' PATH"):
        LocalCluster(tmp_path, path=[tmp_path / "absent"]).start()


def test_another_platform_is_pointed_to_another_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(ConfigError, match=r"(?s)Linux namespaces.*Darwin.*KUBECONFIG"):
        LocalCluster(tmp_path).start()


def test_a_kernel_without_user_namespaces_is_named_as_the_cause(tmp_path):
    forbidding = [binary("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    nodes = [sys.executable, "-m", "trimtab.local", tmp_path, "https://127.0.0.1:1"]
    done = subprocess.run([*forbidding, *nodes], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("the local cluster cannot run here: it needs unprivileged user")
