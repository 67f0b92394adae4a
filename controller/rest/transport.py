"""The seam between the client and a server. `FakeCluster` puts its server behind it."""

import codecs
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

JSON = "application/json"
PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
APPLY = "application/apply-patch+yaml"


@dataclass(slots=True)
class Request:
    method: str
    path: str
    # Already encoded, and without the question mark.
    query: str = ""
    body: bytes = field(default=b"", repr=False)
    content_type: str = JSON
    accept: str = JSON
    # A stream fails when nothing arrives for `timeout` seconds. Any other request fails when it
    # has not finished `timeout` seconds after it was sent.
    stream: bool = False
    timeout: float | None = 65
    # Called just before the request is sent. An error that it raises stops the request.
    fence: Callable[[], None] | None = None
    traceparent: str = ""
    # Asks for a WebSocket that speaks one of these.
    protocols: Sequence[str] = ()
    # The server can send this stream's lines as a WebSocket too, on which it answers pings.
    may_upgrade: bool = False


class Readable(Protocol):
    async def read(self) -> bytes:
        """The bytes that have arrived, or none at the stream's end. Raises `ConnectionFailed`."""


class Stream(Readable, Protocol):
    # Whether pings show within seconds that the path to the server has died.
    is_pinged: bool

    def close(self) -> None: ...


class Socket(Protocol):
    async def receive(self) -> bytes | None:
        """The next message, or `None` at the end. Raises `ConnectionFailed`, as `send` does."""

    async def send(self, message: bytes) -> None: ...

    async def close(self) -> None: ...


@dataclass(slots=True)
class Reply:
    code: int
    body: bytes = field(default=b"", repr=False)
    # Set in place of `body` when a stream was asked for and granted. The caller closes it.
    stream: Stream | None = None
    retry_after: str = ""
    warnings: Sequence[str] = ()
    # Set when a WebSocket was asked for and granted. The caller closes it.
    socket: Socket | None = None


class Transport(Protocol):
    host: str

    async def send(self, request: Request) -> Reply:
        """Raises `ConnectionFailed`."""

    async def close(self) -> None: ...


async def lines(stream: Readable) -> AsyncIterator[list[bytes]]:
    """Yield the lines that each chunk completes, however long. An unfinished last line is lost."""
    unfinished: list[bytes] = []
    while chunk := await stream.read():
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = b"".join([*unfinished, whole[0]])
            unfinished.clear()
            yield whole
        unfinished.append(rest)


async def text_lines(stream: Readable, longest: int) -> AsyncIterator[str]:
    """Yield each line without its newline, even an unfinished one. Split lines over `longest`."""
    decoder, text = codecs.getincrementaldecoder("utf-8")("replace"), ""
    while chunk := await stream.read():
        text, start = text + decoder.decode(chunk), 0
        while True:
            if (end := text.find("\n", start, start + longest + 1)) >= 0:
                yield text[start:end]
                start = end + 1
            elif len(text) > start + longest:
                yield text[start : (start := start + longest)]
            else:
                break
        text = text[start:]
    if text := text + decoder.decode(b"", final=True):
        yield text
