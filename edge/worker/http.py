"""The little HTTP that workers need, on the standard library, so that any image can run them."""

import base64
import http.client
import json
import math
import socket
import socketserver
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from typing import Any, BinaryIO

from trimtab.edge.worker.environment import say

# The name in the certificate of each job's server. The job's own authority tells them apart.
SERVER_NAME = "server.job.trimtab.dev"
_LONGEST_LINE = 1024
_FIRST_WAIT = 0.1
_WITH_BYTES = "WithBytes"
# The errors that a peer can cause by being away, or by going away.
UNREACHABLE = (OSError, http.client.HTTPException)


def to_json(value: Any) -> bytes:
    """Arrays and tensors become lists, and numbers that JSON lacks become null."""
    return json.dumps(_plain(value)).encode()


def fitting(entries: Mapping[str, Any], room: int) -> dict[str, Any]:
    """The first of `entries` that together take no more than `room` bytes as JSON."""
    sizes = accumulate(len(to_json({key: value})) for key, value in entries.items())
    return {key: entries[key] for key, size in zip(entries, sizes, strict=True) if size <= room}


def wrapped(key: str, value: Any) -> bytes:
    """`{key: value}` as JSON. Bytes go under another key, which an older peer will not misread."""
    try:
        return to_json({key: value})
    except TypeError:
        return json.dumps({key + _WITH_BYTES: _plain(value)}, default=_tagged).encode()


def unwrapped(key: str, body: bytes) -> Any:
    """Raises `ValueError`, `TypeError` or `KeyError` for a body that `wrapped` did not make."""
    if key + _WITH_BYTES not in (plain := json.loads(body)):
        return plain[key]
    return json.loads(body, object_hook=_untagged)[key + _WITH_BYTES]


def _tagged(value: Any) -> dict[str, str]:
    if not isinstance(value, bytes | bytearray):
        raise TypeError(f"a {type(value).__name__} cannot be sent: encode it, or make it an array")
    return {"$base64": base64.b64encode(value).decode()}


def _untagged(value: dict[str, Any]) -> Any:
    return base64.b64decode(value["$base64"]) if value.keys() == {"$base64"} else value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def request(
    address: tuple[str, int],
    method: str,
    path: str,
    body: bytes | BinaryIO = b"",
    *,
    token: str = "",
    timeout: float,
    tls: ssl.SSLContext | None = None,
) -> Iterator[http.client.HTTPResponse]:
    """`timeout` applies to each socket operation. Unlike urllib, this never uses a proxy."""
    headers = {"Content-Type": "application/json"}
    if not isinstance(body, bytes):
        headers = {"Content-Length": str(body.seek(0, 2))}
        body.seek(0)
    if token:
        headers["Authorization"] = f"Bearer {token}"
    connection = http.client.HTTPConnection(*address, timeout=timeout, blocksize=2**20)
    with closing(connection):
        if tls:
            connection.connect()
            connection.sock = tls.wrap_socket(connection.sock, server_hostname=SERVER_NAME)
        connection.request(method, path, body, headers)
        with connection.getresponse() as response:
            yield response


class Backoff:
    """Spaces the attempts to reach `peer`, and says so once when the waits have grown long."""

    def __init__(self, peer: str, longest: float) -> None:
        self._peer, self._longest, self._wait = peer, longest, _FIRST_WAIT

    def wait(self, problem: str) -> None:
        if self._wait < self._longest <= 2 * self._wait:
            say(f"waiting for {self._peer}: {problem}")
        time.sleep(self._wait)
        self._wait = min(2 * self._wait, self._longest)

    def reset(self) -> None:
        self._wait = _FIRST_WAIT


class Handler(BaseHTTPRequestHandler):
    timeout = 60
    # Otherwise a reply's body would wait some 40 ms for the acknowledgement of its head.
    disable_nagle_algorithm = True

    @property
    def body_size(self) -> int:
        size = self.headers.get("Content-Length", "")
        return int(size) if size.isascii() and size.isdigit() else 0

    def read_body(self, largest: int) -> bytes | None:
        """The body, or `None` if it is over `largest` bytes. Bad chunks raise `ValueError`."""
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(self.body_size) if self.body_size <= largest else None
        body = bytearray()
        while size := int(self.rfile.readline(_LONGEST_LINE).partition(b";")[0], 16):
            if not 0 < size <= largest - len(body):
                return None
            body += self.rfile.read(size)
            self.rfile.readline(_LONGEST_LINE)
        # What is left unread when the connection closes would reset it, and lose the reply.
        while self.rfile.readline(_LONGEST_LINE).strip():
            pass
        return bytes(body)

    def reply(self, status: int, value: Any) -> None:
        self.send_json(status, to_json(value))

    def send_json(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    """Replaces `HTTPServer`, which looks up its own name and so can stall on an edge node."""

    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, handler: Any) -> None:
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), handler)
