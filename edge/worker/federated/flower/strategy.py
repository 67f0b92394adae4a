"""Leads a round with the Flower strategy that the job names."""

import difflib
import gc
import inspect
import json
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as strategies
from flwr.supercore.differential_privacy import KEY_NORM_BIT

from trimtab.edge.worker.environment import WorkerError, imported, parameter, say
from trimtab.edge.worker.federated.flower import records, state
from trimtab.edge.worker.federated.flower.grid import SiteGrid
from trimtab.edge.worker.federated.sites import Sites, Trained
from trimtab.edge.worker.federated.weights import Stored, is_number

# A reply may bring arrays beside the weights, such as control variates.
_MOST_MODELS_IN_A_REPLY = 4
_MINIMA = ("min_available_nodes", "min_train_nodes", "min_evaluate_nodes")


class FlowerStrategy:
    """It stands in for the strategy's `start`, which can neither stop early nor resume."""

    def __init__(self, sites: Sites, named: str) -> None:
        try:
            self.name = json.dumps(spec := json.loads(named), sort_keys=True)
        except ValueError as error:
            raise WorkerError(f"STRATEGY is no JSON: {error}") from None
        if parameter("seed"):
            random.seed(parameter("seed", 0))
            np.random.seed(parameter("seed", 0))
        self._sites, self._strategy = sites, _built(spec)
        chain = list(_chain(self._strategy))
        _check_minima(chain, len(sites.names))
        self._samples_key: str | None = getattr(chain[-1], "weighted_by_key", None)
        self._needs = [
            each.train_loss_key for each in chain if isinstance(each, strategies.QFedAvg)
        ]
        if _has(chain, strategies.DifferentialPrivacyClientSideAdaptiveClipping):
            self._needs.append(KEY_NORM_BIT)
        # XGBoost's model is one array of bytes, which grows in each round.
        is_boosted = _has(chain, strategies.FedXgbBagging, strategies.FedXgbCyclic)
        self._checks_layout = parameter("check_layout", not is_boosted)
        self._is_stock = {
            task: all(getattr(e, f"aggregate_{task}").__module__.startswith("flwr.") for e in chain)
            for task in ("train", "evaluate")
        }
        self._grid = SiteGrid(sites, self._samples_key or records.SAMPLES)
        # For each task: what the script last gave, and the record that the strategy may change.
        self._configs: dict[str, tuple[Mapping[str, Any], ConfigRecord]] = {}
        if type(self._strategy).start is not strategies.Strategy.start:
            say("the strategy's own `start` is not called, because the aggregator leads the rounds")
        self._strategy.summary()

    def train(self, round: int, model: Stored, config: Mapping[str, Any]) -> Trained:
        def check(reply: Stored, content: RecordDict) -> None:
            if self._checks_layout:
                reply.check(model)
                if all(each.keys() != model.keys() for each in content.array_records.values()):
                    raise ValueError("none of its records holds the weights")
            self._check("train", content, self._needs)

        # Records refer to themselves, so only the collector frees the last round's.
        gc.collect()
        arrays, record = self._grid.share(model), self._config("train", config)
        messages = self._strategy.configure_train(round, arrays, record, self._grid)
        size = _MOST_MODELS_IN_A_REPLY * model.size if self._checks_layout else None
        replies, samples = list[Message](), dict[str, int]()
        for _, _, sound in self._grid.exchange(
            messages, lambda orders, check: self._sites.train(orders, check, size), check
        ):
            replies += sound.values()
            samples |= {name: self._samples(each.content) for name, each in sound.items()}
        weights, metrics = self._strategy.aggregate_train(round, self._alike("train", replies))
        if weights is None and replies:
            say(f"the strategy made no model in round {round}, so the last one stays")
        unmasked = None if weights is None else self._grid.unmasked(weights)
        return Trained(unmasked, samples, dict(metrics or {}), wants_evaluation=True)

    def evaluate(
        self, round: int, model: Stored, config: Mapping[str, Any]
    ) -> Mapping[str, Any] | None:
        arrays, record = self._grid.share(model), self._config("evaluate", config)
        steps = list(
            self._grid.exchange(
                self._strategy.configure_evaluate(round, arrays, record, self._grid),
                lambda orders, check: self._sites.ask(orders, check, model.size),
                lambda _, content: self._check("evaluate", content, ()),
            )
        )
        if not (replies := [each for _, _, sound in steps for each in sound.values()]):
            return None if all(step.is_unknown_task for step, _, _ in steps) else {}
        return dict(
            self._strategy.aggregate_evaluate(round, self._alike("evaluate", replies)) or {}
        )

    def save(self, file: Path) -> None:
        state.save(list(_chain(self._strategy)), self._configs, file)

    def restore(self, file: Path) -> None:
        self._configs = state.restore(list(_chain(self._strategy)), file)

    def _config(self, task: str, given: Mapping[str, Any]) -> ConfigRecord:
        """A strategy's change to a value lasts, as under `start`, until the script changes it."""
        before, record = self._configs.get(task, ({}, ConfigRecord()))
        record.update({name: each for name, each in given.items() if before.get(name) != each})
        for name in before.keys() - given.keys():
            record.pop(name, None)
        self._configs[task] = dict(given), record
        return record

    def _check(self, task: str, content: RecordDict, needs: Sequence[str]) -> None:
        """Flower's strategies would raise for such a reply, and one site would end the job."""
        if self._is_stock[task]:
            if len(content.metric_records) != 1:
                raise ValueError(f"it has {len(content.metric_records)} MetricRecords, and not 1")
            if task == "train" and len(content.array_records) != 1:
                raise ValueError(f"it has {len(content.array_records)} ArrayRecords, and not 1")
        metrics, key = records.metrics_in(content), self._samples_key
        # A whole number that no float can hold raises here, and not in the strategy's mean.
        for each in metrics.values():
            np.asarray(each, float)
        is_weighted = self._is_stock[task] or key in metrics
        if key and is_weighted and not (is_number(metrics.get(key)) and 0 < metrics[key] < 2**63):
            raise ValueError(f"its {key} is {metrics.get(key)}, and must be a number above 0")
        for name in needs:
            if not is_number(metrics.get(name)):
                raise ValueError(f"it lacks the number {name}, which the strategy needs")

    def _samples(self, content: RecordDict) -> int:
        samples = records.metrics_in(content).get(self._samples_key or records.SAMPLES, 0)
        return int(samples) if is_number(samples) else 0

    def _alike(self, task: str, replies: list[Message]) -> list[Message]:
        """Flower's strategies need the same records and metrics in each reply."""
        forms = [_form_of(each.content) for each in replies]
        if not self._is_stock[task] or all(each == forms[0] for each in forms):
            return replies
        common = {name for name, _ in set.intersection(*(metrics for _, metrics in forms))}
        for reply in replies:
            metrics = {k: v for k, v in records.metrics_in(reply.content).items() if k in common}
            arrays = list(reply.content.array_records.values())
            reply.content = RecordDict({"arrays": arrays[0]} if arrays else {})
            reply.content["metrics"] = MetricRecord(metrics)
        return replies


