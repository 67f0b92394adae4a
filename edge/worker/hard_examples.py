"""Keeps hard examples as the files of a folder, which a Dataset of the format `folder` can name."""

import atexit
import hashlib
import queue
import re
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from trimtab.edge.folders import UNLABELLED
from trimtab.edge.worker import http
from trimtab.edge.worker.environment import WorkerError, parameter, place_in, say
from trimtab.edge.worker.reporting import Courier, Report
from trimtab.jobtools.storage import explain

# The key in a report that says why examples cannot be kept.
PROBLEM = "keepError"
_MODEL_LABELLED = ".model-labelled"
# The name holds the time, a digest and the size, so that a listing is enough to enforce the limits.
_NAME = re.compile(r"([^/]+)/(\d{8}T\d{12})-([0-9a-f]{16})-(\d+)(\.model-labelled)?\.\w+")
_CLASS = re.compile(r"[^./\0][^/\0]{0,99}")
_SUFFIXES = {b"\xff\xd8\xff": ".jpg", b"\x89PNG": ".png"}
_MOST_WAITING, _LIST_SECONDS, _EXIT_SECONDS, _LONGEST_ERROR = 256, 60, 5, 300


class HardExamples:
    """The folder that the job's `hardExampleMining.keep` names.

    It is written in the background, so that a slow or broken disk delays no answer. Beyond the
    limits the oldest examples go, but never one that somebody has moved into a class.
    """

    def __init__(self) -> None:
        self._folder = place_in("HARD_EXAMPLES_URL")
        self._most_files = parameter("HARD_EXAMPLES_COUNT", 10_000)
        self._most_bytes = parameter("HARD_EXAMPLES_BYTES", 2**30)
        self._waiting = queue.Queue[tuple[bytes, str, str | None]](_MOST_WAITING)
        self._courier = Courier()
        self._problem: str | None = None
        # The size of each file that may be deleted, oldest first, and the digests of all files.
        self._sizes: dict[str, int] = {}
        self._digests: set[str] = set()
        self._list_at = 0.0
        threading.Thread(target=self._run, daemon=True).start()
        atexit.register(self.flush, _EXIT_SECONDS)

    def keep(self, data: Any, label: object = None) -> None:
        """Keep `bytes` as they are, and other data as JSON. `label` is a model's class for it."""
        try:
            content, suffix = _encoded(data)
            self._waiting.put_nowait((content, suffix, None if label is None else _class(label)))
        except queue.Full:
            self.complain("they come faster than they can be written, so some are not kept")
        except (TypeError, WorkerError) as error:
            self.complain(str(error))

    def flush(self, timeout: float | None = None) -> None:
        """Wait until all examples have been written."""
        with self._waiting.all_tasks_done:
            self._waiting.all_tasks_done.wait_for(
                lambda: not self._waiting.unfinished_tasks, timeout
            )

    def complain(self, problem: str) -> None:
        """Show `problem` in the job's status, until the next example is kept."""
        if (problem := problem[:_LONGEST_ERROR]) != self._problem:
            self._problem = problem
            if problem:
                say(f"cannot keep hard examples: {problem}")
            self._courier.take(Report("inference", "running", {PROBLEM: problem}))

    def _run(self) -> None:
        while True:
            example = self._waiting.get()
            try:
                self._write(*example)
            except (OSError, ValueError) as error:
                self.complain(explain(error))
            else:
                self.complain("")
            self._waiting.task_done()

    def _write(self, content: bytes, suffix: str, label: str | None) -> None:
        if len(content) > self._most_bytes:
            raise ValueError(f"one has {len(content)} bytes, which is more than maxSize")
        if time.monotonic() >= self._list_at:
            self._list()
        if (digest := hashlib.sha256(content).hexdigest()[:16]) in self._digests:
            return
        room = self._most_bytes - len(content) - sum(self._sizes.values())
        while room < 0 or len(self._sizes) >= self._most_files:
            (self._folder / (oldest := next(iter(self._sizes)))).remove()
            room += self._sizes.pop(oldest)
        stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{digest}-{len(content)}"
        name = f"{label}/{stem}{_MODEL_LABELLED}" if label else f"{UNLABELLED}/{stem}"
        with (self._folder / f"{name}{suffix}").write() as file:
            file.write(content)
        self._sizes[f"{name}{suffix}"] = len(content)
        self._digests.add(digest)

    def _list(self) -> None:
        """Other replicas write here too, and people move and delete files."""
        names = []
        with suppress(FileNotFoundError):
            names = self._folder.files()
        found = sorted(filter(None, map(_NAME.fullmatch, names)), key=lambda each: each[2])
        self._sizes = {e[0]: int(e[4]) for e in found if e[1] == UNLABELLED or e[5]}
        self._digests = {each[3] for each in found}
        self._list_at = time.monotonic() + _LIST_SECONDS


def _encoded(data: Any) -> tuple[bytes, str]:
    if not isinstance(data, bytes | bytearray):
        return http.to_json(data), ".json"
    return bytes(data), next((s for mark, s in _SUFFIXES.items() if data.startswith(mark)), ".bin")


def _class(label: Any) -> str:
    label = label.tolist() if hasattr(label, "tolist") else label
    if not isinstance(label, str | int) or label == UNLABELLED or not _CLASS.fullmatch(str(label)):
        raise WorkerError(f"the label {label!r} cannot be the name of a class's folder")
    return str(label)
