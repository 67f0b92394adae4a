"""Keeps on a JobSet the runtime that it was made from.

A job thus resumes as it began, even if its runtime was edited or deleted meanwhile, and this
costs neither a write nor a finalizer.
"""

import json

from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainingRuntimeSpec

_ANNOTATION = "trimtab.dev/runtime"


def store(jobset: JobSet, spec: TrainingRuntimeSpec) -> None:
    text = json.dumps(spec.to_dict(), separators=(",", ":"), sort_keys=True)
    jobset.metadata.annotations[_ANNOTATION] = text


def load(jobset: JobSet) -> TrainingRuntimeSpec | None:
    """`None` for a JobSet that another controller made."""
    text = jobset.metadata.annotations.get(_ANNOTATION)
    return TrainingRuntimeSpec.from_json(text) if text else None
