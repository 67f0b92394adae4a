"""Takes the reports that Katib's SDK sends to its database, which are gRPC calls.

One small call on the pod's loopback needs little of HTTP/2, and no header has to be decoded. That
spares every image a gRPC library.
"""

import socket
import struct
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from queue import SimpleQueue
from socketserver import StreamRequestHandler, ThreadingTCPServer

from trimtab.jobtools.collector.protobuf import fields
from trimtab.plugins.metrics.lines import Report, is_number, seconds

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# A frame's head is its length (three bytes) with its type, its flags, and its stream.
_HEAD = struct.Struct(">IBI")
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM, _ACK, _END_HEADERS, _PADDED = 1, 1, 4, 8
# In gRPC, a message follows a flag for compression and its length, which are all 0 for a reply.
_EMPTY_MESSAGE = bytes(5)
_OK, _UNIMPLEMENTED = 0, 12
_MOST_BYTES = 1 << 22


class Receiver(ThreadingTCPServer):
    """Listens from the moment it is made, until the reports are read for the last time."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: str, names: Collection[str]) -> None:
        host, _, port = address.rpartition(":")
        super().__init__((host, int(port)), _Connection)
        self._names, self._reports = names, SimpleQueue[Report]()
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def read(self, *, is_last: bool) -> Iterator[Report]:
        if is_last:
            self.shutdown()
            self.server_close()
        for _ in range(self._reports.qsize()):
            yield self._reports.get()

    def take(self, request: bytes) -> bool:
        """Return whether the request is a `ReportObservationLogRequest`."""
        try:
            reports = list(_reports(request[len(_EMPTY_MESSAGE) :]))
        except (IndexError, KeyError, UnicodeDecodeError):
            return False
        for report in reports:
            if report.name in self._names and is_number(report.value):
                self._reports.put(report)
        return True


def _reports(request: bytes) -> Iterator[Report]:
    for _, log in fields(dict(fields(request))[2]):
        entry = dict(fields(log))
        metric, stamp = dict(fields(entry[2])), entry.get(1, b"").decode()
        yield Report(
            metric.get(1, b"").decode(), metric.get(2, b"").decode().strip(), seconds(stamp)
        )


class _Connection(StreamRequestHandler):
    server: Receiver
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            if self.rfile.read(len(_PREFACE)) == _PREFACE:
                self._send(_SETTINGS, 0, 0, b"")
                self._serve()

    def _serve(self) -> None:
        requests: dict[int, bytes] = {}
        while len(head := self.rfile.read(_HEAD.size)) == _HEAD.size:
            both, flags, stream = _HEAD.unpack(head)
            kind, body = both & 0xFF, self.rfile.read(both >> 8)
            if kind in (_SETTINGS, _PING) and not flags & _ACK:
                self._send(kind, _ACK, 0, body if kind == _PING else b"")
            elif kind == _RESET:
                requests.pop(stream, None)
            elif kind == _DATA:
                data = body[1 : len(body) - body[0]] if flags & _PADDED else body
                requests[stream] = requests.get(stream, b"") + data
                if sum(map(len, requests.values())) > _MOST_BYTES:
                    return
                for window in (0, stream) if body else ():
                    self._send(_WINDOW_UPDATE, 0, window, len(body).to_bytes(4))
                if flags & _END_STREAM:
                    self._answer(stream, self.server.take(requests.pop(stream)))

    def _answer(self, stream: int, is_taken: bool) -> None:
        head = {":status": "200", "content-type": "application/grpc"}
        self._send(_HEADERS, _END_HEADERS, stream, _headers(head))
        end = {"grpc-status": str(_OK if is_taken else _UNIMPLEMENTED)}
        if is_taken:
            self._send(_DATA, 0, stream, _EMPTY_MESSAGE)
        else:
            end["grpc-message"] = "trimtab takes only reports; read the Trial's observation"
        self._send(_HEADERS, _END_HEADERS | _END_STREAM, stream, _headers(end))

    def _send(self, kind: int, flags: int, stream: int, body: bytes) -> None:
        self.wfile.write(_HEAD.pack(len(body) << 8 | kind, flags, stream) + body)


def _headers(headers: dict[str, str]) -> bytes:
    """HPACK's plainest form, for texts of under 127 characters."""
    return "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items()).encode()
