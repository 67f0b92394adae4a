"""Builds the image, starts real nodes and tests on them: `python -m tests.cluster --help`.

It runs itself twice more, in ever more namespaces. All that it starts descends from one PID 1 and
all that it writes lies in that process's own tmpfs, so the kernel cleans up however it ends.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.cluster import images, machine
from tests.cluster.cluster import WORK, Cluster
from tests.cluster.machine import run
from trimtab.controller import TrimtabError

HERE = Path(__file__).parent
STAGE = "TRIMTAB_CLUSTER_STAGE"


def enter(stage, *namespaces):
    os.environ[STAGE] = stage
    again = [sys.executable, "-m", "tests.cluster", *sys.argv[1:]]
    sys.stdout.flush()
    os.execvp("setpriv", ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, *again])


def say(text):
    seconds = time.time() - float(os.environ.setdefault("TRIMTAB_CLUSTER_START", str(time.time())))
    print(f"[{seconds:4.0f} s] {text}", flush=True)


def check(_):
    if missing := machine.missing():
        sys.exit("This machine cannot run real nodes. It lacks:\n- " + "\n- ".join(missing))
    WORK.mkdir(parents=True, exist_ok=True)
    enter("build", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")


def build(options):
    """With the machine's network, because apt and pip need it."""
    machine.protect_settings()
    run("mount", "-t", "tmpfs", "-o", "mode=700,size=90%", "tmpfs", WORK)
    images.build_all(WORK, say, released=options.upgrade)
    enter("test", "--net", "--uts", "--ipc", "--cgroup")


def test(options):
    say("starting the control plane and two nodes")
    cluster = Cluster()
    cluster.start()
    say("the cluster is ready")
    marks = "cluster and slow" if options.upgrade else "cluster and not slow"
    pytest = [sys.executable, "-m", "pytest", HERE, "-m", marks, "--basetemp", WORK / "pytest"]
    command = ["bash"] if options.shell else [*pytest, *options.pytest]
    code = subprocess.call(command, env=cluster.environment)
    say("done")
    sys.exit(code)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.cluster", epilog="Other arguments go to pytest.", allow_abbrev=False
    )
    parser.add_argument("--upgrade", action="store_true", help="test an upgrade from the release")
    parser.add_argument("--shell", action="store_true", help="open a shell in place of the tests")
    options, options.pytest = parser.parse_known_args()
    # PID 1 gets only the signals that it handles.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    try:
        {"build": build, "test": test}.get(os.environ.get(STAGE), check)(options)
    except TrimtabError as error:
        sys.exit(f"error: {error}")


main()
