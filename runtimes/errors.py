"""How a build is refused."""

from collections.abc import Iterable

from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.errors import TerminalError


class InvalidTrainJob(TerminalError):
    """The job cannot run with its runtime. The text names each field at fault."""


def refuse(problems: Iterable[str]) -> None:
    if text := "; ".join(problems):
        raise InvalidTrainJob(text)


def in_runtime(job: TrainJob, problem: str) -> str:
    """Blames the job's runtime for a problem that starts with the path of one of its fields."""
    reference = job.spec.runtime_ref
    return f"spec.runtimeRef: {reference.kind} {reference.name}: {problem}"
