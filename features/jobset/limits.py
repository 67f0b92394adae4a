"""Why this controller cannot run a JobSet."""

from trimtab.apis.jobset import validation
from trimtab.apis.jobset.v1alpha2 import JobSet

_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def problems(jobset: JobSet) -> str:
    """What is invalid or only the JobSet operator can do, field by field. Empty if nothing."""
    found = list(validation.problems(jobset))
    policy = jobset.spec.failure_policy
    if policy and policy.restart_strategy == "InPlaceRestart":
        found.append("spec.failurePolicy.restartStrategy: InPlaceRestart needs the JobSet operator")
    holders = [jobset.metadata, *(each.template.metadata for each in jobset.spec.replicated_jobs)]
    if any(_EXCLUSIVE in metadata.annotations for metadata in holders):
        found.append(f"metadata.annotations: {_EXCLUSIVE} needs the JobSet operator")
    return "; ".join(found)
