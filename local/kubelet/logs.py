"""The output of one run of a container, kept in a file."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

# A longer line is stored in parts, so that output with no newline does not pile up in memory.
_PART_BYTES = 16384
_WHOLE, _PART = b"F", b"P"


class Log:
    """Each line of the file is a time, a letter that says whether a newline follows, and text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("ab")
        self._unfinished = b""
        self._grown = asyncio.Event()

    @classmethod
    def ended(cls, path: Path) -> Self:
        """The log of a run before the cluster was resumed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        log = cls(path)
        log.close()
        return log

    def write(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        self._append(_WHOLE, lines)
        if len(self._unfinished) >= _PART_BYTES:
            self._append_unfinished()

    def close(self) -> None:
        self._append_unfinished()
        self._file.close()

    async def read(
        self,
        *,
        follow: bool = False,
        tail: int | None = None,
        since: datetime | None = None,
        timestamps: bool = False,
    ) -> AsyncIterator[bytes]:
        earliest = _stamp(since) if since else b""
        starts_line = True
        async for batch in self._batches(follow, tail):
            output = bytearray()
            # A cluster that was killed may have left half an entry at the end.
            for entry in (each for each in batch if each.endswith(b"\n")):
                stamp, kind, text = entry.split(b" ", 2)
                if stamp >= earliest:
                    output += stamp + b" " if timestamps and starts_line else b""
                    output += text if kind == _WHOLE else text[:-1]
                starts_line = kind == _WHOLE
            if output:
                yield bytes(output)

    async def _batches(self, follow: bool, tail: int | None) -> AsyncIterator[list[bytes]]:
        with self.path.open("rb") as file:
            if tail is not None:
                yield list(deque(file, maxlen=tail))
            while True:
                if batch := file.readlines(1 << 16):
                    yield batch
                elif follow and not self._file.closed:
                    await self._grown.wait()
                else:
                    return

    def _append_unfinished(self) -> None:
        self._append(_PART, [self._unfinished] if self._unfinished else [])
        self._unfinished = b""

    def _append(self, kind: bytes, texts: list[bytes]) -> None:
        stamp = _stamp(datetime.now(UTC))
        self._file.writelines(b"%s %s %s\n" % (stamp, kind, text) for text in texts)
        self._file.flush()
        self._grown.set()
        self._grown.clear()


def _stamp(time: datetime) -> bytes:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()
