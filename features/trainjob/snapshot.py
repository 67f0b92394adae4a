"""Keeps on a job's workload the runtime that it was made from.

A job thus resumes as it began, even if its runtime was edited meanwhile, and this costs no write.
"""

import json
from dataclasses import dataclass

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import AnyRuntime, TrainingRuntime, TrainJob
from trimtab.controller import TerminalError
from trimtab.runtimes.annotations import MAX_NODES, MIN_NODES, START_SSHD, TARGET

ANNOTATION = "trimtab.dev/runtime"
# A job of version 1 is built by the first rules: see `Info.has_first_rules`.
_VERSION = 2
# These annotations shape the workload, so the snapshot keeps them too.
_SHAPING = (TARGET, MIN_NODES, MAX_NODES, START_SSHD)


@dataclass(frozen=True)
class Snapshot:
    runtime: AnyRuntime
    has_first_rules: bool = False


def store(workload: Resource, job: TrainJob, kept: Snapshot) -> None:
    runtime = kept.runtime
    given = runtime.metadata.annotations | job.metadata.annotations
    annotations = {key: given[key] for key in _SHAPING if key in given}
    version = 1 if kept.has_first_rules else _VERSION
    snapshot = {"version": version, "spec": runtime.spec.to_dict(), "annotations": annotations}
    text = json.dumps(snapshot, separators=(",", ":"), sort_keys=True)
    workload.metadata.annotations[ANNOTATION] = text


def load(workload: Resource) -> Snapshot | None:
    """`None` for a workload that another controller made."""
    if not (text := workload.metadata.annotations.get(ANNOTATION)):
        return None
    try:
        match json.loads(text):
            case {"version": version, "spec": spec, **rest} if version in (1, _VERSION):
                runtime = TrainingRuntime.from_dict({"metadata": rest, "spec": spec})
                return Snapshot(runtime, has_first_rules=version == 1)
        why = f"it is not of version 1 or {_VERSION}; did a later trimtab write it?"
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
