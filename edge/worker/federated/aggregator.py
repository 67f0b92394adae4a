"""Leads the rounds of a federated job."""

import json
import operator
import os
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from trimtab.edge.worker import WorkerError, parameter, peers
from trimtab.edge.worker.environment import existing, outside, place_in, required, say
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.algorithms import Algorithm, configured_algorithm, fedavg
from trimtab.edge.worker.federated.averaging import Averaging
from trimtab.edge.worker.federated.checkpoints import Checkpoints
from trimtab.edge.worker.federated.sites import Sites, Strategy
from trimtab.edge.worker.federated.tensors import as_array, cast
from trimtab.edge.worker.federated.weights import Stored, Weights, in_natural_order, store
from trimtab.edge.worker.federated_files import model_file
from trimtab.edge.worker.http import fitting
from trimtab.edge.worker.reporting import AgentAway, Courier, Report
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import place_at, urls

# A job's status shows this many rounds, so older reports need not wait for an agent that is away.
MOST_WAITING_REPORTS = 40
_FAREWELL_SECONDS = 60
# These keep the report of a job with a thousand sites under the agent's limit.
_MOST_EXPLAINED, _LONGEST_ERROR, _RESULTS_BYTES = 20, 300, 2**16
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}

_Config: TypeAlias = Callable[[int], Mapping[str, Any]]
_Evaluate: TypeAlias = Callable[[Weights], Mapping[str, Any]]
_Load: TypeAlias = Callable[[Path], Weights]
_Save: TypeAlias = Callable[[Weights, Path], object]


def aggregate(
    *,
    algorithm: Algorithm | None = None,
    config: Callable[[int], Mapping[str, Any]] | None = None,
    evaluate: Callable[[Weights], Mapping[str, Any]] | None = None,
    initial: Weights | None = None,
    load: Callable[[Path], Weights] | None = None,
    save: Callable[[Weights, Path], object] | None = None,
) -> Weights:
    """Lead `exit_round` rounds, write the result to the Model's URL, and return it.

    It runs the job's Flower strategy, if the job names one. After a restart it goes on from the
    last round's checkpoint. `config(round)` is sent to the trainers. `evaluate` gives metrics for
    the Model. `initial` is the first model of a job that has no pretrained one. `load` reads the
    pretrained model and `save` writes the result, for formats other than safetensors.
    """
    heed_sigterm()
    with _failure_reported(), tempfile.TemporaryDirectory() as spool:
        aggregator = _Aggregator(Path(spool), algorithm, config or (lambda _: {}), evaluate)
        handler = exchange.handler_for(aggregator.federation, aggregator.trainers, Path(spool))
        host, port = parameter("AGG_BIND_IP", ""), parameter("AGG_BIND_PORT", exchange.PORT)
        with peers.Server(host, port, handler) as server:
            # A trainer's poll must not hold up the exit.
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                return aggregator.run(initial, load, save)
            finally:
                server.shutdown()


@contextmanager
def _failure_reported() -> Iterator[None]:
    """A script may swallow an error and exit with 0. The job's status still needs it."""
    try:
        yield
    except Exception as error:
        with suppress(AgentAway, WorkerError):
            told = {"message": f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]}
            Report("train", "failed", told).send()
        raise


