"""Runs a command as a container's process, under bubblewrap."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trimtab.controller.controlplane.binaries import binary
from trimtab.local.namespaces import NetworkNamespace

# The default capabilities of a container's root user that have an effect here. CAP_SYS_ADMIN is
# left out, so that a container cannot make the host's files writable again.
CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "KILL": 5,
    "SETGID": 6,
    "SETUID": 7,
    "SYS_CHROOT": 18,
}
_ERROR_BYTES = 4096


class StartError(Exception):
    """The command never ran."""


@dataclass(frozen=True)
class Sandbox:
    """All that a container's processes share. `filesystem` comes from `build_root`."""

    network: NetworkNamespace
    hostname: str
    filesystem: Sequence[str]
    environment: Mapping[str, str]
    user: int = 0
    group: int = 0
    working_directory: Path = Path("/")

    @property
    def has_own_users(self) -> bool:
        """Whether the container needs a user namespace, in which it is not root."""
        return bool(self.user or self.group)

    async def run(
        self,
        command: Sequence[str],
        output: Callable[[bytes], None],
        started: Callable[[int], None] = lambda _: None,
    ) -> int:
        """Run `command` and return its exit code. Cancelling kills it and all that it started.

        `started` is given the process ID to pass to `terminate` and `join`.
        """
        with tempfile.TemporaryFile() as report:
            try:
                process = await asyncio.create_subprocess_exec(
                    binary("bwrap"),
                    *self._arguments(),
                    *("--json-status-fd", str(report.fileno()), "--", *command),
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[report.fileno()],
                    preexec_fn=self.network.enter,
                    start_new_session=True,
                )
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                raise StartError(str(error)) from error
            assert process.stdout
            last = b""
            try:
                started(process.pid)
                while data := await process.stdout.read(1 << 16):
                    output(data)
                    # bubblewrap writes an error in several parts, which may arrive one by one.
                    last = (last + data)[-_ERROR_BYTES:]
                code = await process.wait()
            except BaseException:
                kill(process.pid)
                await process.communicate()
                raise
            if code < 0:
                return 128 - code
            # bubblewrap reports an exit code only for a command that it could execute.
            report.seek(0)
            if b"exit-code" not in report.read():
                raise StartError(last.decode(errors="replace").strip().removeprefix("bwrap: "))
            return code

    def _arguments(self) -> list[str]:
        arguments = ["--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
        arguments += ["--hostname", self.hostname, "--cap-drop", "ALL"]
        if self.has_own_users:
            arguments += ["--unshare-user", "--uid", str(self.user), "--gid", str(self.group)]
        else:
            for capability in CAPABILITIES:
                arguments += ["--cap-add", f"CAP_{capability}"]
        return [*arguments, *self.filesystem]


def init_of(sandbox_pid: int) -> int | None:
    """The first process of the container's PID namespace, once it has started the command."""
    init = _first_child(sandbox_pid)
    return init if init and _first_child(init) else None


def terminate(sandbox_pid: int) -> None:
    """Send SIGTERM to the command alone, as a container engine does."""
    # bubblewrap's child is the init of the container's PID namespace, whose child is the command.
    init = _first_child(sandbox_pid)
    command = _first_child(init) if init else None
    if command is None:
        kill(sandbox_pid)
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(command, signal.SIGTERM)


def kill(sandbox_pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(sandbox_pid, signal.SIGKILL)


def _first_child(parent: int) -> int | None:
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % parent in status.read_bytes():
                children.append(int(status.parent.name))
    return min(children, default=None)
