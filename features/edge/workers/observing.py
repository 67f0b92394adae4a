"""Reads where workers run, and what troubles them."""

from collections.abc import Iterable, Sequence

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Pod
from trimtab.controller import Context
from trimtab.features.edge import names
from trimtab.plugins.pod_problems import first_problem


async def pods_of(owner: Resource, ctx: Context) -> list[Pod]:
    """The pods of the owner's workers, newest first."""
    pods = await ctx.client.list(Pod, labels=names.selector(owner))
    return sorted(pods, key=lambda pod: str(pod.metadata.creation_timestamp), reverse=True)


def role_of(child: Resource) -> str:
    return child.metadata.labels.get(names.ROLE, "")


def in_role(pods: Iterable[Pod], role: str) -> list[Pod]:
    return [pod for pod in pods if role_of(pod) == role]


def nodes_of(pods: Iterable[Pod], *more: str | None) -> list[str]:
    """The pods' nodes and `more`. A spec names the node even of a pod never seen running."""
    return list(dict.fromkeys(filter(None, (*(pod.spec.node_name for pod in pods), *more))))


def nodes_by_role(pods: Iterable[Pod]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pod in pods:
        if pod.spec.node_name:
            found.setdefault(role_of(pod), []).append(pod.spec.node_name)
    return found


def failure(job: Job, pods: Sequence[Pod]) -> str | None:
    if not (failed := first_true(job, "Failed")):
        return None
    cause = first_problem(in_role(pods, role_of(job)))
    if failed.reason == "DeadlineExceeded":
        cause = f"it ran for over {job.spec.active_deadline_seconds} s"
    return f"Job {job.name} failed: {cause or failed.message}"


def deployment_trouble(deployment: Deployment, pods: Sequence[Pod]) -> str | None:
    """What keeps the Deployment from its wanted state, or `None` if it only needs time."""
    unready = [
        pod
        for pod in in_role(pods, role_of(deployment))
        if not pod.metadata.deletion_timestamp and not pod.has_condition("Ready")
    ]
    if problem := first_problem(unready):
        return problem
    if refused := first_true(deployment, "ReplicaFailure"):
        return f"Deployment {deployment.name}: {refused.message}"
    if is_stalled(deployment):
        return f"Deployment {deployment.name} did not become ready in time"
    return None


def is_stalled(deployment: Deployment) -> bool:
    progress = deployment.condition("Progressing")
    is_seen = deployment.status.observed_generation == deployment.metadata.generation
    return is_seen and progress is not None and progress.reason == "ProgressDeadlineExceeded"
