"""Remembers how far a container's log was read, so that a new stream goes on from there."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime


class Cursor:
    """A stream can only be asked for from a whole second on, so it repeats some lines.

    Times alone do not tell which, since lines may share a time, and those of standard output and
    standard error are not quite in order. So the last line that was read is looked for.
    """

    def __init__(self) -> None:
        self.since: datetime | None = None
        self.count = 0
        self._newest = datetime.min.replace(tzinfo=UTC)
        self._last: str | None = None
        self._at_that_time = Counter[int]()

    def sieve(self) -> Callable[[str], str | None]:
        """A function for one stream. It returns a line's text, or `None` if that was read."""
        last, newest = self._last, self._newest
        repeats = self._at_that_time[hash(last)]

        def sift(line: str) -> str | None:
            nonlocal repeats
            time, text = _parted(line)
            # A newer line shows that the last one is in another run's log, or was rotated away.
            if repeats and (time is None or time <= newest):
                repeats -= line == last
                return None
            repeats = 0
            self._pass(line, time)
            return text

        return sift

    def _pass(self, line: str, time: datetime | None) -> None:
        if time and time != self.since:
            self.since, self._newest = time, max(time, self._newest)
            self._at_that_time.clear()
        self._last = line
        self._at_that_time[hash(line)] += 1
        self.count += 1


def _parted(line: str) -> tuple[datetime | None, str]:
    """The rest of a long line has no time, and nor has a kubelet's own complaint."""
    stamp, _, text = line.partition(" ")
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return None, line
    return (time, text) if time.tzinfo else (None, line)
