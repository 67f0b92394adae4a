"""The queue between events and workers."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from typing import Generic, Self, TypeVar

import msgspec

from trimtab.controller.clock import Clock, Timer
from trimtab.controller.errors import QueueShutDown
from trimtab.controller.ratelimit import RateLimiter, default_limiter

K = TypeVar("K", bound=Hashable)

# Once in this many turns the key that has waited longest goes first, whatever its priority.
FAIR_TURN = 10


class _Waiting(msgspec.Struct):
    priority: int
    due: float
    timer: Timer | None = None


class _Held(msgspec.Struct, frozen=True):
    priority: int
    since: float


class QueueObserver:
    """What a queue tells its metrics."""

    def added(self) -> None: ...
    def retried(self) -> None: ...
    def taken(self, waited: float) -> None: ...
    def finished(self, worked: float) -> None: ...


class WorkQueue(Generic[K]):
    """Hands each key to one worker at a time: `async for key in queue`, then `queue.done(key)`.

    A key waits at most once, with the highest priority and the earliest time that it was given.
    One that is added while a worker holds it runs once more, after `done`. Higher priorities go
    first, but cannot starve lower ones.
    """

    def __init__(self, *, rate_limiter: RateLimiter | None = None) -> None:
        self._limiter = rate_limiter or default_limiter()
        self._clock = Clock()
        self._observer = QueueObserver()
        self._waiting: dict[K, _Waiting] = {}
        # By priority, the keys that a worker may take, each with its place in the order of arrival.
        self._ready: dict[int, OrderedDict[K, int]] = {}
        self._held: dict[K, _Held] = {}
        self._failures: dict[K, int] = {}
        self._arrivals = itertools.count()
        self._turns = itertools.count(1)
        self._changed = asyncio.Event()
        self._is_shut_down = False

    def __len__(self) -> int:
        """How many keys are ready to be taken."""
        return sum(map(len, self._ready.values()))

    def add(self, key: K, *, after: float = 0, priority: int | None = None) -> None:
        """With no `priority`, a held key keeps the one that it has, and any other gets 0."""
        if self._is_shut_down:
            return
        if priority is None:
            priority = self._held[key].priority if key in self._held else 0
        due = self._clock.monotonic() + max(after, 0)
        waiting = self._waiting.get(key)
        if waiting is None:
            waiting = self._waiting[key] = _Waiting(priority, due)
        elif waiting.timer is None:
            if priority > waiting.priority:
                self._leave_line(key, waiting.priority)
                waiting.priority = priority
                self._join_line(key)
            return
        else:
            waiting.priority = max(waiting.priority, priority)
            if after > 0 and due >= waiting.due:
                return
            waiting.timer.cancel()
            waiting.due = due
        if after > 0:
            waiting.timer = self._clock.call_later(after, partial(self._become_due, key))
        else:
            self._become_due(key)

    def retry(self, key: K) -> float:
        """Count a failure, and add the key after the rate limiter's delay, which is returned."""
        failures = self.failures(key)
        self._failures[key] = failures + 1
        delay = self._limiter.delay(key, failures, self._clock.monotonic())
        self._observer.retried()
        self.add(key, after=delay)
        return delay

    def failures(self, key: K) -> int:
        return self._failures.get(key, 0)

    def forget(self, key: K) -> None:
        """Clear the key's count of failures. It does not leave the queue."""
        self._failures.pop(key, None)

    async def get(self) -> K:
        """Take a key. Cancelling the wait loses none. Raises `QueueShutDown`."""
        if self._ready:
            # Or a worker whose runs never wait would hold the loop for as long as there are keys.
            await asyncio.sleep(0)
        while not (self._ready or self._is_shut_down):
            self._changed.clear()
            await self._changed.wait()
        if self._is_shut_down:
            raise QueueShutDown("the queue is shut down")
        priority = max(self._ready)
        if next(self._turns) % FAIR_TURN == 0:
            priority = min(self._ready, key=lambda level: next(iter(self._ready[level].values())))
        key, now = next(iter(self._ready[priority])), self._clock.monotonic()
        self._leave_line(key, priority)
        self._held[key] = _Held(priority, now)
        self._observer.taken(max(0.0, now - self._waiting.pop(key).due))
        return key

    def done(self, key: K) -> None:
        """Give back a key from `get`. Call it in a `finally`."""
        if key not in self._held:
            raise ValueError(f"no worker holds {key}")
        self._observer.finished(self._clock.monotonic() - self._held.pop(key).since)
        if key in self._waiting and self._waiting[key].timer is None:
            self._join_line(key)

    def shut_down(self) -> None:
        """Drop what waits, ignore further keys, and end each `get` and `async for`."""
        self._is_shut_down = True
        for waiting in self._waiting.values():
            if waiting.timer:
                waiting.timer.cancel()
        self._waiting.clear()
        self._ready.clear()
        self._changed.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> K:
        try:
            return await self.get()
        except QueueShutDown:
            raise StopAsyncIteration from None

    def _become_due(self, key: K) -> None:
        self._waiting[key].timer = None
        self._observer.added()
        self._join_line(key)

    def _join_line(self, key: K) -> None:
        if key not in self._held:
            priority = self._waiting[key].priority
            if priority not in self._ready:
                self._ready[priority] = OrderedDict()
            self._ready[priority][key] = next(self._arrivals)
            self._changed.set()

    def _leave_line(self, key: K, priority: int) -> None:
        if key not in self._held:
            del self._ready[priority][key]
            if not self._ready[priority]:
                del self._ready[priority]
