"""The train and eval workers of an incremental job."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from trimtab.edge.worker.bad_samples import without_bad_samples
from trimtab.edge.worker.dataset import Dataset, dataset_in
from trimtab.edge.worker.environment import WorkerError, existing, outside, place_in, required, say
from trimtab.edge.worker.reporting import Report
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import Place, place_at

M = TypeVar("M")
Save: TypeAlias = Callable[[M, Path], object]

# This file is written after a round's models, so that a restarted worker need not train again.
_RECEIPT = ".trained.json"


def train(
    fit: Callable[[M, Dataset], M],
    *,
    load: Callable[[Path], M],
    save: Save[M] | Mapping[str, Save[M]],
) -> None:
    """Train the latest model on this round's samples, store the result, and report it.

    `save(model, path)` writes a file or a directory, named as the initial model is. For several
    formats, map file names to such functions: each extension is then a format.

    If `fit` raises because of a few samples, it is called on parts of the dataset to find them,
    each time with a newly loaded model, and then on all the others.
    """
    heed_sigterm()
    output = place_in("MODEL_URL")
    # The key tells this round from the same round of an earlier job that used the directory.
    key = hashlib.sha256(f"receipt {os.environ.get('WORKER_TOKEN')}".encode()).hexdigest()
    if "WORKER_TOKEN" in os.environ and (results := (receipt := _receipt(output)).get(key)):
        say("this round's model was already stored")
        told = receipt.get("message", "")
    else:
        base = existing(required("BASE_MODEL_URL"), "model")
        dataset = dataset_in("TRAIN_DATASET_URL")
        model, told = without_bad_samples(lambda part: fit(load(base), part), dataset)
        if model is None:
            raise WorkerError("the function given to `train` must return the model")
        if isinstance(save, Mapping):
            results = [_store(model, each, output / name) for name, each in save.items()]
        else:
            results = [_store(model, save, output / base.name, os.environ.get("MODEL_FORMAT"))]
        with (output / _RECEIPT).write() as file:
            file.write(json.dumps({key: results, "message": told}).encode())
    Report("train", "completed", {"message": told} if told else {}, results).deliver()


def evaluate(
    score: Callable[[M, Dataset], Mapping[str, Any]], *, load: Callable[[Path], M]
) -> None:
    """Score the new model and the deployed one on the held-out samples, and report both.

    `score` returns numbers, or lists of numbers, by name.
    """
    heed_sigterm()
    dataset = dataset_in("TEST_DATASET_URL")
    models = [(e, existing(e, "model")) for e in map(required, ("NEW_MODEL_URL", "OLD_MODEL_URL"))]

    def score_both(part: Dataset) -> list[dict[str, Any]]:
        return [{"url": outside(url), "metrics": score(load(path), part)} for url, path in models]

    results, told = without_bad_samples(score_both, dataset)
    if not all(isinstance(each["metrics"], Mapping) for each in results):
        raise WorkerError("the function given to `evaluate` must return metrics by name")
    Report("eval", "completed", {"message": told} if told else {}, results).deliver()


def _store(model: M, save: Save[M], target: Place, format: str | None = None) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, Path(target.url).name)
        save(model, draft)
        if not draft.exists():
            raise WorkerError(f"`save` was to write {draft.name}, and did not")
        target.take(place_at(str(draft)))
    return {"url": outside(target.url), "format": format or draft.suffix.removeprefix(".")}


def _receipt(output: Place) -> dict[str, Any]:
    try:
        with (output / _RECEIPT).open() as file:
            return dict(json.loads(file.read()))
    except FileNotFoundError:
        return {}
