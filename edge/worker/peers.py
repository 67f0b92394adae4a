"""TLS between the workers of one job, with the certificates that the manager issued for it.

A peer may be of a library that has no TLS. So a server takes both on one port, and a client first
asks, with no token and no data, which of them the server wants. `REQUIRE_TLS` rules out plain HTTP.
"""

import os
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, BinaryIO

from trimtab.edge.worker import http
from trimtab.edge.worker.environment import WorkerError, parameter, say

# The files in `TLS_DIRECTORY`. A worker has the authority, and one of the two identities.
AUTHORITY, SERVER, CLIENT = "ca.crt", "server.pem", "client.pem"
# The first byte of a TLS handshake, and that of the client's question, which is an OPTIONS request.
_HANDSHAKE, _QUESTION = b"\x16", b"O"
_ASK_AGAIN_SECONDS = 60


class Server(http.Server):
    """Over TLS, it takes only the clients of its own job."""

    def __init__(self, host: str, port: int, handler: Any) -> None:
        self._context = _context(ssl.PROTOCOL_TLS_SERVER, SERVER)
        self._requires_tls = _requires_tls()
        super().__init__(host, port, handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self._context is None:
            return super().finish_request(request, client_address)
        request.settimeout(http.Handler.timeout)
        try:
            if (first := request.recv(1, socket.MSG_PEEK)) == _HANDSHAKE:
                with self._context.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, client_address)
            elif first == _QUESTION or self._requires_tls:
                _UseTls(request, client_address, self)
            else:
                super().finish_request(request, client_address)
        except ssl.SSLError as error:
            say(f"no TLS with {client_address[0]}: {error.reason}")
        except (ConnectionError, TimeoutError):
            pass
        return None


class _UseTls(http.Handler):
    def do_OPTIONS(self) -> None:
        # What is left unread when the connection closes would reset it, and lose the reply.
        self.read_body(2**20)
        self.reply(HTTPStatus.UPGRADE_REQUIRED, {"error": "use TLS, with this job's certificate"})

    do_GET = do_PUT = do_POST = do_OPTIONS


class Peer:
    """The server of this worker's job. Once it has offered TLS, it gets nothing else."""

    def __init__(self, host: str, port: int) -> None:
        self._address, self._context = (host, port), _context(ssl.PROTOCOL_TLS_CLIENT, CLIENT)
        self._uses_tls, self._plain_until = _requires_tls(), 0.0

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO = b"",
        *,
        token: str = "",
        timeout: float,
    ) -> Iterator[HTTPResponse]:
        if self._context and not self._uses_tls and time.monotonic() >= self._plain_until:
            self._ask(timeout)
        tls = self._context if self._uses_tls else None
        with http.request(
            self._address, method, path, body, token=token, timeout=timeout, tls=tls
        ) as reply:
            yield reply

    def _ask(self, timeout: float) -> None:
        with http.request(self._address, "OPTIONS", "/", timeout=timeout) as reply:
            if reply.status == HTTPStatus.UPGRADE_REQUIRED:
                self._uses_tls = True
                return
        if not self._plain_until:
            say(f"{self._address[0]} has no TLS, so it gets plain HTTP; REQUIRE_TLS forbids that")
        self._plain_until = time.monotonic() + _ASK_AGAIN_SECONDS


def _requires_tls() -> bool:
    if (requires := parameter("REQUIRE_TLS", False)) and "TLS_DIRECTORY" not in os.environ:
        raise WorkerError("REQUIRE_TLS is set, but this worker has no certificate")
    return requires


def _context(protocol: int, identity: str) -> ssl.SSLContext | None:
    directory = os.environ.get("TLS_DIRECTORY")
    if not (directory and Path(directory, identity).exists()):
        return None
    context = ssl.SSLContext(protocol)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    context.load_verify_locations(Path(directory, AUTHORITY))
    context.load_cert_chain(Path(directory, identity))
    return context
