"""Carries TCP connections between network namespaces."""

import asyncio
import contextlib
import random
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from trimtab.local.namespaces import NetworkNamespace

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_SECONDS = 5
_log = structlog.get_logger()


@dataclass(frozen=True)
class Endpoint:
    """An address and port as seen from `namespace`, or from the host if that is `None`."""

    namespace: NetworkNamespace | None
    address: str
    port: int

    def listen(self) -> socket.socket:
        listener = self._socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((self.address, self.port))
            listener.listen()
        except OSError:
            listener.close()
            raise
        return listener

    async def connect(self) -> Stream:
        connection = self._socket()
        try:
            connection.setblocking(False)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(connection, (self.address, self.port))
        except BaseException:
            connection.close()
            raise
        return await asyncio.open_connection(sock=connection)

    def _socket(self) -> socket.socket:
        return self.namespace.socket() if self.namespace else socket.socket()


class Forwarder:
    """Listens on behalf of one Service or pod, and hands each connection to a backend."""

    def __init__(self) -> None:
        self._routes: Mapping[Endpoint, Sequence[Endpoint]] = {}
        self._servers: dict[Endpoint, asyncio.Server] = {}

    async def route(self, routes: Mapping[Endpoint, Sequence[Endpoint]]) -> None:
        """Replace the routes. A route with no backend refuses connections, as in kube-proxy."""
        self._routes = {front: backends for front, backends in routes.items() if backends}
        for front in self._servers.keys() - self._routes.keys():
            self._servers.pop(front).close()
        for front in self._routes.keys() - self._servers.keys():
            serve = partial(self._serve, front)
            self._servers[front] = await asyncio.start_server(serve, sock=front.listen())

    async def _serve(
        self, front: Endpoint, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        backends = self._routes.get(front, ())
        with contextlib.closing(writer):
            for backend in random.sample(backends, len(backends)):
                try:
                    stream = await backend.connect()
                except OSError as error:
                    _log.info("backend is unreachable", address=backend.address, error=str(error))
                else:
                    await _splice((reader, writer), stream)
                    return


async def serve_tunnel(path: str, namespace: NetworkNamespace) -> asyncio.Server:
    """Serve HTTP CONNECT on a Unix socket: the API server's way to nodes and webhooks."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                request = await reader.readuntil(b"\r\n\r\n")
                address, port = request.split()[1].decode().rsplit(":", 1)
                # A webhook given by URL is a developer's process, on the host's loopback.
                seen_from = None if address in ("127.0.0.1", "localhost") else namespace
                stream = await Endpoint(seen_from, address, int(port)).connect()
            except (OSError, EOFError, ValueError, IndexError) as error:
                writer.write(f"HTTP/1.1 502 {error!r}\r\nContent-Length: 0\r\n\r\n".encode())
                return
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await _splice((reader, writer), stream)

    return await asyncio.start_unix_server(serve, path)


async def _splice(near: Stream, far: Stream) -> None:
    for _, writer in (near, far):
        connection = writer.get_extra_info("socket")
        # asyncio sets TCP_NODELAY only for sockets made with an explicit protocol number.
        if connection.family == socket.AF_INET and not writer.is_closing():
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.closing(far[1]):
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(_copy(near[0], far[1]))
                directions.create_task(_copy(far[0], near[1]))
        except* OSError:
            pass  # One side was reset, and closing the other passes that on.


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
