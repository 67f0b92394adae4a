"""Takes the reports that Katib's SDK sends to its database, which are gRPC calls.

One small call on the pod's loopback needs only HTTP/2, which spares every image a gRPC library.
"""

import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from queue import SimpleQueue
from socketserver import StreamRequestHandler, ThreadingTCPServer

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, StreamEnded, StreamReset
from h2.exceptions import H2Error

from trimtab.jobtools.collector.protobuf import fields
from trimtab.plugins.metrics.lines import Report, is_number, seconds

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
        session, requests = H2Connection(H2Configuration(client_side=False)), dict[int, bytes]()
        session.initiate_connection()
        with suppress(ConnectionError, H2Error):
            while sum(map(len, requests.values())) <= _MOST_BYTES:
                self.request.sendall(session.data_to_send())
                if not (data := self.request.recv(1 << 16)):
                    return
                for event in session.receive_data(data):
                    if isinstance(event, DataReceived):
                        requests[event.stream_id] = requests.get(event.stream_id, b"") + event.data
                        size = event.flow_controlled_length
                        session.acknowledge_received_data(size, event.stream_id)
                    elif isinstance(event, StreamReset):
                        requests.pop(event.stream_id, None)
                    elif isinstance(event, StreamEnded):
                        is_taken = self.server.take(requests.pop(event.stream_id, b""))
                        _answer(session, event.stream_id, is_taken)


def _answer(session: H2Connection, stream: int, is_taken: bool) -> None:
    session.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
    end = [("grpc-status", str(_OK if is_taken else _UNIMPLEMENTED))]
    if is_taken:
        session.send_data(stream, _EMPTY_MESSAGE)
    else:
        end.append(("grpc-message", "trimtab takes only reports; read the Trial's observation"))
    session.send_headers(stream, end, end_stream=True)
