"""`kubectl port-forward`: connections to a pod's loopback, over a WebSocket."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

from aiohttp import WSMsgType, web

from trimtab.controller.tasks import cancel
from trimtab.local.kubelet.pod_runner import PodRunner
from trimtab.local.kubelet.server import spdy
from trimtab.local.network.proxy import Endpoint

# kubectl opens any number of connections in SPDY. Libraries ask for one connection to each port
# that their URL names, and number the channels.
_SPDY = "SPDY/3.1+portforward.k8s.io"
PROTOCOLS = (_SPDY, "v4.channel.k8s.io")

_CHUNK = 1 << 15
# Once this many messages wait for a pod that does not read, the socket's other connections wait.
_WAITING_MESSAGES = 256


class _Connection:
    """One connection to the pod. `send` gets what the pod writes."""

    def __init__(self, pod: PodRunner, port: int, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._pod, self._port, self._send = pod, port, send
        self._input: asyncio.Queue[bytes] = asyncio.Queue(_WAITING_MESSAGES)
        self._takes_input = True

    async def write(self, data: bytes) -> None:
        """Pass `data` on to the pod. Empty data ends the input."""
        if self._takes_input:
            await self._input.put(data)

    async def run(self) -> bytes:
        """Return when the pod has closed the connection, with the cause if none could be made."""
        try:
            if self._pod.finished:
                return b"the pod has ended"
            endpoint = Endpoint(self._pod.scope.host.namespace, "127.0.0.1", self._port)
            await self._relay(*await endpoint.connect())
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "no answer"
            return f"cannot connect to port {self._port} of the pod: {cause}".encode()
        finally:
            self._drop_input()
        return b""

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        feeding = asyncio.create_task(self._feed(writer))
        try:
            # A reset is no error here, because kubectl ends all its connections at any error.
            with contextlib.suppress(OSError):
                while data := await reader.read(_CHUNK):
                    await self._send(data)
        finally:
            writer.close()
            await cancel(feeding)

    async def _feed(self, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await self._input.get():
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        self._drop_input()

    def _drop_input(self) -> None:
        self._takes_input = False
        while not self._input.empty():
            self._input.get_nowait()


async def serve(socket: web.WebSocketResponse, pod: PodRunner, ports: Sequence[int]) -> None:
    if socket.ws_protocol == _SPDY:
        await _serve_streams(socket, pod)
    else:
        await _serve_channels(socket, pod, ports)


async def _serve_streams(socket: web.WebSocketResponse, pod: PodRunner) -> None:
    """For each connection kubectl opens a stream for errors, and then one for data."""
    session = spdy.Session()
    error_streams: dict[str, int] = {}
    connections: dict[int, tuple[_Connection, asyncio.Task[bytes]]] = {}
    endings: set[asyncio.Task[None]] = set()

    async def send(stream: int, data: bytes, is_last: bool = False) -> None:
        await socket.send_bytes(spdy.data_frame(stream, data, is_last=is_last))

    async def end(running: asyncio.Task[bytes], stream: int, error_stream: int) -> None:
        await asyncio.wait([running])
        del connections[stream]
        with contextlib.suppress(ConnectionError):
            await send(error_stream, b"" if running.cancelled() else running.result(), is_last=True)
            await send(stream, b"", is_last=True)

    def begin(stream: int, headers: dict[str, str]) -> None:
        connection = _Connection(pod, int(headers["port"]), partial(send, stream))
        running = asyncio.create_task(connection.run())
        connections[stream] = connection, running
        ending = asyncio.create_task(end(running, stream, error_streams.pop(headers["requestid"])))
        endings.add(ending)
        ending.add_done_callback(endings.discard)

    try:
        async for message in _messages(socket):
            for event in session.receive(message):
                match event:
                    case spdy.Answer(frame):
                        await socket.send_bytes(frame)
                    case spdy.Opened(stream, {"streamtype": "error", "requestid": request}):
                        error_streams[request] = stream
                    case spdy.Opened(stream, headers):
                        begin(stream, headers)
                    case spdy.Data(stream, data, is_last) if stream in connections:
                        connection = connections[stream][0]
                        if data:
                            await connection.write(data)
                        if is_last:
                            await connection.write(b"")
                    case spdy.Reset(stream) if stream in connections:
                        connections[stream][1].cancel()
    finally:
        await cancel(*endings, *(running for _, running in connections.values()))


async def _serve_channels(
    socket: web.WebSocketResponse, pod: PodRunner, ports: Sequence[int]
) -> None:
    """Each port has a channel for data and the next for errors. Both begin with its number."""

    async def send(channel: int, data: bytes) -> None:
        await socket.send_bytes(bytes([channel]) + data)

    async def run(channel: int) -> None:
        if problem := await connections[channel].run():
            await send(channel + 1, problem)

    async def listen() -> None:
        async for message in _messages(socket):
            if message[1:] and message[0] in connections:
                await connections[message[0]].write(message[1:])
        for task in running:
            task.cancel()

    connections = {}
    for index, port in enumerate(ports):
        connections[2 * index] = _Connection(pod, port, partial(send, 2 * index))
        for channel in (2 * index, 2 * index + 1):
            await send(channel, port.to_bytes(2, "little"))
    running = [asyncio.create_task(run(channel)) for channel in connections]
    listening = asyncio.create_task(listen())
    try:
        await asyncio.gather(*running, return_exceptions=True)
    finally:
        await cancel(listening, *running)


async def _messages(socket: web.WebSocketResponse) -> AsyncIterator[bytes]:
    async for message in socket:
        if message.type == WSMsgType.BINARY:
            yield message.data
