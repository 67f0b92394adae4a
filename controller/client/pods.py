"""The client's calls to pods. Each imports what it needs on use, as most programs make none."""

import asyncio
import math
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, cast

from trimtab.apis.json_text import printable
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.entry import decode
from trimtab.controller.clock import timestamp
from trimtab.controller.errors import CommandFailed, TrimtabError
from trimtab.controller.rest.connection import Call
from trimtab.controller.rest.transport import PATCH_TYPES, text_lines

if TYPE_CHECKING:
    from trimtab.apis.core.v1 import EphemeralContainer, Pod
    from trimtab.controller.client.processes import Process

_LONGEST_LINE = 1 << 20
_MOST_OUTPUT = 64 << 20
_QUOTED_BYTES = 1000
# If a command leaves much of its input unread, Kubernetes may never report its end.
_UNPACK = 'tar -xmf - -C "$1"; code=$?; cat > /dev/null; exit $code'


class PodCalls:
    """A part of `Client`. `pod` is a name, and `container` is needed if the pod has several."""

    _backend: Backend
    namespace: str
    field_manager: str

    async def logs(
        self,
        pod: str,
        *,
        namespace: str | None = None,
        container: str | None = None,
        follow: bool = False,
        previous: bool = False,
        tail: int | None = None,
        since: datetime | timedelta | None = None,
        timestamps: bool = False,
    ) -> AsyncGenerator[str]:
        """Yield the lines of a container's log, without their ends. The options are kubectl's.

        A line of over a million characters comes in parts.
        """
        switches = {"follow": follow, "previous": previous, "timestamps": timestamps}
        options = {"container": container, "tailLines": tail}
        query = {name: "true" for name, is_on in switches.items() if is_on}
        query |= {name: str(value) for name, value in options.items() if value is not None}
        if isinstance(since, datetime):
            query["sinceTime"] = timestamp(since.astimezone(UTC))
        elif isinstance(since, timedelta):
            query["sinceSeconds"] = str(math.ceil(since.total_seconds()))
        elif since is not None:
            raise TypeError(f"since is a datetime or a timedelta, not {type(since).__name__}")
        call = self._call("get", pod, namespace, "log", query)
        async with self._backend.connection.stream(call, timeout=None) as stream:
            async for line in text_lines(stream, _LONGEST_LINE):
                yield line

    async def exec(
        self,
        pod: str,
        command: Sequence[str],
        *,
        namespace: str | None = None,
        container: str | None = None,
        stdin: bytes | None = None,
        check: bool = True,
    ) -> CompletedProcess[bytes]:
        """Run `command`, with no shell, and return its `stdout`, `stderr` and `returncode`.

        With `check`, an exit code other than 0 raises `CommandFailed`. Over 64 MiB of output
        raises too: `spawn` has no limit. The command must read all of a large `stdin`.
        """
        if isinstance(stdin, str):
            raise TypeError("stdin is bytes: encode the text")

        async def given() -> AsyncIterator[bytes]:
            yield stdin or b""

        stdout = bytearray()
        feed, keep = None if stdin is None else given(), partial(_keep, stdout)
        code, stderr = await self._run(pod, command, namespace, container, feed, keep, check)
        return CompletedProcess(command, code, bytes(stdout), stderr)

    def spawn(
        self,
        pod: str,
        command: Sequence[str],
        *,
        namespace: str | None = None,
        container: str | None = None,
        stdin: bool = False,
        tty: bool = False,
    ) -> AbstractAsyncContextManager["Process"]:
        """Start `command`, to talk to it while it runs. Leaving the block does not kill it."""
        if isinstance(command, str | bytes) or not command:
            raise TypeError('a command is a list of words, such as ["sh", "-c", "date"]')
        query = _streams(container, stdin, tty) | {"command": tuple(command)}
        return self._process(self._call("get", pod, namespace, "exec", query))

    def attach(
        self,
        pod: str,
        *,
        namespace: str | None = None,
        container: str | None = None,
        stdin: bool = False,
        tty: bool = False,
    ) -> AbstractAsyncContextManager["Process"]:
        """Join the container's own process. `stdin` and `tty` must be on in its spec too."""
        query = _streams(container, stdin, tty)
        return self._process(self._call("get", pod, namespace, "attach", query))

    def port_forward(
        self, pod: str, port: int, *, namespace: str | None = None, local_port: int = 0
    ) -> AbstractAsyncContextManager[int]:
        """Listen on 127.0.0.1 in place of the pod's `port`. The block gets the local port."""
        from trimtab.controller.client import forwarding

        if not 0 < port < 2**16:
            raise ValueError(f"a port is from 1 to 65535, not {port}")
        call = self._call("get", pod, namespace, "portforward", {"ports": str(port)})
        connect = partial(self._backend.connection.socket, call, forwarding.PROTOCOL)
        return forwarding.forwarding(connect, local_port)

    async def copy_to(
        self,
        pod: str,
        source: str | Path,
        destination: str,
        *,
        namespace: str | None = None,
        container: str | None = None,
    ) -> None:
        """Copy a file or a directory to the path `destination`. It needs `sh` and `tar` there."""
        from tempfile import TemporaryFile

        from trimtab.controller.client import archives

        async def chunks() -> AsyncIterator[bytes]:
            while chunk := await asyncio.to_thread(archive.read, 1 << 20):
                yield chunk

        folder, name = archives.split(destination)
        with TemporaryFile() as archive:
            await asyncio.to_thread(archives.pack, Path(source), name, archive)
            command = ["sh", "-c", _UNPACK, "sh", folder]
            await self._run(pod, command, namespace, container, chunks(), len, check=True)

    async def copy_from(
        self,
        pod: str,
        source: str,
        destination: str | Path,
        *,
        namespace: str | None = None,
        container: str | None = None,
    ) -> None:
        """The reverse of `copy_to`. In both directions, a link is copied as what it leads to."""
        from tempfile import TemporaryFile

        from trimtab.controller.client import archives

        (folder, name), destination = archives.split(source), Path(destination).absolute()
        # The archive waits on the destination's disk, because a pod's /tmp is often memory.
        with TemporaryFile(dir=destination.parent) as archive:
            command = ["tar", "-chf", "-", "-C", folder, f"./{name}"]
            await self._run(pod, command, namespace, container, None, archive.write, check=True)
            await asyncio.to_thread(archives.unpack, archive, name, destination)

    async def evict(
        self,
        pod: str,
        *,
        namespace: str | None = None,
        grace_seconds: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Begin to delete the pod. Raises `TooManyRequests` if a disruption budget forbids it."""
        call = self._call(
            "create", pod, namespace, "eviction", {"dryRun": "All"} if dry_run else {}
        )
        call.body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        if grace_seconds is not None:
            call.body["deleteOptions"] = {"gracePeriodSeconds": grace_seconds}
        await self._backend.write(call)

    async def add_ephemeral_container(
        self, pod: str, container: "EphemeralContainer", *, namespace: str | None = None
    ) -> "Pod":
        """Add a container to a running pod, as `kubectl debug` does. A repeat changes nothing."""
        query = {"fieldManager": self.field_manager}
        call = self._call("patch", pod, namespace, "ephemeralcontainers", query)
        call.body = {"spec": {"ephemeralContainers": [container.to_dict()]}}
        call.content_type = PATCH_TYPES["strategic"]
        return decode(cast("type[Pod]", call.kind), await self._backend.write(call))

    def _call(
        self, verb: str, pod: str, namespace: str | None, part: str, query: Mapping[str, Any]
    ) -> Call:
        from trimtab.apis.core.v1 import Pod

        return Call(verb, Pod, namespace or self.namespace, pod, part, query)

    @asynccontextmanager
    async def _process(self, call: Call) -> AsyncIterator["Process"]:
        from trimtab.controller.client import processes

        async with self._backend.connection.socket(call, processes.PROTOCOL) as socket:
            yield processes.Process(socket, str(call))

    async def _run(
        self,
        pod: str,
        command: Sequence[str],
        namespace: str | None,
        container: str | None,
        stdin: AsyncIterable[bytes] | None,
        on_stdout: Callable[[bytes], object],
        check: bool,
    ) -> tuple[int, bytes]:
        from trimtab.controller.client.processes import communicate

        stderr, where = bytearray(), f"{namespace or self.namespace}/{pod}"

        def take(stream: str, data: bytes) -> None:
            if stream == "stdout":
                on_stdout(data)
            else:
                _keep(stderr, data)

        async with self.spawn(
            pod, command, namespace=namespace, container=container, stdin=stdin is not None
        ) as process:
            code = await communicate(process, stdin, take)
        if check and code:
            # The arguments are left out, because they may hold a password.
            said = printable(stderr[-_QUOTED_BYTES:].decode(errors="replace").strip())
            text = f"{command[0]} in the pod {where} exited with {code}: {said}"
            raise CommandFailed(text.removesuffix(": "), code)
        return code, bytes(stderr)


def _streams(container: str | None, stdin: bool, tty: bool) -> dict[str, Any]:
    # A terminal has only one stream of output.
    switches = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
    query = {name: "true" for name, is_on in switches.items() if is_on}
    return query | ({"container": container} if container else {})


def _keep(output: bytearray, data: bytes) -> None:
    output += data
    if len(output) > _MOST_OUTPUT:
        raise TrimtabError(f"the command wrote over {_MOST_OUTPUT >> 20} MiB: read it with `spawn`")
