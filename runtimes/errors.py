"""How a build is refused."""

from collections.abc import Iterable
from itertools import islice

from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.errors import TerminalError

_MOST_LISTED = 30


class InvalidTrainJob(TerminalError):
    """The job cannot run with its runtime. The text names each field at fault."""


def listed(problems: Iterable[str]) -> str:
    """Join the first problems into one line. The rest of the iterable is not consumed."""
    first = list(islice(problems, _MOST_LISTED + 1))
    return "; ".join([*first[:_MOST_LISTED], *["and more"] * (len(first) > _MOST_LISTED)])


def refuse(problems: Iterable[str]) -> None:
    if text := listed(problems):
        raise InvalidTrainJob(text)


def in_runtime(job: TrainJob, problem: str) -> str:
    """Blames the job's runtime for a problem that starts with the path of one of its fields."""
    reference = job.spec.runtime_ref
    return f"spec.runtimeRef: {reference.kind} {reference.name}: {problem}"
