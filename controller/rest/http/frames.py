"""Reads a watch that the server sends as a WebSocket, and pings to learn if the path is alive.

HTTP/1.1 has no ping, and a quiet watch looks the same as one that a load balancer has dropped.
aiohttp's client, which serves exec, would double the time that an operator takes to start.
"""

import asyncio
import os
import time
from itertools import cycle
from typing import Protocol

# A ping has until the next one for its answer, so a stall is noticed within twice this time.
PING_SECONDS = 7.0
_CLOSE, _PING, _PONG = 0x8, 0x9, 0xA
_FINAL = _MASKED = 0x80
# These values of a frame's short length say how many bytes hold the real one.
_LENGTH_BYTES = {126: 2, 127: 8}


class Connection(Protocol):
    transport: asyncio.Transport
    is_paused: bool

    def on_body(self, chunk: bytes) -> None: ...
    def on_close_frame(self) -> None: ...
    def close(self, error: OSError) -> None: ...


class Frames:
    """Takes the place of a connection's HTTP parser, and gives it each message as a line."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unread = bytearray()
        self._is_heard = True
        self._ping_later()

    def feed_data(self, data: bytes) -> None:
        self._is_heard = True
        unread: bytes | bytearray = data
        # Most frames arrive whole, and need not be copied into the buffer.
        if self._unread:
            self._unread += data
            unread = self._unread
        taken = 0
        while len(unread) >= taken + 2:
            flags, length = unread[taken], unread[taken + 1]
            if length & _MASKED:
                raise ConnectionError("the reply is no WebSocket: a frame is masked")
            start = taken + 2 + _LENGTH_BYTES.get(length, 0)
            end = start + (int.from_bytes(unread[taken + 2 : start]) if length > 125 else length)
            if len(unread) < end:
                break
            payload, taken = bytes(unread[start:end]), end
            if (kind := flags & 0xF) < _CLOSE:
                lacks_end = flags & _FINAL and not payload.endswith(b"\n")
                self._connection.on_body(payload + b"\n" if lacks_end else payload)
            elif kind == _PING:
                self._send(_PONG, payload[:125])
            elif kind == _CLOSE:
                self._connection.on_close_frame()
        if self._unread:
            del self._unread[:taken]
        else:
            self._unread += data[taken:]

    def close(self) -> None:
        self._timer.cancel()

    def _ping_later(self) -> None:
        self._due = time.monotonic() + PING_SECONDS
        self._timer = asyncio.get_running_loop().call_later(PING_SECONDS, self._ping)

    def _ping(self) -> None:
        # The answer may be waiting unread, if the loop was blocked or the reader is behind.
        was_listening = time.monotonic() < self._due + 1 and not self._connection.is_paused
        if was_listening and not self._is_heard:
            self._connection.close(TimeoutError())
        else:
            self._is_heard = False
            self._send(_PING, b"")
            self._ping_later()

    def _send(self, kind: int, payload: bytes) -> None:
        if not (transport := self._connection.transport).is_closing():
            mask = os.urandom(4)
            masked = bytes(a ^ b for a, b in zip(payload, cycle(mask)))
            transport.write(bytes([_FINAL | kind, _MASKED | len(payload)]) + mask + masked)
