"""Keeps on a JobSet the runtime that it was made from.

A job thus resumes as it began, even if its runtime was edited or deleted meanwhile, and this
costs neither a write nor a finalizer.
"""

import json

from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainingRuntimeSpec
from trimtab.controller import TerminalError

_ANNOTATION = "trimtab.dev/runtime"
_VERSION = 1


def store(jobset: JobSet, spec: TrainingRuntimeSpec) -> None:
    snapshot = {"version": _VERSION, "spec": spec.to_dict()}
    text = json.dumps(snapshot, separators=(",", ":"), sort_keys=True)
    jobset.metadata.annotations[_ANNOTATION] = text


def load(jobset: JobSet) -> TrainingRuntimeSpec | None:
    """`None` for a JobSet that another controller made."""
    if not (text := jobset.metadata.annotations.get(_ANNOTATION)):
        return None
    try:
        match json.loads(text):
            case {"version": version, "spec": spec} if version == _VERSION:
                return TrainingRuntimeSpec.from_dict(spec)
        why = f"it is not of version {_VERSION}; did a later trimtab write it?"
    except ValueError as error:
        why = str(error)
    raise TerminalError(f"cannot read the annotation {_ANNOTATION} of JobSet {jobset.name}: {why}")
