"""Carries out a trainer's orders with a Flower ClientApp."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from trimtab.edge.worker.dataset import Dataset
from trimtab.edge.worker.environment import WorkerError
from trimtab.edge.worker.federated.flower import records
from trimtab.edge.worker.federated.script import Declined, Turn, config_in
from trimtab.edge.worker.federated.tensors import as_array, cast, is_whole
from trimtab.edge.worker.federated.weights import Stored, Weights, is_number, store

# The prefixes of the records in which a NumPyClient gets and gives its arguments.
_LEGACY = {"train": "fit", "evaluate": "evaluate"}


class App:
    def __init__(self, app: ClientApp, dataset: Dataset, initial: Weights | None) -> None:
        self._app, self._initial = app, initial
        node_config = {"data-path": str(dataset.path), **_config_in("NODE_CONFIG")}
        run_config = {**_project_config(), **_config_in("RUN_CONFIG")}
        self._context = Context(records.RUN, 0, node_config, RecordDict(), run_config)

    def initial(self, turn: Turn) -> Weights | None:
        self._settle(turn)
        if self._initial is not None or not self._is_legacy:
            return self._initial
        asked = RecordDict({"getparametersins.config": ConfigRecord()})
        given = self._call(asked, "get_parameters")
        has_any = not given["getparametersres.status"]["code"]
        return dict(given["getparametersres.parameters"]) if has_any else None

    def reply(self, turn: Turn, shared: Stored, file: Path) -> None:
        self._settle(turn)
        source, task = records.Source(shared, file.parents[1]), turn["task"]
        if "records" in turn:
            content = records.unpacked(turn["records"], source, shared.order)
        else:
            arrays = records.lazy_record(source, shared.order)
            content = RecordDict({"arrays": arrays, "config": ConfigRecord(config_in(turn))})
        if self._is_legacy:
            answer = self._call_legacy(records.lazy_record(source, shared.order), turn)
        else:
            answer = self._call(content, task, turn.get("group", ""))
        _keep(answer, shared, file)

    def _settle(self, turn: Turn) -> None:
        """Only the aggregator knows a site's place among all of them."""
        self._context.node_id = turn.get("place", 0) + 1
        records.identify(self._context.node_id)
        if "place" in turn:
            self._context.node_config.setdefault("partition-id", turn["place"])
            self._context.node_config.setdefault("num-partitions", turn["places"])

    def _call(self, content: RecordDict, task: str, group: str = "") -> RecordDict:
        message = records.message(content, task, (records.AGGREGATOR, self._context.node_id), group)
        try:
            reply = self._app(message, self._context)
        except ValueError as error:
            # A ClientApp does not say which functions it has, except by this error.
            if str(error).startswith("No evaluate function registered"):
                raise Declined from None
            raise
        if reply.has_error():
            raise Declined(reply.error.reason or f"its reply is the error {reply.error.code}")
        return reply.content

    @cached_property
    def _is_legacy(self) -> bool:
        """Only an app that was made from a `client_fn` takes this type of message."""
        try:
            self._call(RecordDict({"getpropertiesins.config": ConfigRecord()}), "get_properties")
        except Declined:
            pass
        except ValueError as error:
            if "get_properties" not in str(error):
                raise
            return False
        return True

    def _call_legacy(self, weights: ArrayRecord, turn: Turn) -> RecordDict:
        if not (kind := _LEGACY.get(turn["task"])):
            raise Declined
        config = ConfigRecord(config_in(turn))
        asked = RecordDict({f"{kind}ins.parameters": weights, f"{kind}ins.config": config})
        given = self._call(asked, turn["task"])
        if (status := given[f"{kind}res.status"])["code"]:
            raise Declined(status["message"] if kind == "fit" else "")
        told = {**given[f"{kind}res.metrics"], **records.metrics_in(given)}
        told[records.SAMPLES] = told.pop("num_examples")
        numbers = {name: each + 0 for name, each in told.items() if isinstance(each, int | float)}
        answer = RecordDict({"metrics": MetricRecord(numbers)})
        if kind == "fit":
            # A NumPyClient knows its arrays only by their places.
            arrays = given["fitres.parameters"]
            names = weights if len(weights) == len(arrays) else arrays
            answer["arrays"] = ArrayRecord(dict(zip(names, arrays.values(), strict=True)))
        return answer


def _keep(content: RecordDict, shared: Stored, file: Path) -> None:
    """The samples and metrics are also written as `fit`'s are, for a job with no strategy."""
    given, extras, table = records.packed(content, shared)
    weights = {name: as_array(name, each) for name, each in given.items()}
    # Flower lets an app answer with wider or narrower floats than it was sent.
    for name in (e for e in weights if e in shared and not is_whole(shared.dtype(e))):
        weights[name] = cast(weights[name], shared.dtype(name))
    metrics = {name: each for name, each in records.metrics_in(content).items() if is_number(each)}
    samples = metrics.pop(records.SAMPLES, None)
    notes = {"samples": samples and int(samples), "metrics": metrics, "evaluates": True}
    store(weights | extras, file, notes | {"records": table, "order": list(weights)})


def _config_in(variable: str) -> dict[str, Any]:
    try:
        return dict(_flattened(json.loads(os.environ.get(variable) or "{}")))
    except (ValueError, AttributeError):
        raise WorkerError(f"{variable} is no JSON object") from None


def _project_config() -> dict[str, Any]:
    """The defaults that a Flower app keeps in its project's file."""
    if not (file := Path("pyproject.toml")).exists():
        return {}
    flower = tomllib.loads(file.read_text()).get("tool", {}).get("flwr", {})
    return dict(_flattened(flower.get("app", {}).get("config", {})))


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
