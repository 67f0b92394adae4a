"""The samples that a worker is given."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from trimtab.edge import folders
from trimtab.edge.samples import SampleFile
from trimtab.edge.worker.environment import WorkerError, existing, outside, required, say
from trimtab.jobtools.storage import place_at, urls

SETTLED_SECONDS: float = 2


@dataclass(frozen=True)
class Dataset:
    """Iterate over it for each sample's fields: a txt line's words, or a CSV record's cells.

    A sample of a folder has two fields: a name to give to `file`, and the class.
    """

    path: Path
    """The file or folder, for a script that reads it with a library of its own."""
    format: str = "txt"
    directory: Path | None = None
    """The directory of the files that samples name. By default it is the directory of `path`."""

    def __iter__(self) -> Iterator[list[str]]:
        with opened(self) as file:
            for samples, _ in file.blocks():
                yield from map(file.fields, samples)
            if file.has_unfinished_sample:
                say(f"leaving out the last sample of {self.path}: it is not whole yet")

    def __len__(self) -> int:
        with opened(self) as file:
            return sum(len(samples) for samples, _ in file.blocks())

    @property
    def columns(self) -> list[str]:
        """A CSV file's header."""
        with opened(self) as file:
            return file.fields(file.header) if file.header else []

    def file(self, name: str) -> Path:
        """The file that a sample names. Raises `WorkerError` if it is outside the directory."""
        if not urls.is_relative(name):
            raise WorkerError(f"the sample {name!r} lies outside the dataset's directory")
        return (self.directory or Path(self.path).parent) / name


@contextmanager
def opened(dataset: Dataset) -> Iterator[SampleFile]:
    try:
        if folders.is_folder(dataset.format):
            rows = folders.list_samples(place_at(str(Path(dataset.path).absolute()))).rows
            yield SampleFile(io.BytesIO(folders.as_csv([folders.COLUMNS, *rows])), "csv")
            return
        with Path(dataset.path).open("rb") as file:
            samples = SampleFile(file, dataset.format)
            samples.is_settled = _has_stopped_changing(file, samples.size)
            yield samples
    except ValueError as error:
        raise WorkerError(f"{outside(str(dataset.path))}: {error}") from None


def _has_stopped_changing(file: BinaryIO, size: int) -> bool:
    """It waits a moment to see, if the file is new and its last line is not ended."""
    file.seek(max(size - 2, 0))
    if file.read(2).rstrip(b"\0").endswith((b"\n", b"\r")):
        return False
    age = time.time() - os.fstat(file.fileno()).st_mtime
    time.sleep(min(max(SETTLED_SECONDS - age, 0), SETTLED_SECONDS))
    return os.fstat(file.fileno()).st_size == size


def dataset_in(variable: str) -> Dataset:
    path = existing(required(variable), "dataset")
    original = Path(os.environ.get("ORIGINAL_DATASET_URL") or path)
    return Dataset(path, os.environ.get("DATASET_FORMAT") or "txt", original.parent)