def _form_of(content: RecordDict) -> tuple[list[str], set[tuple[str, Any]]]:
    shapes = {(name, np.shape(each)) for name, each in records.metrics_in(content).items()}
    return [*content.array_records, *content.metric_records], shapes


def _built(spec: Any) -> strategies.Strategy:
    is_shaped = isinstance(spec, dict) and spec.keys() <= {"name", "parameters"}
    if not (is_shaped and isinstance(name := spec.get("name"), str)):
        raise WorkerError(f"a strategy has a name and may have parameters, but one is {spec!r}")
    if not isinstance(given := spec.get("parameters") or {}, dict):
        raise WorkerError(f"the parameters of the strategy {name} are no mapping")
    known = [each for each in strategies.__all__ if each not in ("Result", "Strategy")]
    if ":" not in name and name not in known:
        # A status has no room for all the names.
        nearest = ", ".join(difflib.get_close_matches(name, known, cutoff=0))
        hint = f"Flower's nearest are {nearest}, and module:Class names your own"
        raise WorkerError(f"there is no strategy {name!r}; {hint}")
    make = imported(name, "strategy") if ":" in name else getattr(strategies, name)
    arguments = {key: _argument(key, value) for key, value in given.items()}
    try:
        strategy = make(**arguments)
    except (TypeError, ValueError) as error:
        raise WorkerError(f"the strategy {name} cannot have these parameters: {error}") from error
    if not isinstance(strategy, strategies.Strategy):
        raise WorkerError(f"{name} makes no Strategy of flwr.serverapp.strategy")
    _check_numbers(name, make, given)
    return strategy


def _argument(name: str, value: Any) -> Any:
    if name == "strategy":
        return _built(value)
    return imported(value, name) if name.endswith("_fn") and isinstance(value, str) else value


def _check_numbers(name: str, make: Any, given: Mapping[str, Any]) -> None:
    """YAML reads `1e-3` as text, on which a strategy would fail only after a round's training."""
    for key, each in inspect.signature(make).parameters.items():
        if each.annotation in (int, float, "int", "float") and not is_number(given.get(key, 0)):
            raise WorkerError(f"{key} of the strategy {name} is {given[key]!r}, and not a number")


def _chain(strategy: Any) -> Iterator[Any]:
    """A strategy, and those that it wraps."""
    while isinstance(strategy, strategies.Strategy):
        yield strategy
        strategy = getattr(strategy, "strategy", None)


def _has(chain: Sequence[Any], *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in chain)


def _check_minima(chain: Sequence[Any], sites: int) -> None:
    """A strategy would wait without end for more sites than the job has."""
    for strategy in chain:
        for name in _MINIMA:
            if (least := getattr(strategy, name, 0)) > sites:
                raise WorkerError(
                    f"the strategy's {name} is {least}, but the job has {sites} sites"
                )
        if max(getattr(strategy, f"fraction_{task}", 0) for task in ("train", "evaluate")) > 1:
            raise WorkerError(
                "the strategy's fraction_train and fraction_evaluate may be at most 1"
            )
