"""Leads the rounds of a federated job."""

import json
import os
import re
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from trimtab.edge.worker import WorkerError, parameter, peers
from trimtab.edge.worker.environment import existing, outside, place_in, required, say
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.algorithms import Algorithm, configured_algorithm
from trimtab.edge.worker.federated.federation import Federation
from trimtab.edge.worker.federated.tensors import as_array, cast
from trimtab.edge.worker.federated.weights import Stored, Update, Weights, store
from trimtab.edge.worker.federated_files import CHECKPOINTS, model_file
from trimtab.edge.worker.reporting import AgentAway, Courier, Report
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import place_at, urls

CHECKPOINT_FORMAT = 1
# A job's status shows this many rounds, so older reports need not wait for an agent that is away.
MOST_WAITING_REPORTS = 40
_FAREWELL_SECONDS = 60
# These keep the report of a job with a thousand sites under the agent's limit.
_MOST_EXPLAINED, _LONGEST_ERROR = 20, 300

_Evaluate: TypeAlias = Callable[[Weights], Mapping[str, Any]]
_Load: TypeAlias = Callable[[Path], Weights]
_Save: TypeAlias = Callable[[Weights, Path], object]


def aggregate(
    *,
    algorithm: Algorithm | None = None,
    evaluate: Callable[[Weights], Mapping[str, Any]] | None = None,
    load: Callable[[Path], Weights] | None = None,
    save: Callable[[Weights, Path], object] | None = None,
) -> Weights:
    """Lead `exit_round` rounds, write the result to the Model's URL, and return it.

    After a restart it goes on from the last round's checkpoint. `evaluate` gives the Model's
    metrics, which are otherwise the trainers', weighted by samples. `load` reads the pretrained
    model and `save` writes the result, for formats other than safetensors.
    """
    heed_sigterm()
    with tempfile.TemporaryDirectory() as spool:
        aggregator = _Aggregator(Path(spool), algorithm or configured_algorithm(), evaluate)
        handler = exchange.handler_for(aggregator.federation, aggregator.trainers, Path(spool))
        host, port = parameter("AGG_BIND_IP", ""), parameter("AGG_BIND_PORT", exchange.PORT)
        with peers.Server(host, port, handler) as server:
            # A trainer's poll must not hold up the exit.
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                return aggregator.run(load, save)
            except Exception as error:
                # A script may swallow the error and exit with 0. The job's status still needs it.
                with suppress(AgentAway, WorkerError):
                    told = {"message": f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]}
                    Report("train", "failed", told).send()
                raise
            finally:
                server.shutdown()


