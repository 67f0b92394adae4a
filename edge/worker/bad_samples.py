"""Finds the few samples on which a script fails, so that it can go on without them."""

import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from trimtab.edge.folders import is_folder
from trimtab.edge.worker.dataset import Dataset, opened
from trimtab.edge.worker.environment import say

T = TypeVar("T")

# Many bad samples are a fault of the dataset, which its owner must see.
_MOST_LEFT_OUT = 10
# Each part that is tried has this many good samples too, as a sample may be bad only beside others.
_COMPANY = 8
# No sample causes these.
_NOT_THE_SAMPLES = (ImportError, MemoryError, NameError, SyntaxError)


def without_bad_samples(work: Callable[[Dataset], T], dataset: Dataset) -> tuple[T, str]:
    """The result of `work`, and a sentence on what was left out, if anything was.

    If the failure cannot be laid on a few samples, it is raised.
    """
    try:
        return work(dataset), ""
    except _NOT_THE_SAMPLES:
        raise
    except Exception as error:
        say(f"looking for a sample that causes {_described(error)}")
        with tempfile.TemporaryDirectory() as scratch:
            if found := _Search(work, dataset, Path(scratch)).run(error):
                return found
        raise


class _Search(Generic[T]):
    def __init__(self, work: Callable[[Dataset], T], dataset: Dataset, scratch: Path) -> None:
        self._work, self._name = work, Path(dataset.path).name
        directory = dataset.directory or Path(dataset.path).parent
        format = "csv" if is_folder(dataset.format) else dataset.format
        self._part = Dataset(scratch / self._name, format, directory)
        with opened(dataset) as file:
            self._header = [file.header] if file.header else []
            self._samples = [each for block, _ in file.blocks() for each in block]

    def run(self, error: Exception) -> tuple[T, str] | None:
        kept, reasons = list(range(len(self._samples))), list[str]()
        while len(reasons) < min(_MOST_LEFT_OUT, len(kept) // 2):
            if (bad := self._culprit(kept, error)) is None:
                return None
            kept.remove(bad)
            reasons.append(f"sample {bad + 1} ({_described(error)})")
            try:
                result = self._work_on(kept)
            except Exception as next_error:
                error = next_error
            else:
                say(told := f"left out of {self._name}, as the script fails: {'; '.join(reasons)}")
                return result, told
        return None

    def _culprit(self, numbers: list[int], error: Exception) -> int | None:
        """It tries one half of the suspects at a time, which costs about one more training."""
        size, middle = min(_COMPANY, len(numbers) // 4 or 1), len(numbers) // 2
        groups = numbers[-size:], numbers[:size], numbers[middle : middle + size]
        good = next((each for each in groups if not self._fails(each, error)), None)
        if good is None:
            return None
        suspects = [each for each in numbers if each not in good]
        while len(suspects) > 1:
            first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            suspects = first if self._fails(first + good, error) else second
        if not self._fails(suspects + good, error):
            return None
        # If every sample fails there, the fault lies in the script or in the size of the part.
        others = [each for each in numbers if each not in (*suspects, *good)]
        is_alone = any(not self._fails([each, *good], error) for each in others[:1] + others[-1:])
        return suspects[0] if is_alone else None

    def _fails(self, numbers: list[int], like: Exception) -> bool:
        """Whether it fails in the same way. A small part may fail for reasons of its own."""
        try:
            self._work_on(numbers)
        except Exception as error:
            return _origin(error) == _origin(like)
        return False

    def _work_on(self, numbers: list[int]) -> T:
        lines = [*self._header, *(self._samples[each] for each in sorted(numbers))]
        self._part.path.write_bytes(b"\n".join([*lines, b""]))
        return self._work(self._part)


def _origin(error: Exception) -> tuple[type, str, int | None]:
    last = traceback.extract_tb(error.__traceback__)[-1]
    return type(error), last.filename, last.lineno


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:150]
