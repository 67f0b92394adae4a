"""The samples that a worker is given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trimtab.edge.samples import SampleFile
from trimtab.edge.worker.environment import WorkerError, existing, outside, required, say
from trimtab.jobtools.storage import urls


@dataclass(frozen=True)
class Dataset:
    """Iterate over it for each sample's fields: a txt line's words, or a CSV record's cells."""

    path: Path
    """The file, for a script that reads it with a library of its own."""
    format: str = "txt"
    directory: Path | None = None
    """The directory of the files that samples name. By default it is the directory of `path`."""

    def __iter__(self) -> Iterator[list[str]]:
        with self._opened() as file:
            for samples, _ in file.blocks():
                yield from map(file.fields, samples)
            if file.has_unfinished_sample:
                say(f"leaving out the last sample of {self.path}: its line or quote is not ended")

    def __len__(self) -> int:
        with self._opened() as file:
            return sum(len(samples) for samples, _ in file.blocks())

    @property
    def columns(self) -> list[str]:
        """A CSV file's header."""
        with self._opened() as file:
            return file.fields(file.header) if file.header else []

    def file(self, name: str) -> Path:
        """The file that a sample names. Raises `WorkerError` if it is outside the directory."""
        if not urls.is_relative(name):
            raise WorkerError(f"the sample {name!r} lies outside the dataset's directory")
        return (self.directory or Path(self.path).parent) / name

    @contextmanager
    def _opened(self) -> Iterator[SampleFile]:
        with Path(self.path).open("rb") as file:
            try:
                yield SampleFile(file, self.format)
            except ValueError as error:
                raise WorkerError(f"{outside(str(self.path))}: {error}") from None


def dataset_in(variable: str) -> Dataset:
    path = existing(required(variable), "dataset")
    original = Path(os.environ.get("ORIGINAL_DATASET_URL") or path)
    return Dataset(path, os.environ.get("DATASET_FORMAT") or "txt", original.parent)
