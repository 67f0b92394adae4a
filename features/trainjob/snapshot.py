"""Keeps on a job's workload the runtime that it was made from.

A job thus resumes as it began, even if its runtime was edited meanwhile, and this costs no write.
"""

import json

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import AnyRuntime, TrainingRuntime, TrainJob
from trimtab.controller import TerminalError
from trimtab.runtimes.annotations import MAX_NODES, MIN_NODES, START_SSHD, TARGET

ANNOTATION = "trimtab.dev/runtime"
_VERSION = 1
# These annotations shape the workload, so the snapshot keeps them too.
_SHAPING = (TARGET, MIN_NODES, MAX_NODES, START_SSHD)


def store(workload: Resource, job: TrainJob, runtime: AnyRuntime) -> None:
    given = runtime.metadata.annotations | job.metadata.annotations
    annotations = {key: given[key] for key in _SHAPING if key in given}
    snapshot = {"version": _VERSION, "spec": runtime.spec.to_dict(), "annotations": annotations}
    text = json.dumps(snapshot, separators=(",", ":"), sort_keys=True)
    workload.metadata.annotations[ANNOTATION] = text


def load(workload: Resource) -> AnyRuntime | None:
    """`None` for a workload that another controller made."""
    if not (text := workload.metadata.annotations.get(ANNOTATION)):
        return None
    try:
        match json.loads(text):
            case {"version": version, "spec": spec, **rest} if version == _VERSION:
                return TrainingRuntime.from_dict({"metadata": rest, "spec": spec})
        why = f"it is not of version {_VERSION}; did a later trimtab write it?"
    except (ValueError, RecursionError) as error:
        why = str(error)
    where = f"{workload.kind} {workload.name}"
    raise TerminalError(f"cannot read the annotation {ANNOTATION} of {where}: {why}")


def as_it_began(job: TrainJob) -> TrainJob:
    """A copy without the annotations that would win over those of a loaded runtime."""
    copy = job.model_copy(deep=True)
    for key in _SHAPING:
        copy.metadata.annotations.pop(key, None)
    return copy
