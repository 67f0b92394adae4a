"""Keeps hard examples as the files of a folder, which a Dataset of the format `folder` can name."""

import atexit
import errno
import hashlib
import os
import re
import threading
import time
from collections import OrderedDict, deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from trimtab.edge.folders import UNLABELLED
from trimtab.edge.worker import http
from trimtab.edge.worker.environment import WorkerError, outside, parameter, place_in, say
from trimtab.edge.worker.reporting import Courier, Report
from trimtab.jobtools.storage import Place

# The key in a report that says why examples cannot be kept.
PROBLEM = "keepError"
# The name holds the time, a digest and the size, so that a listing is enough to enforce the limits.
_NAME = re.compile(
    r"(?P<folder>[^/]+)/\d{8}T\d{12}-(?P<digest>[0-9a-f]{16})-(?P<size>\d+)"
    r"(?P<by_model>\.model-labelled)?\.\w+"
)
_CLASS = re.compile(r"[^./\0-\x1f][^/\0-\x1f]{0,99}")
_SUFFIXES = {b"\xff\xd8\xff": ".jpg", b"\x89PNG": ".png"}
_MOST_WAITING_BYTES, _LONGEST_ERROR = 2**24, 300
_LIST_SECONDS, _EXIT_SECONDS = 60, 5


def keep_example(data: Any, label: object = None) -> None:
    """Keep `data` in the folder that the job's `hardExampleMining.keep` names, if it names one.

    `bytes` are kept as they are, and other data as JSON. `label` is the class that a model gave.
    """
    if keeper := job_keeper():
        keeper.keep(data, label)


@cache
def job_keeper() -> "Keeper | None":
    return Keeper() if "HARD_EXAMPLES_URL" in os.environ else None


class Keeper:
    """It writes in the background, so that a slow or broken disk delays no answer."""

    def __init__(self) -> None:
        self._folder = _Folder(place_in("HARD_EXAMPLES_URL"))
        self._waiting, self._waiting_bytes = deque[tuple[bytes, str, str | None]](), 0
        self._changed, self._courier = threading.Condition(), Courier()
        self._problem: str | None = None
        threading.Thread(target=self._run, daemon=True).start()
        atexit.register(partial(self.flush, _EXIT_SECONDS))

    def keep(self, data: Any, label: object = None) -> None:
        try:
            example = *_encoded(data), None if label is None else _class(label)
        except (TypeError, WorkerError) as error:
            return self.complain(str(error))
        with self._changed:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                return self.complain("they come faster than they can be written")
            self._waiting.append(example)
            self._waiting_bytes += len(example[0])
            return self._changed.notify_all()

    def flush(self, timeout: float | None = None) -> None:
        """Wait until all examples have been written."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, timeout)

    def complain(self, problem: str) -> None:
        """Show `problem` in the job's status, until the next example is kept."""
        if (problem := problem[:_LONGEST_ERROR]) != self._problem:
            self._problem = problem
            if problem:
                say(f"cannot keep hard examples: {problem}")
            self._courier.take(Report("inference", "running", {PROBLEM: problem}))

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            try:
                self._folder.add(*self._waiting[0])
            except OSError as error:
                # With the file's name in it, each failure would be news, and cost a report.
                self.complain(f"{outside(self._folder.place.url)}: {error.strerror}")
            else:
                self.complain("")
            with self._changed:
                self._waiting_bytes -= len(self._waiting.popleft()[0])
                self._changed.notify_all()


class _Folder:
    """Beyond the limits the oldest examples go, but never one that somebody has labelled."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self._most_files = parameter("HARD_EXAMPLES_COUNT", 10_000)
        self._most_bytes = parameter("HARD_EXAMPLES_BYTES", 2**30)
        # The size of each file that may be deleted, oldest first, and their sum.
        self._sizes, self._size = OrderedDict[str, int](), 0
        self._by_digest: dict[str, str] = {}
        self._list_at = 0.0

    def add(self, content: bytes, suffix: str, label: str | None) -> None:
        """An example that is there already is not added again, though it may get its label."""
        if len(content) > self._most_bytes:
            raise OSError(errno.EFBIG, "an example is larger than maxSize")
        if time.monotonic() >= self._list_at:
            self._list()
        digest = hashlib.sha256(content).hexdigest()[:16]
        if known := self._by_digest.get(digest):
            if not (label and known.startswith(f"{UNLABELLED}/")):
                return
            self._delete(known)
        while self._size + len(content) > self._most_bytes or len(self._sizes) >= self._most_files:
            self._delete(next(iter(self._sizes)))
        stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{digest}-{len(content)}"
        name = f"{label}/{stem}.model-labelled{suffix}" if label else f"{UNLABELLED}/{stem}{suffix}"
        with (self.place / name).write() as file:
            file.write(content)
        self._note(name)

    def _list(self) -> None:
        """Other replicas write here too, and people move and delete files."""
        names = []
        with suppress(FileNotFoundError):
            names = self.place.files()
        self._sizes, self._size, self._by_digest = OrderedDict(), 0, {}
        for name in sorted(names, key=lambda each: each.rpartition("/")[2]):
            self._note(name)
        self._list_at = time.monotonic() + _LIST_SECONDS

    def _note(self, name: str) -> None:
        if parts := _NAME.fullmatch(name):
            self._by_digest[parts["digest"]] = name
            if parts["by_model"] or parts["folder"] == UNLABELLED:
                self._sizes[name] = int(parts["size"])
                self._size += self._sizes[name]

    def _delete(self, name: str) -> None:
        (self.place / name).remove()
        self._size -= self._sizes.pop(name)
        self._by_digest.pop(name.rpartition("/")[2].split("-")[1], None)


def _encoded(data: Any) -> tuple[bytes, str]:
    if not isinstance(data, bytes | bytearray):
        return http.to_json(data), ".json"
    return bytes(data), next((s for mark, s in _SUFFIXES.items() if data.startswith(mark)), ".bin")


def _class(label: Any) -> str:
    label = label.tolist() if hasattr(label, "tolist") else label
    if not isinstance(label, str | int) or label == UNLABELLED or not _CLASS.fullmatch(str(label)):
        raise WorkerError(f"the label {label!r} cannot be the name of a class's folder")
    return str(label)
