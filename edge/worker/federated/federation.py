"""Whose turn it is: the state that the aggregator shares with its request threads.

A round has steps, such as evaluating the weights that it starts from and then training them. In a
step, some of the trainers get an order each.

Round 0 exists only where the aggregator has no weights. It takes the first trainer's weights, so
that all trainers begin from the same model.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trimtab.edge.worker.environment import WorkerError
from trimtab.edge.worker.federated.weights import Stored

# While a round waits, the sites' states are told this often if they have changed.
_TELL_SECONDS = 5
# The tasks that a trainer of the first version of the exchange knows.
_FIRST_TASKS = ("train", "finish")


class Site(NamedTuple):
    state: str
    why: str = ""


class Order(NamedTuple):
    task: str
    details: Mapping[str, Any] = {}
    """More for the trainer's turn, such as the config."""
    arrays: int = 0
    """Which of the round's files of arrays to work on. The shared model is number 0."""


@dataclass(eq=False)
class Step:
    round: int
    number: int
    orders: dict[str, Order]
    deadline: float
    needed: int = 0
    """How many replies it waits for without end. Only training needs any."""
    reserves: Sequence[str] = ()
    """Trainers that may stand in for those that do not reply."""
    check: Callable[[Stored], None] = lambda _: None
    """Raises `ValueError` for an unsound reply."""
    largest: int = 0
    """The most bytes that a reply may have."""
    replies: dict[str, Stored] = field(default_factory=dict)
    declined: dict[str, str] = field(default_factory=dict)
    """Why trainers gave no reply. The text is empty for one that has no function for the task."""

    @property
    def is_unknown_task(self) -> bool:
        """Whether the lack of replies comes from trainers that have no function for the task."""
        return not self.replies and "" in self.declined.values()


