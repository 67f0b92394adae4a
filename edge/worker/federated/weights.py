"""Weights, and their form in files and on the wire: safetensors, which can hold no code."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from trimtab.edge.worker.federated.tensors import as_array, dtype_of
from trimtab.edge.worker.http import to_json

Weights: TypeAlias = Mapping[str, NDArray[Any]]

_NOTES = "trimtab"
# An array whose name starts with this travels beside the weights, and is not one of them.
EXTRA = "trimtab/"


@dataclass(frozen=True)
class Update:
    """What one trainer made of one round. `metrics` are numbers by name."""

    weights: Weights
    samples: int
    metrics: Mapping[str, float] = field(default_factory=dict)


def store(weights: Mapping[str, Any], file: Path, notes: Mapping[str, Any] | None = None) -> None:
    """`weights` may hold PyTorch's tensors, and anything that numpy can read."""
    arrays = {name: as_array(name, each) for name, each in weights.items()}
    # Some versions of safetensors write a broken header for a file with no array.
    arrays = arrays or {EXTRA: np.zeros(0)}
    save_file(arrays, file, {_NOTES: to_json(notes).decode()} if notes else None)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted with numbers by their value, so that `layer-2` comes before `layer-10`."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def check_notes(notes: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless a trainer's reply has sound samples and metrics."""
    samples, metrics = notes.get("samples"), notes.get("metrics")
    if not isinstance(samples, int) or not 0 < samples < 2**63:
        raise ValueError(f"its samples are {samples!r}, and must be a whole number above 0")
    if not isinstance(metrics, dict):
        raise ValueError("its metrics are no mapping")
    for name, value in metrics.items():
        if value is not None and not is_number(value):
            raise ValueError(f"its metric {name} is no number")


def is_number(value: object) -> bool:
    """Whether it is finite, and a float can hold it."""
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


class Stored(Mapping[str, NDArray[Any]]):
    """Reads each array only on demand. Raises `ValueError` if the file is not safetensors."""

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise ValueError("it is no file")
        self.file, self.size = file, file.stat().st_size
        try:
            # This checks the whole header. Reading by it would parse that again for each array, or
            # else keep every array that was read mapped in memory.
            with safe_open(file, "numpy"):
                pass
        except SafetensorError as error:
            raise ValueError(f"it is no safetensors file ({error})") from None
        with file.open("rb") as opened:
            self._header = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
            self._start = opened.tell()
        notes = json.loads((self._header.pop("__metadata__", None) or {}).get(_NOTES, "{}"))
        self.notes: dict[str, Any] = notes if isinstance(notes, dict) else {}
        layout = {n: f"{e['dtype']}{e['shape']}" for n, e in sorted(self._header.items())}
        self.extras = [name for name in layout if name.startswith(EXTRA)]
        self.layout = {name: each for name, each in layout.items() if not name.startswith(EXTRA)}

    @property
    def order(self) -> list[str]:
        """The names in the order that the weights' maker gave them, which safetensors loses."""
        told = self.notes.get("order")
        is_told = isinstance(told, list) and sorted(told, key=str) == list(self)
        return list(self.notes["order"]) if is_told else in_natural_order(self)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._header[name]["shape"])

    def dtype(self, name: str) -> np.dtype[Any]:
        return dtype_of(self._header[name]["dtype"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        entry = self._header[name]
        offset, count = self._start + entry["data_offsets"][0], math.prod(entry["shape"])
        return np.fromfile(self.file, self.dtype(name), count, offset=offset).reshape(
            entry["shape"]
        )

    def __contains__(self, name: object) -> bool:
        return name in self.layout

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout)

    def __len__(self) -> int:
        return len(self.layout)

    def check(self, model: "Stored | None") -> None:
        """Raise `ValueError` unless these are sound weights with the layout of `model`."""
        if not self.layout:
            raise ValueError("it holds no weights")
        layouts = self.layout, (model or self).layout
        for name in sorted({*layouts[0], *layouts[1]}):
            found, wanted = (layout.get(name, "absent") for layout in layouts)
            if found != wanted:
                raise ValueError(f"{name} is {found}, but in the shared model {wanted}")
        self.check_values(model)

    def check_values(self, model: "Stored | None") -> None:
        """An infinity is sound only where `model` has it too, as in an attention mask."""
        for name in (*self, *self.extras):
            if (is_finite := np.isfinite(array := self[name])).all():
                continue
            is_known = model is not None and model.layout.get(name, "") == self.layout.get(name)
            # NaN equals nothing, not even itself.
            if not (is_finite | (array == (model if model and is_known else self)[name])).all():
                raise ValueError(f"{name} holds NaN or infinity")