class _Aggregator:
    def __init__(
        self, spool: Path, algorithm: Algorithm | None, config: _Config, evaluate: _Evaluate | None
    ) -> None:
        self._spool, self._config, self._evaluate = spool, config, evaluate
        self._rounds, self._goal = parameter("exit_round", 3), _goal()
        if self._rounds < 1:
            raise WorkerError(f"exit_round is {self._rounds}, and must be 1 or more")
        hashes = {name: hash for hash, name in json.loads(required("TRAINERS")).items()}
        self.trainers = {hashes[name]: name for name in in_natural_order(hashes)}
        self._sites = Sites(list(self.trainers.values()), spool, self._tell)
        self.federation, self._strategy = self._sites.federation, _strategy(self._sites, algorithm)
        self._target = model_file(place_in("MODEL_URL"))
        self._checkpoints = Checkpoints(self._target.parent, spool, self._strategy)
        self._courier = Courier(keeps=MOST_WAITING_REPORTS)
        # The notes of the last round whose metrics are final. A job's status takes a round once.
        self._done: Mapping[str, Any] = {"round": 0}
        # By site, the samples of its latest update.
        self._samples: dict[str, int] = {}

    def run(self, initial: Weights | None, load: _Load | None, save: _Save | None) -> Weights:
        if model := self._checkpoints.last():
            if model.notes.get("unevaluated") or not self._is_last(model.notes):
                self._checkpoints.restore_state(model.notes)
        else:
            model = self._first_model(initial, load)
        while True:
            self._sites.begin(model.notes["round"] + 1, model)
            self._done = self._evaluated(model)
            if self._is_last(self._done):
                break
            if self._done["round"]:
                self._tell([])
            model = self._trained(model)
        if self._done.get("fruitless") == self._done["round"]:
            raise WorkerError("the strategy made no model of any round's updates; see its log")
        weights = dict(model)
        if model.notes.get("unevaluated"):
            # Once the trainers have left, a restarted aggregator could not ask them again.
            self._checkpoints.amend(weights, self._done)
        self._save(weights, model.order, save)
        self._sites.finish()
        self._courier.finish(self._report("completed"))
        self._sites.see_off(_FAREWELL_SECONDS)
        self._checkpoints.remove_states()
        return weights

    def _first_model(self, initial: Weights | None, load: _Load | None) -> Stored:
        if url := os.environ.get("PRETRAINED_MODEL_URL"):
            try:
                initial = (load or Stored)(existing(url, "pretrained model"))
            except ValueError as error:
                hint = "" if load else "; pass `load=` for another format"
                raise WorkerError(f"cannot read {outside(url)}: {error}{hint}") from error
        first = self._sites.first_weights() if initial is None else initial
        order = first.order if isinstance(first, Stored) else list(first)
        return self._checkpoints.keep(first, {"round": 0, "order": order}, None)

    def _trained(self, model: Stored) -> Stored:
        round = model.notes["round"] + 1
        trained = self._strategy.train(round, model, self._config(round))
        # An algorithm such as a median changes types, and every later update would be refused.
        weights = {
            name: cast(as_array(name, each), model.dtype(name)) if name in model else each
            for name, each in (model if trained.weights is None else trained.weights).items()
        }
        self._samples |= trained.samples
        trainers, is_fruitless = list(trained.samples), trained.weights is None and trained.samples
        notes = {
            "round": round,
            "samples": sum(trained.samples.values()),
            "trainers": trainers,
            "deliveries": Counter(model.notes.get("deliveries", {})) + Counter(trainers),
            "metrics": self._evaluate(weights) if self._evaluate else trained.metrics,
            "order": model.order if weights.keys() == model.keys() else list(weights),
            "unevaluated": trained.wants_evaluation,
            "fruitless": model.notes.get("fruitless", 0) + bool(is_fruitless),
        }
        result = self._checkpoints.keep(weights, notes, model)
        say(f"round {round}: {len(trainers)} of {len(self.trainers)} trainers, {notes['metrics']}")
        return result

    def _evaluated(self, model: Stored) -> dict[str, Any]:
        """The model's notes with its final metrics.

        The sites evaluate a model after it is stored, so that a restart gives them the same one.
        """
        notes: dict[str, Any] = model.notes | {"unevaluated": False}
        round = notes["round"]
        if model.notes.get("unevaluated"):
            metrics = self._strategy.evaluate(round, model, self._config(round))
            if metrics is not None:
                say(f"round {round}: the sites' evaluation gives {metrics}")
                notes["metrics"] = {**metrics, **(notes["metrics"] if self._evaluate else {})}
        return notes

    def _is_last(self, notes: Mapping[str, Any]) -> bool:
        round, metrics = notes["round"], notes.get("metrics")
        if self._goal and metrics:
            name, comparison, threshold = self._goal
            if isinstance(value := metrics.get(name), int | float):
                if _COMPARISONS[comparison](value, threshold):
                    say(f"stopping after round {round}, as {name} is {value:g}")
                    return True
            else:
                problem = (
                    f"exit_when needs the number {name}, and round {round} has {list(metrics)}"
                )
                # A strategy may evaluate in only some rounds, and a site may be away later on.
                if round == 1 and not self._strategy.name:
                    raise WorkerError(problem)
                say(problem)
        return bool(round >= self._rounds)

    def _save(self, weights: Weights, order: list[str], save: _Save | None) -> None:
        """A file is named `.safetensors` only if it is one."""
        is_named_by_us = self._target.url != place_in("MODEL_URL").url
        format = re.sub(r"\W", "", os.environ.get("MODEL_FORMAT", ""))
        name = f"model.{format}" if save and is_named_by_us and format else self._target.url
        (draft := self._spool / "result" / urls.name_of(name)).parent.mkdir()
        if save:
            save(weights, draft)
        else:
            store(weights, draft, {"order": order})
        if not draft.exists():
            raise WorkerError(f"`save` was to write {draft.name}, and did not")
        if not _is_safetensors(draft):
            if is_named_by_us:
                self._target = self._target.parent / f"model.{format or 'bin'}"
            elif draft.suffix == ".safetensors":
                fix = "give the Model a URL with the format's own extension"
                raise WorkerError(f"`save` wrote another format to {draft.name}; {fix}")
        self._target.take(place_at(str(draft)))

    def _tell(self, missing: list[str]) -> None:
        problem = ""
        if missing:
            names, round = ", ".join(missing[:_MOST_EXPLAINED]), self.federation.step.round
            say(problem := f"round {round} has no quorum; it waits for {names}")
        self._courier.take(self._report("running", problem))

    def _report(self, status: str, problem: str = "") -> Report:
        notes, sites = self._done, self.federation.sites()
        deliveries = notes.get("deliveries", {})
        whys = [(name, each.why[:_LONGEST_ERROR]) for name, each in sites.items() if each.why]
        results = {k: [v, self._sites.metrics.get(k, {})] for k, v in self._samples.items()}
        info = {
            "currentRound": notes["round"],
            "sampleCount": notes.get("samples", 0),
            "trainerCount": len(notes.get("trainers", ())),
            "message": problem,
            "sites": {name: [e.state, deliveries.get(name, 0)] for name, e in sites.items()},
            "problems": dict(whys[:_MOST_EXPLAINED]),
            "siteResults": fitting(results, _RESULTS_BYTES),
        }
        result = {"url": outside(self._target.url), "metrics": notes.get("metrics", {})}
        return Report("train", status, info, [result])


