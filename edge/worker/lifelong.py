"""The workers of a lifelong job, which keeps a model for each task.

The knowledge is a directory with the models and an index. Each stage writes a whole new one, so no
stage changes what another has stored.
"""

import hashlib
import json
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from trimtab.edge.worker.bad_samples import without_bad_samples
from trimtab.edge.worker.dataset import Dataset, dataset_in, opened
from trimtab.edge.worker.environment import WorkerError, existing, parameter, place_in, required
from trimtab.edge.worker.reporting import Report
from trimtab.edge.worker.serving import announce_readiness
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import place_at

__all__ = ["evaluate", "served", "train"]

M = TypeVar("M")
TaskOf: TypeAlias = Callable[[list[str]], str]

_INDEX, _VERSION = "index.json", 1
# Each task is named in a report, which may have 128 KiB.
_MOST_TASKS, _LONGEST_NAME = 250, 63


@dataclass(frozen=True)
class _Task:
    directory: Path
    """The knowledge that has the model."""
    file: str
    round: int
    samples: int

    @property
    def path(self) -> Path:
        return self.directory / self.file


def train(
    fit: Callable[[M | None, Dataset], M],
    *,
    task_of: TaskOf,
    load: Callable[[Path], M],
    save: Callable[[M, Path], object],
    file_name: str = "model",
) -> None:
    """Train a model for each task that has new samples, and carry the other tasks' models over.

    `task_of(fields)` names a sample's task. `fit` gets the task's latest model, or `None` for a new
    task, and the task's samples. `save(model, path)` writes a file or directory called `file_name`.
    """
    heed_sigterm()
    known, round = _read(os.environ.get("KNOWLEDGE_URL")), parameter("MODEL_ROUND", 1)

    def fit_each(dataset: Dataset) -> dict[str, _Task]:
        tasks, drafts = dict(known), Path(tempfile.mkdtemp(dir=scratch))
        for name, part in _by_task(dataset, task_of):
            earlier = known.get(name)
            if (model := fit(load(earlier.path) if earlier else None, part)) is None:
                raise WorkerError("the function given to `train` must return the model")
            file = f"{hashlib.sha256(name.encode()).hexdigest()[:16]}-{round}/{file_name}"
            task = _Task(drafts, file, round, len(part) + (earlier.samples if earlier else 0))
            task.path.parent.mkdir(parents=True)
            save(model, task.path)
            if not task.path.exists():
                raise WorkerError(f"`save` was to write {file_name}, and did not")
            tasks[name] = task
        return tasks

    with tempfile.TemporaryDirectory() as scratch:
        tasks, told = without_bad_samples(fit_each, dataset_in("TRAIN_DATASET_URL"))
        if len(tasks) > _MOST_TASKS:
            raise WorkerError(f"there are {len(tasks)} tasks, and a job may have {_MOST_TASKS}")
        result = _write(tasks)
    Report("train", "completed", {"message": told}, [result]).deliver()


def evaluate(
    score: Callable[[M, Dataset], float],
    *,
    task_of: TaskOf,
    load: Callable[[Path], M],
    minimize: bool = False,
) -> None:
    """Score each task on its held-out samples, and choose between its new and its served model.

    A new model replaces a served one only if it is shown to be no worse. A higher score is better,
    unless `minimize` is set.
    """
    heed_sigterm()
    trained, old = _read(required("KNOWLEDGE_URL")), _read(os.environ.get("SERVED_KNOWLEDGE_URL"))

    def score_each(dataset: Dataset) -> dict[str, float]:
        """The scores by the model's file, which tells the task and the round."""
        scores: dict[str, float] = {}
        for name, part in _by_task(dataset, task_of):
            models = {each[name].file: each[name].path for each in (trained, old) if name in each}
            scores |= {file: _number(score(load(path), part)) for file, path in models.items()}
        return scores

    scores, told = without_bad_samples(score_each, dataset_in("TEST_DATASET_URL"))
    verdicts = {
        name: _choose(task, old.get(name), scores, minimize) for name, task in trained.items()
    }
    chosen = {name: task for name, (task, _) in verdicts.items()}
    metrics = {n: scores[t.file] for n, t in chosen.items() if math.isfinite(_score(t, scores))}
    described = [
        {"name": name, "round": t.round, "samples": t.samples, "score": metrics.get(name)}
        | {"message": verdicts[name][1]}
        for name, t in chosen.items()
    ]
    is_changed = any(name not in old or old[name].file != t.file for name, t in chosen.items())
    info = {"message": told, "tasks": described, "isChanged": is_changed}
    Report("eval", "completed", info, [_write(chosen) | {"metrics": metrics}]).deliver()


