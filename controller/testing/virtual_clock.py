"""A clock that moves only when it is told to."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from trimtab.controller.clock import Clock, Timer


@dataclass(order=True)
class _Timer:
    due: float
    number: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    """`start` is the first `now()`, by default the real time in whole seconds."""

    def __init__(self, start: datetime | None = None) -> None:
        self._start = start or datetime.now(UTC).replace(microsecond=0)
        self._elapsed = 0.0
        self._timers: list[_Timer] = []
        self._numbers = itertools.count()

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self._elapsed)

    def monotonic(self) -> float:
        return self._elapsed

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        timer = _Timer(self._elapsed + max(seconds, 0), next(self._numbers), callback)
        heapq.heappush(self._timers, timer)
        return timer

    def next_due(self) -> float | None:
        """The `monotonic()` at which the next timer fires, if there is one."""
        while self._timers and self._timers[0].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0].due if self._timers else None

    def advance(self, seconds: float) -> None:
        """Fire the timers that fall due, in order, each at its own time.

        Tasks that they wake run only afterwards, when the caller yields to the event loop.
        """
        if not seconds >= 0:
            raise ValueError(f"time cannot advance by {seconds} seconds")
        self.advance_to(self._elapsed + seconds)

    def advance_to(self, moment: float) -> None:
        """Advance to exactly this `monotonic()`, which a sum of floats could narrowly miss."""
        while (due := self.next_due()) is not None and due <= moment:
            self._elapsed = due
            if callback := heapq.heappop(self._timers).callback:
                callback()
        self._elapsed = max(self._elapsed, moment)
