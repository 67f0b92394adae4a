"""The seam between the client and a server. `FakeCluster` puts its server behind it."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

JSON = "application/json"


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    content_type: str = JSON
    accept: str = JSON
    # A stream may last. It fails when nothing arrives for `timeout`, and any other request when
    # it is not done by then.
    stream: bool = False
    timeout: float | None = 65
    # Called at the last moment before a body is sent; what it raises stops the request.
    fence: Callable[[], None] | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    chunks: AsyncIterator[bytes]
    retry_after: str = ""
    warnings: Sequence[str] = ()

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


class Transport(Protocol):
    host: str

    def open(self, request: Request) -> AbstractAsyncContextManager[Reply]:
        """Send `request`. Opening and reading raise `ConnectionFailed`."""

    async def close(self) -> None: ...


async def lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The whole lines that each chunk completes, of any length. An unfinished one is dropped."""
    unfinished: list[bytes] = []
    async for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = b"".join([*unfinished, whole[0]])
            unfinished.clear()
            yield whole
        unfinished.append(rest)