def served(load: Callable[[Path], M]) -> dict[str, M]:
    """The deployed model of each task. A task that is not among them is unseen."""
    heed_sigterm()
    tasks = _read(required("SERVED_KNOWLEDGE_URL"))
    models = {name: load(task.path) for name, task in tasks.items()}
    announce_readiness()
    return models


def _choose(
    new: _Task, old: _Task | None, scores: Mapping[str, float], minimize: bool
) -> tuple[_Task, str]:
    """The model to serve, and why. There is no reason for a task that was not trained."""
    if old is None:
        return new, "learned"
    if old.file == new.file:
        return old, ""
    if new.file not in scores:
        return old, "kept, as no held-out sample can judge the new model"
    after, before = scores[new.file], scores[old.file]
    if math.isnan(after) or (after > before if minimize else after < before):
        return old, f"kept, as the new model scores {after:.4g} against {before:.4g}"
    return new, f"replaced, as the new model scores {after:.4g} against {before:.4g}"


def _score(task: _Task, scores: Mapping[str, float]) -> float:
    return scores.get(task.file, math.nan)


def _number(score: Any) -> float:
    try:
        return float(score)
    except (TypeError, ValueError):
        raise WorkerError("the function given to `evaluate` must return one number") from None


def _by_task(dataset: Dataset, task_of: TaskOf) -> Iterator[tuple[str, Dataset]]:
    lines = defaultdict[str, list[bytes]](list)
    with opened(dataset) as file:
        header = [file.header] if file.header else []
        samples = [(each, file.fields(each)) for block, _ in file.blocks() for each in block]
    for line, fields in samples:
        name = task_of(fields)
        if not (isinstance(name, str) and 0 < len(name.encode()) <= _LONGEST_NAME):
            problem = f"a text of 1 to {_LONGEST_NAME} bytes, not {name!r:.80}"
            raise WorkerError(f"`task_of` must return {problem}")
        lines[name].append(line)
    directory = dataset.directory or dataset.path.parent
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(sorted(lines)):
            (path := Path(scratch, f"{number}-{dataset.path.name}")).write_bytes(
                b"\n".join([*header, *lines[name], b""])
            )
            yield name, replace(dataset, path=path, directory=directory)


def _read(directory: str | None) -> dict[str, _Task]:
    if not directory:
        return {}
    index = json.loads(existing(f"{directory}/{_INDEX}", "knowledge").read_bytes())
    if (version := index["version"]) != _VERSION:
        raise WorkerError(f"the knowledge has version {version}, and this library reads {_VERSION}")
    return {name: _Task(Path(directory), **fields) for name, fields in index["tasks"].items()}


def _write(tasks: Mapping[str, _Task]) -> dict[str, Any]:
    """Store the knowledge as the stage's output, and describe it for the report."""
    output, entries = place_in("OUTPUT_URL"), {}
    for name, task in tasks.items():
        (output / task.file).take(place_at(str(task.path.absolute())))
        entries[name] = {key: value for key, value in asdict(task).items() if key != "directory"}
    with (output / _INDEX).write() as file:
        file.write(json.dumps({"version": _VERSION, "tasks": entries}, indent=1).encode())
    return {"url": (output / _INDEX).url, "format": "json"}
