"""Keeps a local cluster up, in this process or in the background, and takes it down."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from trimtab.controller.controlplane.processes import Process
from trimtab.controller.errors import TrimtabError
from trimtab.controller.flags import Given
from trimtab.controller.retrying import poll_blocking
from trimtab.local.directory import ClusterDirectory
from trimtab.ops.cluster import running_cluster
from trimtab.ops.interrupts import stop_as_on_ctrl_c

_READY = "ready"
_STOP_SECONDS = 30
_EXIT_SECONDS = 10


class Options(TypedDict):
    """The options of `running_cluster`."""

    path: Sequence[str | Path]
    settings: Given
    network: bool
    resume: bool


def default_directory() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "trimtab")


def serve(directory: Path, options: Options, on_ready: Callable[[Path], None]) -> None:
    """Run a cluster until a signal asks to stop. `on_ready` is given its kubeconfig."""
    stop_as_on_ctrl_c()
    with (
        contextlib.suppress(KeyboardInterrupt),
        running_cluster(directory, **options) as cluster,
    ):
        on_ready(cluster.kubeconfig)
        cluster.supervise(_report_restart)


def start_detached(directory: Path, options: Options) -> Path:
    """Start a cluster that outlives this process. Return its kubeconfig once it is ready."""
    wanted = json.dumps([directory, options], default=str)
    command = [sys.executable, "-P", "-m", __name__, wanted]
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    assert server.stdout
    try:
        with server.stdout:
            outcome = server.stdout.read().strip()
    except BaseException:
        server.terminate()
        server.wait()
        raise
    if outcome != _READY:
        server.wait()
        raise TrimtabError(outcome or "the cluster stopped before it was ready")
    return ClusterDirectory(directory).kubeconfig


def stop(directory: Path) -> bool:
    """Stop the cluster in `directory` and wait for its end. Return whether one was running."""
    layout = ClusterDirectory(directory)
    try:
        holder = layout.holder()
        if holder is None:
            return False
        with contextlib.suppress(ProcessLookupError):
            os.kill(holder, signal.SIGTERM)
            if not poll_blocking(lambda: layout.holder() != holder, 0.05, patience=_STOP_SECONDS):
                os.kill(holder, signal.SIGKILL)
                poll_blocking(lambda: layout.holder() != holder, 0.05)
            _wait_for_exit(holder)
    except PermissionError:
        raise TrimtabError(f"the cluster in {layout.path} belongs to another user") from None
    return True


def _report_restart(process: Process) -> None:
    print(f"The {process.name} exited and was started again; see {process.log}", file=sys.stderr)


def _wait_for_exit(pid: int) -> None:
    """The wait is limited, because a program that ran a `LocalCluster` may go on without it."""
    # An ended process has no command line, even before its parent has reaped it.
    command_line = Path(f"/proc/{pid}/cmdline")
    with contextlib.suppress(FileNotFoundError):
        poll_blocking(lambda: not command_line.read_bytes(), 0.02, patience=_EXIT_SECONDS)


def _serve_detached(directory: Path, options: Options) -> None:
    """Serve, and print the outcome of the start for `start_detached`, which reads to the end."""

    def on_ready(_: Path) -> None:
        # This fails if the starter was killed, and so stops a cluster that nobody waits for.
        print(_READY, flush=True)
        with (ClusterDirectory(directory).state / "up.log").open("w") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())

    try:
        serve(directory, options, on_ready)
    except TrimtabError as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    directory, options = json.loads(sys.argv[1])
    _serve_detached(Path(directory), options)
