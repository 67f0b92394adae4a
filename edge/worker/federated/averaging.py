"""The strategy of a job that names none: an algorithm over the updates of a share of the sites."""

import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trimtab.edge.worker.environment import WorkerError, parameter
from trimtab.edge.worker.federated.algorithms import Algorithm
from trimtab.edge.worker.federated.exchange import encoded
from trimtab.edge.worker.federated.federation import Order
from trimtab.edge.worker.federated.sites import Sites, Trained
from trimtab.edge.worker.federated.weights import Stored, Update, check_notes


class Averaging:
    name = ""

    def __init__(self, sites: Sites, algorithm: Algorithm, fraction: float) -> None:
        if not 0 < fraction <= 1:
            raise WorkerError(f"site_fraction is {fraction}, and must be above 0 and at most 1")
        self._sites, self._algorithm = sites, algorithm
        self._count = max(round(fraction * len(sites.names)), 1)
        self._seed = parameter("seed") or os.environ.get("OWNER_UID")

    def train(self, round: int, model: Stored, config: Mapping[str, Any]) -> Trained:
        def check(update: Stored) -> None:
            update.check(model)
            check_notes(update.notes)

        sample = random.Random(f"{self._seed} {round}").sample(self._sites.names, self._count)
        orders = dict.fromkeys(sorted(sample), _order("train", round, config))
        replies = self._sites.train(orders, check, model.size).replies
        updates = list(map(_update, replies.values()))
        return Trained(
            self._algorithm(updates),
            {name: each.notes["samples"] for name, each in replies.items()},
            _mean_metrics(updates),
            wants_evaluation=any(each.notes.get("evaluates") for each in replies.values()),
        )

    def evaluate(
        self, round: int, model: Stored, config: Mapping[str, Any]
    ) -> Mapping[str, Any] | None:
        orders = dict.fromkeys(self._sites.names, _order("evaluate", round, config))
        step = self._sites.ask(orders, lambda reply: check_notes(reply.notes), 0)
        return (
            None if step.is_unknown_task else _mean_metrics([*map(_update, step.replies.values())])
        )

    def save(self, file: Path) -> None:
        pass

    def restore(self, file: Path) -> None:
        pass


def _order(task: str, round: int, config: Mapping[str, Any]) -> Order:
    return Order(task, {"config": encoded({**config, "server-round": round})})


def _update(reply: Stored) -> Update:
    return Update(reply, reply.notes["samples"], reply.notes["metrics"])


def _mean_metrics(updates: Sequence[Update]) -> dict[str, float]:
    means = {}
    for name in sorted({name for update in updates for name in update.metrics}):
        if known := [each for each in updates if each.metrics.get(name) is not None]:
            weighted = sum(each.metrics[name] * each.samples for each in known)
            means[name] = weighted / sum(each.samples for each in known)
    return means
