"""The content of Flower's messages, as a safetensors file and a table of records in JSON.

One ArrayRecord is the weights, under their own names, so that a trainer or an aggregator that knows
nothing of Flower can read them. The arrays of any other record travel as extras.
"""

import os
import secrets
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import (
    DEFAULT_TTL,
    Array,
    ArrayRecord,
    ConfigRecord,
    Error,
    Message,
    Metadata,
    MetricRecord,
    RecordDict,
)
from flwr.supercore.task_identity import TaskIdentity
from numpy.typing import NDArray

from trimtab.edge.worker.federated.exchange import decoded, encoded
from trimtab.edge.worker.federated.tensors import is_narrow
from trimtab.edge.worker.federated.weights import EXTRA, Stored

# The trainers' node IDs count from 1.
AGGREGATOR, RUN = 0, 1
SAMPLES = "num-examples"


def identify(node: int) -> None:
    """Flower makes no message until its runtime has said whose process this is."""
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = RUN, RUN, node


def message(
    content: RecordDict | Error,
    task: str,
    ends: tuple[int, int],
    group: str = "",
    answers: str = "",
) -> Message:
    """A message as it arrives. `ends` are its source and its destination."""
    metadata = Metadata(
        RUN, secrets.token_hex(8), *ends, answers, group, time.time(), DEFAULT_TTL, task
    )
    return Message(content, metadata=metadata)


class Source(Stored):
    """A file for as long as any of its arrays is kept, as a strategy may keep them for rounds.

    With `hides_infinities`, arrays have 0 in place of an infinity. A strategy subtracts weights and
    takes their norm, and a single mask would make all of that NaN.
    """

    def __init__(self, stored: Stored, spool: Path, *, hides_infinities: bool = False) -> None:
        os.link(stored.file, link := spool / secrets.token_hex(8))
        super().__init__(link)
        self.hides_infinities = hides_infinities
        weakref.finalize(self, link.unlink, missing_ok=True)


class LazyArray(Array):  # type: ignore[misc]
    """Stays on disk, so that the aggregator's memory does not grow with the number of sites."""

    def __init__(self, source: Source, name: str) -> None:
        self.source: Source | None = source
        self.name, self.shape, self.stype = name, source.shape(name), "numpy.ndarray"
        # Flower's arrays cannot hold bfloat16 or float8.
        self.dtype = "float32" if is_narrow(source.dtype(name)) else source.dtype(name).name

    def numpy(self) -> NDArray[Any]:
        if self.source is None:
            return np.asarray(super().numpy())
        array = self.source[self.name].astype(self.dtype, copy=False)
        if self.source.hides_infinities:
            array[np.isinf(array)] = 0
        return array

    @property
    def data(self) -> bytes:
        return self._written if self.source is None else bytes(Array(self.numpy()).data)

    @data.setter
    def data(self, value: bytes) -> None:
        self.source, self._written = None, value

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.dtype, self.shape, self.stype, self.data)


def lazy_record(source: Source, names: list[str], prefix: str = "") -> ArrayRecord:
    record = ArrayRecord()
    for name in names:
        record[name] = LazyArray(source, prefix + name)
    return record


def packed(content: RecordDict, like: Stored) -> tuple[ArrayRecord, dict[str, Array], str]:
    """The weights, the extras and the table. The weights are the record that is most `like`."""
    records = content.array_records
    main = max(records, key=lambda name: records[name].keys() == like.keys(), default=None)
    table: list[tuple[str, str, Any]] = []
    extras: dict[str, Array] = {}
    for number, (name, record) in enumerate(content.items()):
        if name == main:
            table.append((name, "weights", None))
        elif isinstance(record, ArrayRecord):
            extras |= {f"{EXTRA}{number}/{key}": each for key, each in record.items()}
            table.append((name, "arrays", list(record)))
        else:
            kind = "metrics" if isinstance(record, MetricRecord) else "config"
            table.append((name, kind, dict(record)))
    return ArrayRecord() if main is None else records[main], extras, encoded(table)


def unpacked(table: str, source: Source, order: list[str]) -> RecordDict:
    """`order` is that of the weights, on which `to_numpy_ndarrays` depends."""
    content = RecordDict()
    for number, (name, kind, values) in enumerate(decoded(table)):
        if kind == "weights":
            content[name] = lazy_record(source, order)
        elif kind == "arrays":
            content[name] = lazy_record(source, values, f"{EXTRA}{number}/")
        else:
            content[name] = {"metrics": MetricRecord, "config": ConfigRecord}[kind](values)
    return content


def metrics_in(content: RecordDict) -> Mapping[str, Any]:
    return {
        name: each for record in content.metric_records.values() for name, each in record.items()
    }