class Federation:
    def __init__(self, trainers: Collection[str]) -> None:
        self._trainers, self._changed = trainers, threading.Condition()
        self._is_open = self._is_over = False
        self._began: float | None = None
        self._left: set[str] = set()
        # The trainers that have had a turn in this step, and those that have ever asked for one.
        self._working, self._seen = set[str](), set[str]()
        # The trainers that have asked for a turn since they were last gone.
        self._present: set[str] = set()
        # No step waits for these, until they ask for a turn in a later step.
        self._gone: dict[str, Site] = {}
        self._written_off: set[str] = set()
        self._crashes = Counter[str]()
        # Why a trainer's last task other than training came to nothing.
        self._complaints: dict[str, str] = {}
        self.step = Step(0, 0, {}, 0)

    def open(self, step: Step, *, is_over: bool = False) -> None:
        with self._changed:
            self.step, self._is_open, self._is_over = step, True, is_over
            self._began, self._working, self._written_off = None, set(), set()
            self._changed.notify_all()

    def sites(self) -> dict[str, Site]:
        with self._changed:
            return {each: self._site(each) for each in self._trainers}

    def turn(self, trainer: str, patience: float, *, is_old: bool = False) -> Step | None:
        """The step in which a trainer has an order, if one comes in time."""

        def has_order() -> bool:
            if is_old and self.wants(trainer):
                task, _, arrays = self.step.orders[trainer]
                if arrays or task not in _FIRST_TASKS:
                    why = "its worker library is too old for this strategy"
                    self.decline(trainer, self.step, why if self.step.needed else "")
            return self.wants(trainer)

        with self._changed:
            self._seen.add(trainer)
            self._present.add(trainer)
            if trainer not in self.step.orders:
                self._note_return(trainer)
            self._changed.notify_all()
            if not self._changed.wait_for(has_order, patience):
                return None
            # The deadline counts from the first turn, or a slow image pull would use up a round.
            self._began = self._began or time.monotonic()
            self._working.add(trainer)
            self._changed.notify_all()
            return self.step

    def wants(self, trainer: str) -> bool:
        step = self.step
        has_answered = trainer in step.replies or trainer in step.declined
        return self._is_open and trainer in step.orders and not has_answered

    def submit(self, trainer: str, step: Step, reply: Stored) -> bool:
        """Return whether the reply was taken. A late or repeated reply is not taken."""
        with self._changed:
            if is_taken := step is self.step and self.wants(trainer) and not self._is_over:
                step.replies[trainer] = reply
                self._seen.add(trainer)
                if step.needed:
                    self._gone.pop(trainer, None)
                    del self._crashes[trainer]
                else:
                    self._complaints.pop(trainer, None)
                    self._note_return(trainer)
                self._began = self._began or time.monotonic()
                self._changed.notify_all()
            return is_taken

    def decline(self, trainer: str, step: Step, why: str) -> None:
        """The trainer goes on, but has no reply in this step. Only in training is it then gone."""
        with self._changed:
            if step is not self.step or not self.wants(trainer) or self._is_over:
                return
            step.declined[trainer] = why
            self._note_return(trainer)
            if not step.needed and why:
                self._complaints[trainer] = f"it could not {step.orders[trainer].task}: {why}"
            elif step.needed and step.round:
                self._write_off(
                    trainer, step.round, Site("Failed", f"in round {step.round}: {why}")
                )
            self._changed.notify_all()

    def refuse(self, trainer: str, round: int, why: str) -> None:
        self._write_off(trainer, round, Site("Refused", f"its update of round {round}: {why}"))

    def crash(self, trainer: str, round: int, why: str) -> None:
        """The round waits through one crash, which the trainer's restart may mend."""
        with self._changed:
            self._crashes[trainer] += 1
            if self._crashes[trainer] > 1:
                self._write_off(trainer, round, Site("Failed", f"in round {round}: {why}"))

    def collect(self, tell: Callable[[list[str]], None]) -> None:
        """Wait for each trainer that is not gone until the deadline, and for a quorum without end.

        `tell` is called when the wait has news. If the step lacks its quorum and is overdue, `tell`
        gets the missing trainers.
        """
        with self._changed:
            step, opened, told = self.step, time.monotonic(), None
            next_news = opened + min(_TELL_SECONDS, step.deadline)
            while True:
                now, missing = time.monotonic(), list(filter(self.wants, step.orders))
                end = (self._began or opened) + step.deadline
                is_overdue = now >= end or not any(map(self._is_awaited, missing))
                lacking = step.needed - len(step.replies)
                if lacking <= 0 and (is_overdue or not step.round):
                    break
                self._check_hope()
                if is_overdue and (stand_ins := self._stand_ins()[:lacking]):
                    self._note_absent(missing)
                    step.orders |= dict.fromkeys(stand_ins, next(iter(step.orders.values())))
                    self._began = now
                    self._changed.notify_all()
                    continue
                if now >= next_news:
                    if told != (told := (self.sites(), is_overdue)):
                        tell((missing or list(step.declined)) if is_overdue else [])
                    next_news = now + _TELL_SECONDS
                self._changed.wait((min(next_news, end) if now < end else next_news) - now)
            if step.round:
                self._note_absent(missing)
            self._is_open = False

    def leave(self, trainer: str) -> None:
        with self._changed:
            if self._is_over:
                self._left.add(trainer)
                self._changed.notify_all()

    def wait_until_all_left(self, patience: float) -> None:
        with self._changed:
            awaited = {e for e in self._trainers if self._is_awaited(e) or e in self._present}
            self._changed.wait_for(lambda: self._left >= awaited, patience)

    def _check_hope(self) -> None:
        """A trainer that has declined is not asked again, so waiting could not help."""
        step = self.step
        if len({*step.orders, *step.reserves}) - len(step.declined) < step.needed:
            trainer, why = min(step.declined.items())
            raise WorkerError(f"round {step.round} can have no quorum; {trainer} says: {why}")

    def _stand_ins(self) -> list[str]:
        return [e for e in self.step.reserves if e in self._present and e not in self.step.orders]

    def _note_absent(self, missing: Sequence[str]) -> None:
        for each in filter(self._is_awaited, missing):
            what = (
                "round" if self.step.needed else f"its {self.step.orders[each].task} before round"
            )
            since = f"it missed the deadline of {what} {self.step.round}"
            why = since if each in self._seen else "it never came"
            self._write_off(each, self.step.round, Site("Absent", why))

    def _note_return(self, trainer: str) -> None:
        if trainer in self._gone and self._gone[trainer].state == "Absent":
            del self._gone[trainer]

    def _write_off(self, trainer: str, round: int, site: Site) -> None:
        with self._changed:
            if trainer not in self.step.replies:
                self._gone[trainer] = site
                self._present.discard(trainer)
                self._written_off |= {trainer} if round == self.step.round else set()
                self._changed.notify_all()

    def _site(self, trainer: str) -> Site:
        if trainer in self._gone:
            return self._gone[trainer]
        if trainer not in self._seen:
            return Site("Expected")
        if trainer in self.step.replies or self._is_over:
            state = "Delivered"
        elif not self.wants(trainer):
            state = "Waiting"
        else:
            state = "Training" if self.step.needed else "Evaluating"
        return Site(state, self._complaints.get(trainer, ""))

    def _is_awaited(self, trainer: str) -> bool:
        is_back = trainer in self._working and trainer not in self._written_off
        return is_back or trainer not in self._gone
