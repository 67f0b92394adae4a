"""`trimtab up` and `trimtab down`, run as commands."""

import signal
import subprocess

import pytest

from tests.local.support import (
    Namespace,
    eventually,
    processes_naming,
    python,
    trimtab_command,
)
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


def trimtab(*arguments):
    return subprocess.run(trimtab_command(*arguments), capture_output=True, text=True)


def start_a_stubborn_pod(directory):
    ns = Namespace(directory / "kubeconfig", "test")
    ns.start("pod", python(DAEMONIZES, args=[f"{directory}/pod"]))
    ns.printed("pod", "up")
    assert processes_naming(f"{directory}/pod")
    return ns


def test_up_detaches_once_ready_and_down_leaves_nothing(directory, tmp_path):
    tool = tmp_path / "tools/python3"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho another python\n")
    tool.chmod(0o755)
    up = trimtab("up", "--dir", directory, "--detach", "--path", tool.parent)
    assert up.returncode == 0, up.stderr
    assert f"export KUBECONFIG='{directory}/kubeconfig'" in up.stdout

    ns = start_a_stubborn_pod(directory)
    assert "torch-distributed" in ns.kubectl("get", "clustertrainingruntimes")
    ns.start("tool", {"name": "main", "image": "ignored", "command": ["python3"]})
    assert ns.output("tool") == "another python\n"

    again = trimtab("up", "--dir", directory, "--detach")
    assert again.returncode == 1
    assert "already running" in again.stderr
    assert "Traceback" not in again.stderr

    assert trimtab("down", "--dir", directory).stdout.startswith("Stopped")
    assert not processes_naming(f"{directory}/")
    assert not (directory / "kubeconfig").exists()


@pytest.mark.parametrize(("how", "exit_code"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_no_process_outlives_up(directory, how, exit_code):
    command = trimtab_command("up", "--dir", directory)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "ready" in up.stdout.readline()
            start_a_stubborn_pod(directory)
        finally:
            up.send_signal(how)
    assert up.returncode == exit_code
    eventually(lambda: not processes_naming(directory))
    assert trimtab("down", "--dir", directory).stdout.startswith("No cluster is running")
