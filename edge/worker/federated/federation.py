"""Whose turn it is: the state that the aggregator shares with its request threads.

Round 0 exists only where the aggregator has no weights. It takes the first trainer's weights, so
that all trainers begin from the same model.
"""

import threading
import time
from collections.abc import Callable, Collection

from trimtab.edge.worker.federated.weights import Stored


class Federation:
    def __init__(self, trainers: Collection[str], quorum: int, deadline: float) -> None:
        self._trainers, self._quorum, self._deadline = trainers, quorum, deadline
        self._changed = threading.Condition()
        self._is_open = self._is_over = False
        self._began: float | None = None
        self._updates: dict[str, Stored] = {}
        self._left: set[str] = set()
        self.round = 0
        self.model: Stored | None = None
        """The weights that `round` starts from."""

    def open(self, round: int, model: Stored | None, *, is_over: bool = False) -> None:
        with self._changed:
            self.round, self.model, self._is_open, self._is_over = round, model, True, is_over
            self._began, self._updates = None, {}
            self._changed.notify_all()

    def turn(self, trainer: str, patience: float) -> tuple[str, int]:
        """What a trainer is to do, and in which round: `train`, `finish`, or for now `wait`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._wants(trainer), patience):
                return "wait", self.round
            # The deadline counts from the first turn, or a slow image pull would use up a round.
            self._began = self._began or time.monotonic()
            self._changed.notify_all()
            return "finish" if self._is_over else "train", self.round

    def submit(self, trainer: str, round: int, update: Stored) -> bool:
        """Return whether the update was taken. A late or repeated update is not taken."""
        with self._changed:
            if is_taken := round == self.round and self._wants(trainer) and not self._is_over:
                self._updates[trainer] = update
                self._began = self._began or time.monotonic()
                self._changed.notify_all()
            return is_taken

    def collect(self, on_overdue: Callable[[list[str]], None]) -> dict[str, Stored]:
        """Wait for all updates, or after the deadline for a quorum.

        If there is no quorum at the deadline, `on_overdue` is called with the missing trainers.
        """
        with self._changed:
            everyone = len(self._trainers) if self.round else 1
            self._changed.wait_for(lambda: self._began)
            left = (self._began or 0) + self._deadline - time.monotonic()
            self._changed.wait_for(lambda: len(self._updates) >= everyone, left)
            if len(self._updates) < (enough := min(self._quorum, everyone)):
                on_overdue([each for each in self._trainers if each not in self._updates])
                self._changed.wait_for(lambda: len(self._updates) >= enough)
            self._is_open = False
            return dict(sorted(self._updates.items()))

    def leave(self, trainer: str) -> None:
        with self._changed:
            if self._is_over:
                self._left.add(trainer)
                self._changed.notify_all()

    def wait_until_all_left(self, patience: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._left) == len(self._trainers), patience)

    def _wants(self, trainer: str) -> bool:
        return self._is_open and trainer not in self._updates
