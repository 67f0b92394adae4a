"""The trainers, as a strategy sees them: it gives them orders, and gets their replies."""

import random
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from trimtab.edge.worker.environment import parameter
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.federation import Federation, Order, Step
from trimtab.edge.worker.federated.weights import Stored, Weights, is_number, store
from trimtab.jobtools.storage import place_at, urls

# In bytes: how much larger than expected a reply may be, and the limit where nothing is expected.
_MARGIN, _LARGEST_MODEL = 2**20, 2**35
_MOST_METRICS = 8


class Trained(NamedTuple):
    weights: Weights | None
    """`None` leaves the model as it was."""
    samples: Mapping[str, int]
    """By the trainers whose updates were used."""
    metrics: Mapping[str, Any]
    wants_evaluation: bool


class Strategy(Protocol):
    """Decides whom to ask for what in a round, and what to make of the replies."""

    name: str
    """What its state belongs to. It is empty for a strategy that has no state."""

    def train(self, round: int, model: Stored, config: Mapping[str, Any]) -> Trained: ...

    def evaluate(
        self, round: int, model: Stored, config: Mapping[str, Any]
    ) -> Mapping[str, Any] | None:
        """The sites' metrics for the model that `round` made, or `None` if no site evaluates."""

    def save(self, file: Path) -> None: ...

    def restore(self, file: Path) -> None: ...


class Sites:
    def __init__(
        self, names: Sequence[str], spool: Path, tell: Callable[[list[str]], None]
    ) -> None:
        self.names, self.federation = names, Federation(names)
        self.spool, self._tell, self._shelf = spool, tell, exchange.shelf()
        self._quorum = parameter("QUORUM", len(names))
        self._deadline = parameter("ROUND_DEADLINE", 600.0)
        # The numbers start anew in each round, so that a restarted aggregator repeats them.
        self._round = self._steps = self._files = 0
        self._replies: list[Stored] = []
        self.metrics: dict[str, dict[str, Any]] = {}
        """By site, the numbers in its latest replies."""

    def first_weights(self) -> Stored:
        orders = dict.fromkeys(self.names, Order("train"))
        step = self._run(orders, lambda first: first.check(None), None, needed=1)
        return next(iter(step.replies.values()))

    def begin(self, round: int, model: Stored) -> None:
        """Offer the weights that `round` starts from, and remove the files of the last round."""
        self._round, self._steps, self._files = round, 0, 0
        if self._shelf:
            (self._shelf / exchange.weights_key(round)).take(place_at(str(model.file)))
        earlier = urls.parent(exchange.weights_key(round - 1))
        shutil.rmtree(self.spool / earlier, ignore_errors=True)
        if self._shelf:
            (self._shelf / earlier).remove()
        while self._replies:
            self._replies.pop().file.unlink()

    def offer(self, arrays: Weights, notes: Mapping[str, Any]) -> int:
        """Offer arrays other than the shared model, and return their number for an order."""
        self._files += 1
        key = exchange.weights_key(self._round, self._files)
        store(arrays, draft := self.spool / "offer", notes)
        if self._shelf:
            (self._shelf / key).take(place_at(str(draft)))
        draft.replace(self.spool / key)
        return self._files

    def train(
        self, orders: Mapping[str, Order], check: Callable[[Stored], None], size: int | None
    ) -> Step:
        """Wait for the quorum, or for all of a smaller sample. `size` bounds a reply's arrays."""
        reserves = [each for each in self.names if each not in orders]
        random.Random(self._round).shuffle(reserves)
        first, *others = orders.values()
        # An order that was made for one site may mean nothing to another.
        are_alike = all(each == first for each in others)
        needed = min(self._quorum, len(orders))
        return self._run(orders, check, size, needed=needed, reserves=reserves if are_alike else ())

    def ask(
        self,
        orders: Mapping[str, Order],
        check: Callable[[Stored], None],
        size: int | None,
        deadline: float | None = None,
    ) -> Step:
        """Wait only until the deadline, however few have replied."""
        return self._run(orders, check, size, deadline=deadline)

    def finish(self) -> None:
        orders = dict.fromkeys(self.names, Order("finish"))
        self.federation.open(Step(self._round, 0, orders, self._deadline), is_over=True)

    def see_off(self, patience: float) -> None:
        self.federation.wait_until_all_left(min(self._deadline, patience))
        if self._shelf:
            self._shelf.remove()

    def _run(
        self,
        orders: Mapping[str, Order],
        check: Callable[[Stored], None],
        size: int | None,
        *,
        needed: int = 0,
        reserves: Sequence[str] = (),
        deadline: float | None = None,
    ) -> Step:
        self._steps += 1
        largest = _LARGEST_MODEL if size is None else size + _MARGIN
        deadline = self._deadline if deadline is None else deadline
        step = Step(
            self._round, self._steps, dict(orders), deadline, needed, reserves, check, largest
        )
        self.federation.open(step)
        self.federation.collect(self._tell)
        # A sum of floats depends on their order, which must not be that of arrival.
        step.replies = dict(sorted(step.replies.items()))
        self._replies += step.replies.values()
        for name, reply in step.replies.items() if self._round else ():
            if isinstance(given := reply.notes.get("metrics"), dict):
                known = self.metrics.get(name, {}) | {
                    k: v for k, v in given.items() if is_number(v)
                }
                self.metrics[name] = dict([*known.items()][:_MOST_METRICS])
        return step
