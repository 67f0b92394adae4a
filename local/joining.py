"""Runs a further command inside a running container, for `kubectl exec`, probes and hooks."""

import asyncio
import contextlib
import fcntl
import os
import signal
import struct
import subprocess
import termios
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from trimtab.controller.retrying import poll
from trimtab.controller.tasks import unless
from trimtab.local.namespaces import enter, keep_capabilities
from trimtab.local.sandbox import CAPABILITIES, Sandbox, StartError, init_of, kill

# The requests TIOCSPTLCK and TIOCGPTPEER, which the module `termios` lacks.
_LOCK_TERMINAL, _OPEN_PEER = 0x40045431, 0x5441
_END_OF_INPUT = b"\x04"
_CHUNK = 1 << 15
# A command may leave a child behind that keeps its output open.
_LAST_WORDS_SECONDS = 1


class JoinedProcess:
    """`outputs` are descriptors for `read`: stdout and stderr, or the terminal alone."""

    def __init__(self, stdin: int | None, outputs: Sequence[int]) -> None:
        self.outputs = outputs
        self._stdin = stdin
        self._process: subprocess.Popen[bytes]
        self._ended = asyncio.Event()

    async def read(self, output: int) -> AsyncIterator[bytes]:
        while True:
            try:
                data = os.read(output, _CHUNK)
            except BlockingIOError:
                if not self._ended.is_set():
                    await unless(self._ended, _until_ready(output))
                    continue
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LAST_WORDS_SECONDS):
                        await _until_ready(output)
                    continue
                return
            except OSError:
                return  # A terminal reports its end as an error.
            if not data:
                return
            yield data
            # A command that never pauses must not keep the nodes from their other work.
            await asyncio.sleep(0)

    async def write(self, data: bytes) -> None:
        """Input that the command no longer takes is dropped."""
        while data and self._stdin is not None:
            try:
                data = data[os.write(self._stdin, data) :]
            except BlockingIOError:
                await _until_ready(self._stdin, to_write=True)
            except OSError:
                return

    async def end_input(self) -> None:
        if len(self.outputs) == 1:
            await self.write(_END_OF_INPUT)
        elif self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None

    def resize(self, columns: int, rows: int) -> None:
        if len(self.outputs) == 1:
            size = struct.pack("HHHH", rows, columns, 0, 0)
            fcntl.ioctl(self.outputs[0], termios.TIOCSWINSZ, size)

    async def wait(self) -> int:
        await self._ended.wait()
        code = self._process.returncode
        return 128 - code if code < 0 else code

    def kill(self) -> None:
        if not self._ended.is_set():
            kill(self._process.pid)

    def close(self) -> None:
        for descriptor in {self._stdin, *self.outputs}:
            if descriptor is not None:
                os.close(descriptor)

    def start(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> None:
        # Entering a PID namespace changes the calling thread for good, so the command gets a thread
        # of its own. That thread also reaps it, which the end of the container waits for.
        thread = ThreadPoolExecutor(1)
        try:
            self._process = thread.submit(spawn).result()
            reaped = asyncio.wrap_future(thread.submit(self._process.wait))
            reaped.add_done_callback(lambda _: self._ended.set())
        finally:
            thread.shutdown(wait=False)


@contextlib.asynccontextmanager
async def join(
    sandbox: Sandbox, pid: int, command: Sequence[str], *, stdin: bool = False, tty: bool = False
) -> AsyncIterator[JoinedProcess]:
    """Start `command` in the container that `sandbox.run` started as `pid`.

    Leaving the block closes the command's input and output, but does not kill it.
    """
    init = await poll(partial(_init_once_running, pid), 0.01)
    assert init
    with contextlib.ExitStack() as ours:
        try:
            with contextlib.ExitStack() as theirs:
                process, streams = _terminal(init) if tty else _pipes()
                ours.callback(process.close)
                for descriptor in set(streams):
                    theirs.callback(os.close, descriptor)
                namespaces = {}
                for kind in ["pid", "mnt", "ipc", "uts", "net", *["user"] * sandbox.has_own_users]:
                    namespaces[kind] = os.open(f"/proc/{init}/ns/{kind}", os.O_RDONLY)
                    theirs.callback(os.close, namespaces[kind])
                process.start(partial(_spawn, sandbox, command, namespaces, streams, tty))
        except subprocess.SubprocessError:
            raise StartError(f"cannot enter {sandbox.working_directory} in the container") from None
        except (OSError, ValueError) as error:
            raise StartError(f'cannot run "{command[0]}": {error}') from None
        if not (stdin or tty):
            await process.end_input()
        yield process


async def _init_once_running(pid: int) -> int | None:
    # Until the command runs, bubblewrap is still making the container's files and limits.
    if not Path(f"/proc/{pid}").exists():
        raise StartError("the container has ended")
    return init_of(pid)


def _pipes() -> tuple[JoinedProcess, list[int]]:
    """The process, and the descriptors that become its three standard streams."""
    (their_input, stdin), (stdout, their_output), (stderr, their_errors) = (
        os.pipe() for _ in range(3)
    )
    for descriptor in (stdin, stdout, stderr):
        os.set_blocking(descriptor, False)
    return JoinedProcess(stdin, [stdout, stderr]), [their_input, their_output, their_errors]


def _terminal(init: int) -> tuple[JoinedProcess, list[int]]:
    # The terminal comes from the container's own /dev/pts, so that programs can find its name.
    mode = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC
    ours = os.open(f"/proc/{init}/root/dev/pts/ptmx", mode | os.O_NONBLOCK)
    fcntl.ioctl(ours, _LOCK_TERMINAL, bytes(4))
    return JoinedProcess(ours, [ours]), [fcntl.ioctl(ours, _OPEN_PEER, mode)] * 3


def _spawn(
    sandbox: Sandbox,
    command: Sequence[str],
    namespaces: dict[str, int],
    streams: Sequence[int],
    tty: bool,
) -> subprocess.Popen[bytes]:
    def move_in() -> None:
        for descriptor in namespaces.values():
            enter(descriptor)
        keep_capabilities(() if sandbox.has_own_users else CAPABILITIES.values())
        os.chdir(sandbox.working_directory)
        # A cluster that was started in the background or under nohup ignores these signals.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        if tty:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    enter(namespaces.pop("pid"))
    return subprocess.Popen(
        command,
        env={**({"TERM": "xterm"} if tty else {}), **sandbox.environment},
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        preexec_fn=move_in,
        start_new_session=True,
    )


async def _until_ready(descriptor: int, *, to_write: bool = False) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)
