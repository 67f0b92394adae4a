"""`trimtab up` and `trimtab down`, run as commands."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.local.support import (
    PATIENCE,
    SERVER,
    Namespace,
    eventually,
    processes_naming,
    python,
    trimtab_command,
)
from tests.local.unprivileged import USER, without_root
from trimtab.ops import lifetime

DAEMONIZES = """
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    print("up")
signal.pause()
"""


@pytest.fixture
def directory(tmp_path):
    # Longer than the name of a Unix socket may be.
    directory = tmp_path / ("a long name " * 10).strip()
    yield directory
    lifetime.stop(directory)


@pytest.fixture
def dead_proxy(monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        yield


def run(command):
    return subprocess.run(command, capture_output=True, text=True)


@contextlib.contextmanager
def starting_up(directory):
    command = trimtab_command("up", "--dir", directory)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            yield up
        finally:
            up.kill()


@contextlib.contextmanager
def running_up(directory):
    with starting_up(directory) as up:
        assert up.stdout.readline().startswith("The cluster is ready"), up.stderr.read()
        yield up


def server_naming(text):
    """The process itself, and not the `python -c` that guards it."""
    [pid] = eventually(
        lambda: [pid for pid, line in processes_naming(text).items() if " -c " not in line]
    )
    return pid


def start_a_stubborn_pod(directory):
    ns = Namespace(directory / "kubeconfig", "test")
    ns.start("pod", python(DAEMONIZES, args=[f"{directory}/pod"]))
    ns.printed("pod", "up")
    assert processes_naming(f"{directory}/pod")
    return ns


@pytest.mark.slow
def test_an_ordinary_user_brings_a_cluster_up_and_down(directory, tmp_path, dead_proxy):
    def trimtab(*arguments):
        return run(without_root(trimtab_command(*arguments, "--dir", directory), tmp_path))

    tool = tmp_path / "tools/python3"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho another python\n")
    tool.chmod(0o755)
    # Another environment's, which the agents must not be run with.
    tool.with_name("trimtab").symlink_to(tool)
    up = trimtab("up", "--detach", "--path", tool.parent)
    assert up.returncode == 0, up.stderr
    assert f"export KUBECONFIG='{directory}/kubeconfig'" in up.stdout
    assert (directory / "kubeconfig").stat().st_mode & 0o777 == 0o600

    ns = start_a_stubborn_pod(directory)
    assert {Path(f"/proc/{pid}").stat().st_uid for pid in processes_naming(directory)} == {USER}
    assert "torch-distributed" in ns.kubectl("get", "clustertrainingruntimes")
    ns.start("tool", {"name": "main", "image": "ignored", "command": ["python3"]})
    ns.apply("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    ns.start("server", python(SERVER), labels={"app": "web"}, securityContext={"runAsUser": 7})
    ns.start("client", python(f"{PATIENCE}\nprint(get('web'))"))
    assert (ns.output("tool"), ns.output("client")) == ("another python\n", "server\n")

    for command in ("install", "uninstall"):
        refused = run(trimtab_command(command, "--kubeconfig", directory / "kubeconfig"))
        assert refused.stderr.startswith("error: this cluster's manager runs outside it")

    again = trimtab("up", "--detach")
    assert again.returncode == 1
    assert again.stderr.startswith("error: a cluster is already running")

    assert trimtab("down").stdout.startswith("Stopped")
    assert not processes_naming(directory)
    assert not (directory / "kubeconfig").exists()


@pytest.mark.slow
def test_no_process_outlives_a_killed_up(directory):
    with running_up(directory) as up:
        start_a_stubborn_pod(directory)
        up.kill()
    eventually(lambda: not processes_naming(directory))
    assert not lifetime.stop(directory)


@pytest.mark.slow
def test_up_restarts_a_killed_manager_and_ctrl_c_leaves_nothing(directory):
    manager = f"manager --kubeconfig {directory}/state/manager-kubeconfig"
    with running_up(directory) as up:
        start_a_stubborn_pod(directory)
        first = server_naming(manager)
        os.kill(first, signal.SIGKILL)
        assert up.stderr.readline().startswith("The manager exited and was started again")
        assert server_naming(manager) != first
        up.send_signal(signal.SIGINT)
        assert (up.stderr.read(), up.wait()) == ("", 0)
    assert not processes_naming(directory)


def test_ctrl_c_during_the_start_leaves_nothing(directory):
    with starting_up(directory) as up:
        server_naming(f"--tls-cert-file={directory}/state")
        up.send_signal(signal.SIGINT)
        assert (up.communicate(), up.returncode) == (("", ""), 0)
    assert not processes_naming(directory)


def test_a_server_that_dies_is_named_and_takes_the_rest_along(directory):
    with starting_up(directory) as up:
        os.kill(server_naming(f"--data-dir={directory}/state/etcd"), signal.SIGKILL)
        assert up.communicate()[1].startswith("error: etcd exited")
    assert up.returncode == 1
    assert not processes_naming(directory)


def test_down_with_nothing_running_says_so_and_makes_nothing(directory):
    down = run(trimtab_command("down", "--dir", directory))
    assert (down.returncode, down.stdout) == (0, f"No cluster is running in {directory}.\n")
    assert not directory.exists()
