"""Whose turn it is: the state that the aggregator shares with its request threads.

Round 0 exists only where the aggregator has no weights. It takes the first trainer's weights, so
that all trainers begin from the same model.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from trimtab.edge.worker.federated.weights import Stored

# While a round waits, the sites' states are told this often if they have changed.
_TELL_SECONDS = 5


class Site(NamedTuple):
    state: str
    why: str = ""


class Federation:
    def __init__(self, trainers: Collection[str], quorum: int, deadline: float) -> None:
        self._trainers, self._quorum, self._deadline = trainers, quorum, deadline
        self._changed = threading.Condition()
        self._is_open = self._is_over = False
        self._began: float | None = None
        self._updates: dict[str, Stored] = {}
        self._left: set[str] = set()
        # The trainers that have had a turn in this round, and those that have ever had one.
        self._working, self._seen = set[str](), set[str]()
        # No round waits for these, until they ask for a turn in a later round.
        self._gone: dict[str, Site] = {}
        self._written_off: set[str] = set()
        self._crashes = Counter[str]()
        self.round = 0
        self.model: Stored | None = None
        """The weights that `round` starts from."""

    def open(self, round: int, model: Stored | None, *, is_over: bool = False) -> None:
        with self._changed:
            self.round, self.model, self._is_open, self._is_over = round, model, True, is_over
            self._began, self._updates, self._working, self._written_off = None, {}, set(), set()
            self._changed.notify_all()

    def sites(self) -> dict[str, Site]:
        with self._changed:
            return {each: self._site(each) for each in self._trainers}

    def turn(self, trainer: str, patience: float) -> tuple[str, int]:
        """What a trainer is to do, and in which round: `train`, `finish`, or for now `wait`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._wants(trainer), patience):
                return "wait", self.round
            # The deadline counts from the first turn, or a slow image pull would use up a round.
            self._began = self._began or time.monotonic()
            self._working.add(trainer)
            self._seen.add(trainer)
            self._changed.notify_all()
            return "finish" if self._is_over else "train", self.round

    def submit(self, trainer: str, round: int, update: Stored) -> bool:
        """Return whether the update was taken. A late or repeated update is not taken."""
        with self._changed:
            if is_taken := round == self.round and self._wants(trainer) and not self._is_over:
                self._updates[trainer] = update
                self._seen.add(trainer)
                self._gone.pop(trainer, None)
                del self._crashes[trainer]
                self._began = self._began or time.monotonic()
                self._changed.notify_all()
            return is_taken

    def refuse(self, trainer: str, round: int, why: str) -> None:
        self._write_off(trainer, round, Site("Refused", f"its update of round {round}: {why}"))

    def crash(self, trainer: str, round: int, why: str) -> None:
        """The round waits through one crash, which the trainer's restart may mend."""
        with self._changed:
            self._crashes[trainer] += 1
            if self._crashes[trainer] > 1:
                self._write_off(trainer, round, Site("Failed", f"in round {round}: {why}"))

    def collect(self, tell: Callable[[list[str]], None]) -> dict[str, Stored]:
        """Wait for each trainer that is not gone until the deadline, and for a quorum without end.

        `tell` is called when the wait has news. If the round is overdue, it gets the missing.
        """
        with self._changed:
            opened, told = time.monotonic(), None
            enough = min(self._quorum, len(self._trainers)) if self.round else 1
            next_news = opened + min(_TELL_SECONDS, self._deadline)
            while True:
                now, missing = time.monotonic(), self._missing()
                end = (self._began or opened) + self._deadline
                is_overdue = now >= end or not any(map(self._is_awaited, missing))
                if len(self._updates) >= enough and (is_overdue or not self.round):
                    break
                if now >= next_news:
                    if told != (told := (self.sites(), is_overdue)):
                        tell(missing if is_overdue else [])
                    next_news = now + _TELL_SECONDS
                self._changed.wait((min(next_news, end) if now < end else next_news) - now)
            for each in [each for each in missing if self.round and self._is_awaited(each)]:
                since = f"it missed the deadline of round {self.round}"
                self._gone[each] = Site("Absent", since if each in self._seen else "it never came")
            self._is_open = False
            return dict(sorted(self._updates.items()))

    def leave(self, trainer: str) -> None:
        with self._changed:
            if self._is_over:
                self._left.add(trainer)
                self._changed.notify_all()

    def wait_until_all_left(self, patience: float) -> None:
        with self._changed:
            awaited = {each for each in self._trainers if self._is_awaited(each)}
            self._changed.wait_for(lambda: self._left >= awaited, patience)

    def _write_off(self, trainer: str, round: int, site: Site) -> None:
        with self._changed:
            if trainer not in self._updates:
                self._gone[trainer] = site
                self._written_off |= {trainer} if round == self.round else set()
                self._changed.notify_all()

    def _site(self, trainer: str) -> Site:
        if trainer in self._gone:
            return self._gone[trainer]
        if trainer in self._updates or (self._is_over and trainer in self._seen):
            return Site("Delivered")
        return Site("Training" if trainer in self._seen else "Expected")

    def _is_awaited(self, trainer: str) -> bool:
        is_back = trainer in self._working and trainer not in self._written_off
        return is_back or trainer not in self._gone

    def _missing(self) -> list[str]:
        return [each for each in self._trainers if each not in self._updates]

    def _wants(self, trainer: str) -> bool:
        return self._is_open and trainer not in self._updates