class _Aggregator:
    def __init__(self, spool: Path, algorithm: Algorithm, evaluate: _Evaluate | None) -> None:
        self._spool, self._algorithm, self._evaluate = spool, algorithm, evaluate
        self._rounds = parameter("exit_round", 3)
        self._deadline = parameter("ROUND_DEADLINE", 600.0)
        if self._rounds < 1:
            raise WorkerError(f"exit_round is {self._rounds}, and must be 1 or more")
        self.trainers: dict[str, str] = json.loads(required("TRAINERS"))
        names = sorted(self.trainers.values())
        self.federation = Federation(names, parameter("QUORUM", len(names)), self._deadline)
        self._target, self._shelf = model_file(place_in("MODEL_URL")), exchange.shelf()
        job = os.environ.get("OWNER_UID", "job")
        self._checkpoint = self._target.parent / f"{CHECKPOINTS}/{job}.safetensors"
        self._courier = Courier(keeps=MOST_WAITING_REPORTS)

    def run(self, load: _Load | None, save: _Save | None) -> Weights:
        model = self._resumed() or self._first_model(load)
        while (round := model.notes["round"] + 1) <= self._rounds:
            self._open(round, model)
            if round > 1:
                self._courier.take(self._report("running", model.notes))
            model = self._aggregated(round, model)
        self._save(weights := dict(model), save)
        self._open(round, model, is_over=True)
        self._courier.finish(self._report("completed", model.notes))
        self.federation.wait_until_all_left(min(self._deadline, _FAREWELL_SECONDS))
        if self._shelf:
            self._shelf.remove()
        return weights

    def _save(self, weights: Weights, save: _Save | None) -> None:
        """A file is named `.safetensors` only if it is one."""
        is_named_by_us = self._target.url != place_in("MODEL_URL").url
        format = re.sub(r"\W", "", os.environ.get("MODEL_FORMAT", ""))
        name = f"model.{format}" if save and is_named_by_us and format else self._target.url
        (draft := self._spool / "result" / urls.name_of(name)).parent.mkdir()
        (save or store)(weights, draft)
        if not draft.exists():
            raise WorkerError(f"`save` was to write {draft.name}, and did not")
        if not _is_safetensors(draft):
            if is_named_by_us:
                self._target = self._target.parent / f"model.{format or 'bin'}"
            elif draft.suffix == ".safetensors":
                fix = "give the Model a URL with the format's own extension"
                raise WorkerError(f"`save` wrote another format to {draft.name}; {fix}")
        self._target.take(place_at(str(draft)))

    def _resumed(self) -> Stored | None:
        if "OWNER_UID" not in os.environ or not self._checkpoint.exists():
            return None
        file, name = self._spool / "checkpoint", outside(self._checkpoint.url)
        place_at(str(file)).take(self._checkpoint)
        try:
            notes = Stored(file).notes
        except ValueError as error:
            raise WorkerError(f"cannot read the checkpoint {name}: {error}") from None
        if (format := notes.get("format")) != CHECKPOINT_FORMAT:
            raise WorkerError(f"{name} has the format {format}, and not {CHECKPOINT_FORMAT}")
        say(f"going on from the checkpoint of round {notes['round']}")
        return Stored(file.replace(self._file_for(notes["round"] + 1)))

    def _first_model(self, load: _Load | None) -> Stored:
        if not (url := os.environ.get("PRETRAINED_MODEL_URL")):
            self.federation.open(0, None)
            first = next(iter(self.federation.collect(partial(self._tell, {"round": 0})).values()))
            return self._kept(first, {"round": 0})
        try:
            return self._kept((load or Stored)(existing(url, "pretrained model")), {"round": 0})
        except ValueError as error:
            hint = "" if load else "; pass `load=` for another format"
            raise WorkerError(f"cannot read {outside(url)}: {error}{hint}") from error

    def _open(self, round: int, model: Stored, *, is_over: bool = False) -> None:
        if self._shelf:
            (self._shelf / exchange.weights_key(round)).take(place_at(str(model.file)))
        self.federation.open(round, model, is_over=is_over)
        earlier = urls.parent(exchange.weights_key(round - 1))
        shutil.rmtree(self._spool / earlier, ignore_errors=True)
        if self._shelf:
            (self._shelf / earlier).remove()

    def _aggregated(self, round: int, model: Stored) -> Stored:
        received = self.federation.collect(partial(self._tell, model.notes))
        updates = [Update(u, u.notes["samples"], u.notes["metrics"]) for u in received.values()]
        # An algorithm such as a median changes types, and every later update would be refused.
        weights = {
            name: cast(as_array(name, each), model.dtype(name)) if name in model else each
            for name, each in self._algorithm(updates).items()
        }
        notes = {
            "round": round,
            "samples": sum(update.samples for update in updates),
            "trainers": list(received),
            "deliveries": Counter(model.notes.get("deliveries", {})) + Counter(list(received)),
            "metrics": self._evaluate(weights) if self._evaluate else _mean_metrics(updates),
        }
        result = self._kept(weights, notes, model)
        for each in received.values():
            each.file.unlink()
        say(f"round {round}: {len(updates)} of {len(self.trainers)} trainers, {notes['metrics']}")
        return result

    def _kept(
        self, weights: Weights, notes: Mapping[str, Any], last: Stored | None = None
    ) -> Stored:
        file = self._file_for(notes["round"] + 1)
        store(weights, file, {"format": CHECKPOINT_FORMAT, **notes})
        try:
            Stored(file).check_values(last)
        except ValueError as error:
            raise WorkerError(f"in the model of round {notes['round']}, {error}") from None
        self._checkpoint.take(place_at(str(file)))
        return Stored(file)

    def _file_for(self, round: int) -> Path:
        file = self._spool / exchange.weights_key(round)
        file.parent.mkdir(exist_ok=True)
        return file

    def _tell(self, notes: Mapping[str, Any], missing: list[str]) -> None:
        problem = ""
        if missing:
            names = ", ".join(missing[:_MOST_EXPLAINED])
            say(problem := f"round {self.federation.round} has no quorum; it waits for {names}")
        self._courier.take(self._report("running", notes, problem))

    def _report(self, status: str, notes: Mapping[str, Any], problem: str = "") -> Report:
        sites, deliveries = self.federation.sites(), notes.get("deliveries", {})
        whys = [(name, each.why[:_LONGEST_ERROR]) for name, each in sites.items() if each.why]
        info = {
            "currentRound": notes["round"],
            "sampleCount": notes.get("samples", 0),
            "trainerCount": len(notes.get("trainers", ())),
            "message": problem,
            "sites": {name: [e.state, deliveries.get(name, 0)] for name, e in sites.items()},
            "problems": dict(whys[:_MOST_EXPLAINED]),
        }
        result = {"url": outside(self._target.url), "metrics": notes.get("metrics", {})}
        return Report("train", status, info, [result])


def _is_safetensors(path: Path) -> bool:
    with suppress(ValueError):
        return Stored(path) is not None
    return False


def _mean_metrics(updates: Sequence[Update]) -> dict[str, float]:
    means = {}
    for name in sorted({name for update in updates for name in update.metrics}):
        if known := [each for each in updates if each.metrics.get(name) is not None]:
            weighted = sum(each.metrics[name] * each.samples for each in known)
            means[name] = weighted / sum(each.samples for each in known)
    return means
