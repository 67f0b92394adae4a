"""The launcher itself, seen from outside its namespaces."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster.cluster import WORK, until
from tests.cluster.machine import run

LAUNCHER = [sys.executable, "-m", "tests.cluster"]
SETTINGS = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward"]


def test_it_names_what_the_machine_lacks():
    done = subprocess.run(LAUNCHER, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "- the program ip, from the package iproute2" in done.stderr


def pid_namespaces():
    """lsns fails if a process ends while it looks."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found.add((process / "ns/pid").readlink())
    return found


def traces():
    settings = [Path("/proc/sys", each).read_text() for each in SETTINGS]
    cgroups = sorted(folder for folder, _, _ in os.walk("/sys/fs/cgroup"))
    return pid_namespaces(), settings, cgroups, run("findmnt", "-rn"), run("ip", "-brief", "link")


@pytest.mark.engines
@pytest.mark.timeout(1200)
def test_it_leaves_nothing_when_it_is_killed():
    before, pipes = traces(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*LAUNCHER, "--shell"], text=True, **pipes) as launcher:
        assert any("the cluster is ready" in line for line in launcher.stdout)
        assert traces() != before
        launcher.kill()
        until(lambda: traces() == before, "the machine to be as it was", 60)
    assert list(WORK.iterdir()) == []