def _strategy(sites: Sites, algorithm: Algorithm | None) -> Strategy:
    algorithm, fraction = algorithm or configured_algorithm(), parameter("site_fraction", 1.0)
    if not (named := os.environ.get("STRATEGY")):
        return Averaging(sites, algorithm, fraction)
    if algorithm is not fedavg:
        raise WorkerError("the job names a strategy, so it cannot have an algorithm too")
    if fraction != 1:
        raise WorkerError(
            "a strategy samples by its parameter fraction_train, not by site_fraction"
        )
    try:
        from trimtab.edge.worker.federated.flower.strategy import FlowerStrategy
    except ImportError as error:
        fix = "install trimtab[flower] in the aggregator's image"
        raise WorkerError(f"a strategy needs Flower 1.42 or later ({error}); {fix}") from error
    return FlowerStrategy(sites, named)


def _goal() -> tuple[str, str, float] | None:
    if not (text := parameter("exit_when")):
        return None
    if found := re.fullmatch(r"\s*([^<>]+?)\s*([<>]=?)(.+)", text):
        with suppress(ValueError):
            return found[1], found[2], float(found[3])
    raise WorkerError(f"exit_when is {text!r}, and must be like 'accuracy >= 0.9' or 'loss < 0.1'")


def _is_safetensors(path: Path) -> bool:
    with suppress(ValueError):
        return Stored(path) is not None
    return False
