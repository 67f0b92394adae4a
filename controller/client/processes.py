"""A process in a container, over the channels of Kubernetes' remote command protocol."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress
from typing import Literal

import msgspec

from trimtab.controller.errors import ConnectionFailed, api_error
from trimtab.controller.rest.transport import Socket
from trimtab.controller.tasks import cancel

# Earlier versions cannot close standard input, so a command that reads it would never end.
PROTOCOL = "v5.channel.k8s.io"
# The first byte of each message names its channel.
STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE = (bytes([each]) for each in (0, 1, 2, 3, 4, 255))
CHUNK = 1 << 15


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    status: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class Process:
    """`async for stream, data in process` yields its output, as `"stdout"` or `"stderr"` and bytes.

    A process that writes much stops until its output is read, so read and write in two tasks.
    """

    def __init__(self, socket: Socket, action: str) -> None:
        self._socket, self._action = socket, action
        self._exit_code: int | None = None

    async def __aiter__(self) -> AsyncIterator[tuple[Literal["stdout", "stderr"], bytes]]:
        status = b""
        while self._exit_code is None:
            if (message := await self._socket.receive()) is None:
                self._exit_code = self._exit_code_in(status)
            elif (channel := message[:1]) == STATUS:
                status += message[1:]
            elif channel in (STDOUT, STDERR) and message[1:]:
                yield "stdout" if channel == STDOUT else "stderr", message[1:]

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            await self._socket.send(STDIN + data[start : start + CHUNK])

    async def close_stdin(self) -> None:
        await self._socket.send(CLOSE + STDIN)

    async def resize(self, columns: int, rows: int) -> None:
        """Set the size of its terminal."""
        await self._socket.send(RESIZE + msgspec.json.encode({"Width": columns, "Height": rows}))

    async def wait(self) -> int:
        """Drop the rest of its output, and return its exit code."""
        async for _ in self:
            pass
        assert self._exit_code is not None
        return self._exit_code

    def _exit_code_in(self, text: bytes) -> int:
        try:
            status = msgspec.json.decode(text, type=_Status)
        except msgspec.DecodeError:
            problem = "the connection ended before the process did"
            raise ConnectionFailed(f"cannot {self._action}: {problem}") from None
        for cause in status.details.causes:
            if cause.reason == "ExitCode":
                return int(cause.message)
        if status.status != "Success":
            raise api_error(self._action, 0, text)
        return 0


async def communicate(
    process: Process, stdin: AsyncIterable[bytes] | None, take: Callable[[str, bytes], object]
) -> int:
    """Feed the process while `take` gets its output, and return its exit code."""

    async def feed(chunks: AsyncIterable[bytes]) -> None:
        # A process may end without reading its input. Its status then tells what happened.
        with suppress(ConnectionFailed):
            async for chunk in chunks:
                await process.write(chunk)
            await process.close_stdin()

    feeding = [asyncio.create_task(feed(stdin))] if stdin else []
    try:
        async for stream, data in process:
            take(stream, data)
    finally:
        await cancel(*feeding)
    return await process.wait()
