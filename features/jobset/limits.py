"""Why this controller cannot run a JobSet."""

from trimtab.apis.jobset import validation
from trimtab.apis.jobset.v1alpha2 import DEFAULT_CONTROLLER, JobSet
from trimtab.controller import TerminalError

_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
MOST_JOBS = 2000
_OPERATOR = "the JobSet operator (https://jobset.sigs.k8s.io)"


def check(jobset: JobSet) -> None:
    """Raises `TerminalError` for what is invalid or only the JobSet operator can do."""
    if jobset.spec.managed_by not in (None, DEFAULT_CONTROLLER):
        found = "; ".join(validation.problems(jobset))
    else:
        found = problems(jobset)
    if found:
        raise TerminalError(found)


def problems(jobset: JobSet) -> str:
    """The same, field by field. Empty if there is nothing."""
    found = list(validation.problems(jobset))
    policy = jobset.spec.failure_policy
    if policy and policy.restart_strategy == "InPlaceRestart":
        found.append(f"spec.failurePolicy.restartStrategy: InPlaceRestart needs {_OPERATOR}")
    if sum(each.replicas for each in jobset.spec.replicated_jobs) > MOST_JOBS:
        found.append(f"spec.replicatedJobs: more than {MOST_JOBS} Jobs need {_OPERATOR}")
    holders = [jobset.metadata, *(each.template.metadata for each in jobset.spec.replicated_jobs)]
    if any(_EXCLUSIVE in metadata.annotations for metadata in holders):
        found.append(f"metadata.annotations: {_EXCLUSIVE} needs {_OPERATOR}")
    return "; ".join(found)
