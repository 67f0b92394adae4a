"""Carries out a trainer's orders with the functions of its script."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from trimtab.edge.folders import is_folder
from trimtab.edge.worker.dataset import Dataset, opened
from trimtab.edge.worker.environment import WorkerError
from trimtab.edge.worker.federated.exchange import decoded
from trimtab.edge.worker.federated.tensors import as_array, cast, for_script, is_narrow
from trimtab.edge.worker.federated.weights import Stored, Update, Weights, store

Turn: TypeAlias = Mapping[str, Any]


class Declined(Exception):
    """The trainer has no reply to an order. With no text, it has no function for the task."""


class Learner(Protocol):
    def initial(self, turn: Turn) -> Weights | None: ...

    def reply(self, turn: Turn, shared: Stored, file: Path) -> None: ...


def config_in(turn: Turn) -> dict[str, Any]:
    return dict(decoded(turn["config"])) if "config" in turn else {"server-round": turn["round"]}


@dataclass
class Script:
    fit: Callable[..., Update]
    evaluate: Callable[..., Mapping[str, float]] | None
    dataset: Dataset
    held_out: float
    first: Weights | None

    def __post_init__(self) -> None:
        if not 0 <= self.held_out < 1:
            raise WorkerError(f"held_out is {self.held_out}, and must be at least 0 and below 1")

    def initial(self, turn: Turn) -> Weights | None:
        return self.first

    def reply(self, turn: Turn, shared: Stored, file: Path) -> None:
        task = turn["task"].partition(".")[0]
        if task == "train":
            with self._part(is_held_out=False) as dataset:
                self._keep(self._call(self.fit, turn, shared, dataset), shared, file)
        elif task == "evaluate" and self.evaluate:
            with self._part(is_held_out=True) as dataset:
                if not (samples := len(dataset)):
                    raise Declined("it has too few samples to hold any out")
                metrics = self._call(self.evaluate, turn, shared, dataset)
            store({}, file, {"samples": samples, "metrics": metrics})
        else:
            raise Declined

    def _call(self, work: Callable[..., Any], turn: Turn, shared: Stored, dataset: Dataset) -> Any:
        config = [config_in(turn)] if _needs_config(work) else []
        return work(for_script(shared, self.first or {}), dataset, *config)

    def _keep(self, update: Update, shared: Stored, file: Path) -> None:
        if not isinstance(update, Update):
            raise WorkerError("the function given to `federated.train` must return an Update")
        weights = {name: as_array(name, each) for name, each in update.weights.items()}
        # Arithmetic widens a narrow type, and a PyTorch script was given it as float32.
        for name in (each for each in weights if each in shared and is_narrow(shared.dtype(each))):
            weights[name] = cast(weights[name], shared.dtype(name))
        notes = {"samples": update.samples, "metrics": update.metrics}
        store(weights, file, notes | {"evaluates": self.evaluate is not None})

    @contextmanager
    def _part(self, *, is_held_out: bool) -> Iterator[Dataset]:
        """A sample's part follows from its text, so it stays there as the dataset changes."""
        if not self.held_out:
            yield self.dataset
            return
        whole = Path(self.dataset.path)
        with tempfile.TemporaryDirectory() as scratch:
            with opened(self.dataset) as file, Path(scratch, whole.name).open("wb") as part:
                part.write(file.header + b"\n" if file.header else b"")
                for sample in (each for block, _ in file.blocks() for each in block):
                    lot = int.from_bytes(hashlib.sha256(sample).digest()) / 2**256
                    if (lot < self.held_out) == is_held_out:
                        part.write(sample + b"\n")
            format = "csv" if is_folder(self.dataset.format) else self.dataset.format
            yield Dataset(Path(scratch, whole.name), format, self.dataset.directory or whole.parent)


def _needs_config(work: Callable[..., Any]) -> bool:
    """A third parameter that has a default is the script's own affair."""
    try:
        inspect.signature(work, follow_wrapped=False).bind(None, None)
    except TypeError:
        return True
    return False
