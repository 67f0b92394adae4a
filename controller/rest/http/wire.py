"""One HTTP/1.1 connection, which carries one exchange at a time."""

import asyncio
import math
import time
import zlib
from typing import cast

import httptools

from trimtab.controller.rest.http.frames import Frames

# Reading pauses at this many unread bytes, so a stream that nobody reads cannot fill the memory.
_MOST_UNREAD = 1 << 20
_MOST_HEAD = 1 << 20
SWITCHED = 101
_READ_HEADERS = frozenset(
    {b"content-encoding", b"content-length", b"retry-after", b"transfer-encoding", b"warning"}
)


class Wire(asyncio.Protocol):
    """Call `begin`, then `head`, then `read` or `read_all`. Each failure is an `OSError`."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        # Set once the connection has become a WebSocket.
        self.frames: Frames | None = None
        self._may_upgrade = False
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = self._timer_due = math.inf
        self._timer: asyncio.TimerHandle | None = None
        self.is_paused = False
        self._reset(wants_body=True)
        self._is_complete = self._keeps_alive = True

    def _reset(self, *, wants_body: bool) -> None:
        self.code = self.received = 0
        self.headers: dict[bytes, list[str]] = {}
        self._chunks: list[bytes] = []
        self._unread = 0
        self._inflater: zlib._Decompress | None = None
        self._is_complete = self._keeps_alive = False
        self._wants_body = wants_body

    @property
    def is_reusable(self) -> bool:
        return self._keeps_alive and not (self._error or self.is_paused)

    def begin(self, message: bytes, *, wants_body: bool = True, may_upgrade: bool = False) -> None:
        """The replies to HEAD and CONNECT have no body, whatever their headers say."""
        if self._error:
            raise self._error
        self._reset(wants_body=wants_body)
        self._may_upgrade = may_upgrade
        self.transport.write(message)

    async def head(self) -> None:
        while not self.code:
            await self._news()

    async def read(self) -> bytes:
        """What has arrived of the body, or nothing at its end."""
        while not (body := self._take()) and not self._is_complete:
            await self._news()
        return body

    async def read_all(self) -> bytes:
        parts = [self._take()]
        while not self._is_complete:
            await self._news()
            parts.append(self._take())
        return b"".join(parts)

    def close_after(self, seconds: float | None) -> None:
        """Replace the deadline. A later one needs no new timer, as the old timer checks again."""
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        if self._deadline < self._timer_due:
            self._set_timer()

    def close(self, error: OSError | None = None) -> None:
        if self._error is None:
            self._error = error or ConnectionError("the connection was closed")
            self._deadline = math.inf
            self._set_timer()
            if self.frames:
                self.frames.close()
            self.transport.abort()
            self._wake()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, self._deadline
        if self._deadline < math.inf and self._error is None:
            self._timer = self._loop.call_later(self._deadline - time.monotonic(), self._on_timer)

    def _on_timer(self) -> None:
        if time.monotonic() >= self._deadline:
            self.close(TimeoutError())
        else:
            self._set_timer()

    def _news(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _take(self) -> bytes:
        body, self._chunks, self._unread = b"".join(self._chunks), [], 0
        if self.is_paused and self._error is None:
            self.is_paused = False
            self.transport.resume_reading()
        try:
            return self._inflater.decompress(body) if self._inflater else body
        except zlib.error:
            raise ConnectionError("the reply's gzip is damaged") from None

    # The event loop calls the following methods.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._unread += len(data)
        try:
            (self.frames or self._parser).feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if self._may_upgrade and isinstance(error, httptools.HttpParserUpgrade):
                self.code, self.frames = SWITCHED, Frames(self)
                self._is_complete = self._keeps_alive = False
                self.data_received(data[error.args[0] :])
            else:
                self.close(ConnectionError(f"the reply is not HTTP: {error}"))
        except ConnectionError as error:
            self.close(error)
        if not self.code and self.received > _MOST_HEAD:
            self.close(ConnectionError("the reply's headers do not end"))
        elif self._unread > _MOST_UNREAD and not (self.is_paused or self._error):
            self.is_paused = True
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        has_length = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        if self.code and not (has_length or self.frames or error or self._error):
            self._is_complete = True
        closed = ConnectionError("the server closed the connection")
        self.close(error if isinstance(error, OSError) else closed)
        # Break the cycles with the parsers, so that the TLS buffers are freed at once.
        self._parser, self.frames = httptools.HttpResponseParser(None), None

    # The parsers call the following methods.

    def on_message_begin(self) -> None:
        if self._is_complete:
            # An unasked reply, such as a 408 while idle, must not pass for the next request's.
            raise ConnectionError("nothing was asked")

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _READ_HEADERS:
            self.headers.setdefault(name, []).append(value.decode(errors="replace").strip())

    def on_headers_complete(self) -> None:
        if (code := self._parser.get_status_code()) < 200:
            self.headers.clear()
            return
        self.code, self._is_complete = code, not self._wants_body
        if self.headers.get(b"content-encoding") == ["gzip"]:
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self.code:
            self._is_complete, self._keeps_alive = True, self._parser.should_keep_alive()

    def on_close_frame(self) -> None:
        self._is_complete = True
