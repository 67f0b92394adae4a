"""Weights, and their form in files and on the wire: safetensors, which can hold no code."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from trimtab.edge.worker.http import to_json

Weights: TypeAlias = Mapping[str, NDArray[Any]]

_NOTES = "trimtab"


@dataclass(frozen=True)
class Update:
    """What one trainer made of one round. `metrics` are numbers by name."""

    weights: Weights
    samples: int
    metrics: Mapping[str, float] = field(default_factory=dict)


def store(weights: Mapping[str, Any], file: Path, notes: Mapping[str, Any] | None = None) -> None:
    """`weights` may hold anything that numpy can read, such as tensors on the CPU."""
    arrays = {name: np.asarray(each, order="C") for name, each in weights.items()}
    save_file(arrays, file, {_NOTES: to_json(notes).decode()} if notes else None)


class Stored(Mapping[str, NDArray[Any]]):
    """Reads each array only on demand. Raises `ValueError` if the file is not safetensors."""

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise ValueError("it is no file")
        self.file, self.size = file, file.stat().st_size
        try:
            with safe_open(file, "numpy") as opened:
                slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
                self.layout = {n: f"{s.get_dtype()}{s.get_shape()}" for n, s in slices.items()}
                notes = json.loads((opened.metadata() or {}).get(_NOTES, "{}"))
        except SafetensorError as error:
            raise ValueError(f"it is no safetensors file ({error})") from None
        self.notes: dict[str, Any] = notes if isinstance(notes, dict) else {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.layout:
            raise KeyError(name)
        with safe_open(self.file, "numpy") as opened:
            array: NDArray[Any] = opened.get_tensor(name)
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout)

    def __len__(self) -> int:
        return len(self.layout)

    def check(self, model: "Stored | None") -> None:
        """Raise `ValueError` unless these are finite weights with the layout of `model`."""
        if not self.layout:
            raise ValueError("it holds no weights")
        layouts = self.layout, (model or self).layout
        for name in sorted({*layouts[0], *layouts[1]}):
            found, wanted = (layout.get(name, "absent") for layout in layouts)
            if found != wanted:
                raise ValueError(f"{name} is {found}, but in the shared model {wanted}")
        for name in self:
            try:
                is_finite = np.isfinite(self[name]).all()
            except (TypeError, AttributeError):
                raise ValueError(f"{name} is {self.layout[name]}, which numpy lacks") from None
            if not is_finite:
                raise ValueError(f"{name} holds NaN or infinity")
