"""Why this controller cannot run a JobSet."""

from collections.abc import Iterator
from itertools import chain

from trimtab.apis.jobset import validation
from trimtab.apis.jobset.v1alpha2 import DEFAULT_CONTROLLER, JobSet
from trimtab.controller import TerminalError
from trimtab.runtimes.errors import listed
from trimtab.runtimes.sizes import ALL_CHILDREN

MOST_JOBS = 2000
_OPERATOR = "the JobSet operator (https://jobset.sigs.k8s.io)"


def check(jobset: JobSet) -> None:
    """Raises `TerminalError` for what is invalid or only the JobSet operator can do."""
    is_ours = jobset.spec.managed_by in (None, DEFAULT_CONTROLLER)
    if found := problems(jobset) if is_ours else listed(validation.problems(jobset)):
        raise TerminalError(found)


def problems(jobset: JobSet) -> str:
    """What is invalid or needs the JobSet operator, field by field, or an empty text."""
    return listed(chain(validation.problems(jobset), _beyond_us(jobset)))


def _beyond_us(jobset: JobSet) -> Iterator[str]:
    policy, replicated = jobset.spec.failure_policy, jobset.spec.replicated_jobs
    if policy and policy.restart_strategy == "InPlaceRestart":
        yield f"spec.failurePolicy.restartStrategy: InPlaceRestart needs {_OPERATOR}"
    if sum(max(each.replicas, 1) for each in replicated) > MOST_JOBS:
        yield f"spec.replicatedJobs: more than {MOST_JOBS} Jobs need {_OPERATOR}"
    else:
        copies = ((each.template, each.replicas) for each in replicated)
        yield from ALL_CHILDREN.problems("spec.replicatedJobs: all Jobs together", copies)
