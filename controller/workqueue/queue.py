"""The queue between events and workers."""

import asyncio
import itertools
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, Self, TypeVar

import msgspec

from trimtab.controller.clock import Clock, Timer
from trimtab.controller.errors import QueueShutDown
from trimtab.controller.workqueue.ratelimit import RateLimiter, default_limiter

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


class QueueObserver(msgspec.Struct, frozen=True):
    """What a queue calls to feed its metrics. Times are in seconds."""

    added: Callable[[], None] = lambda: None
    retried: Callable[[], None] = lambda: None
    taken: Callable[[float], None] = lambda waited: None
    finished: Callable[[float], None] = lambda worked: None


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
        # By priority and group, the keys that are due, each with its place in the order of arrival.
        # The group whose turn it is comes first.
        self._ready: dict[int, OrderedDict[Hashable, OrderedDict[K, int]]] = {}
        self._held: dict[K, _Held] = {}
        self._group_of: Callable[[K], Hashable] = lambda key: None
        self._held_by_group = Counter[Hashable]()
        self._most_per_group: int | None = None
        self._failures: dict[K, int] = {}
        self._arrivals = itertools.count()
        self._turns = itertools.count(1)
        # The callers of `get` that wait. A key wakes only one of them.
        self._getters = deque[asyncio.Future[None]]()
        self._is_shut_down = False

    def __len__(self) -> int:
        """How many keys are ready to be taken."""
        return sum(len(line) for groups in self._ready.values() for line in groups.values())

    def add(self, key: K, *, after: float = 0, priority: int | None = None) -> None:
        """With no `priority`, a key that a worker holds keeps its own, and any other key gets 0."""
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
            # Yield, so that a worker whose runs never wait cannot hold the loop while keys remain.
            await asyncio.sleep(0)
        while not ((heads := self._heads()) or self._is_shut_down):
            await self._wait()
        if self._is_shut_down:
            raise QueueShutDown("the queue is shut down")
        priority = max(heads)
        if next(self._turns) % FAIR_TURN == 0:
            priority = min(heads, key=lambda level: heads[level][1])
        key, now = heads[priority][0], self._clock.monotonic()
        self._ready[priority].move_to_end(group := self._group_of(key))
        self._leave_line(key, priority)
        self._held[key] = _Held(priority, now)
        self._held_by_group[group] += 1
        self._observer.taken(max(0.0, now - self._waiting.pop(key).due))
        return key

    def done(self, key: K) -> None:
        """Give back a key from `get`. Call it in a `finally`."""
        if key not in self._held:
            raise ValueError(f"no worker holds {key}")
        self._observer.finished(self._clock.monotonic() - self._held.pop(key).since)
        self._held_by_group[group := self._group_of(key)] -= 1
        if not self._held_by_group[group]:
            del self._held_by_group[group]
        if self._most_per_group and self._ready:
            self._wake_one()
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
        while self._getters:
            self._wake_one()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> K:
        try:
            return await self.get()
        except QueueShutDown:
            raise StopAsyncIteration from None

    async def _wait(self) -> None:
        self._getters.append(woken := asyncio.get_running_loop().create_future())
        try:
            await woken
        except asyncio.CancelledError:
            if woken in self._getters:
                self._getters.remove(woken)
            else:
                # This caller was chosen for a key, which another must take now.
                self._wake_one()
            raise

    def _wake_one(self) -> None:
        if self._getters and not (woken := self._getters.popleft()).done():
            woken.set_result(None)

    def _heads(self) -> dict[int, tuple[K, int]]:
        """For each priority, the next key that may be taken, and its place."""
        heads = {}
        for priority, groups in self._ready.items():
            for group, line in groups.items():
                if self._held_by_group[group] != self._most_per_group:
                    heads[priority] = next(iter(line.items()))
                    break
        return heads

    def _become_due(self, key: K) -> None:
        self._waiting[key].timer = None
        self._observer.added()
        self._join_line(key)

    def _join_line(self, key: K) -> None:
        if key not in self._held:
            groups = self._ready.setdefault(self._waiting[key].priority, OrderedDict())
            groups.setdefault(self._group_of(key), OrderedDict())[key] = next(self._arrivals)
            self._wake_one()

    def _leave_line(self, key: K, priority: int) -> None:
        if key not in self._held:
            groups, group = self._ready[priority], self._group_of(key)
            del groups[group][key]
            if not groups[group]:
                del groups[group]
            if not groups:
                del self._ready[priority]


class ControllerQueue(WorkQueue[K]):
    """A queue whose groups of keys take turns. Workers hold at most `most` keys of one group."""

    def __init__(
        self, clock: Clock, limiter: RateLimiter, group: Callable[[K], Hashable], most: int | None
    ) -> None:
        super().__init__(rate_limiter=limiter)
        self._clock, self._group_of, self._most_per_group = clock, group, most

    @property
    def is_shut_down(self) -> bool:
        return self._is_shut_down

    def observe(self, observer: QueueObserver) -> None:
        self._observer = observer

    def limit_by(self, limiter: RateLimiter) -> None:
        self._limiter = limiter

    def depth(self, priority: int) -> int:
        return sum(map(len, self._ready.get(priority, {}).values()))

    def ages(self) -> list[float]:
        """For how long each key has been held."""
        return [self._clock.monotonic() - held.since for held in self._held.values()]
