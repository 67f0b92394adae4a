"""`kubectl exec`: Kubernetes' remote command protocol, over a WebSocket."""

import asyncio
import contextlib
import json
import struct
from collections.abc import Collection, Sequence
from typing import Any

from aiohttp import WSMsgType, web

from trimtab.controller.client.processes import CLOSE, RESIZE, STATUS, STDERR, STDIN, STDOUT
from trimtab.controller.tasks import cancel
from trimtab.local.joining import JoinedProcess, join
from trimtab.local.sandbox import Sandbox, StartError

# The two differ only in that a caller of the later one can end the command's input.
PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")


async def serve(
    socket: web.WebSocketResponse,
    sandbox: Sandbox,
    pid: int,
    command: Sequence[str],
    wanted: Collection[str],
) -> None:
    """`wanted` has those of `input`, `output`, `error` and `tty` that the caller asked for."""
    stdin, tty = "input" in wanted, "tty" in wanted
    channels = [STDOUT if "output" in wanted else None, STDERR if "error" in wanted else None]
    status: dict[str, Any]
    try:
        async with join(sandbox, pid, command, stdin=stdin, tty=tty) as process:
            listening = asyncio.create_task(_listen(socket, process))
            answering = asyncio.create_task(_answer(socket, process, channels))
            try:
                await asyncio.wait([listening, answering], return_when=asyncio.FIRST_COMPLETED)
                if not answering.done():
                    return
                status = _status_of(answering.result())
            finally:
                await cancel(listening, answering)
    except StartError as error:
        status = {"status": "Failure", "reason": "InternalError", "message": str(error)}
    await socket.send_bytes(STATUS + json.dumps(status).encode())


async def _listen(socket: web.WebSocketResponse, process: JoinedProcess) -> None:
    """Return when the caller has left."""
    async for message in socket:
        if message.type == WSMsgType.ERROR:
            return
        # Kubernetes' Python client sends text where its user gave text.
        data = message.data.encode() if isinstance(message.data, str) else message.data
        if data[:1] == STDIN:
            await process.write(data[1:])
        elif data == CLOSE + STDIN:
            await process.end_input()
        elif data[:1] == RESIZE:
            with contextlib.suppress(ValueError, TypeError, KeyError, struct.error):
                size = json.loads(data[1:])
                process.resize(size["Width"], size["Height"])


async def _answer(
    socket: web.WebSocketResponse, process: JoinedProcess, channels: Sequence[bytes | None]
) -> int:
    """Send all of the output, and return the exit code."""

    async def send(output: int, channel: bytes | None) -> None:
        with contextlib.suppress(ConnectionError):
            async for data in process.read(output):
                if channel:
                    await socket.send_bytes(channel + data)

    async with asyncio.TaskGroup() as outputs:
        for output, channel in zip(process.outputs, channels, strict=False):
            outputs.create_task(send(output, channel))
    return await process.wait()


def _status_of(code: int) -> dict[str, Any]:
    if code == 0:
        return {"status": "Success"}
    return {
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "message": f"the command exited with {code}",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }
