"""Says what is wrong with a pod, which pod failed first, and whether a Deployment is whole."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import ContainerStateTerminated, ContainerStatus, Pod
from trimtab.plugins.crash_logs import error_in
from trimtab.plugins.evictions import EXPENDABLE

_PASSING = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_LATEST = datetime.max.replace(tzinfo=UTC)


def container_statuses(pod: Pod) -> list[ContainerStatus]:
    """The statuses of init containers and sidecars, followed by those of the main containers."""
    return [*pod.status.init_container_statuses, *pod.status.container_statuses]


def pod_problems(pod: Pod) -> Iterator[str]:
    status = pod.status
    if gates := ", ".join(each.name for each in pod.spec.scheduling_gates):
        yield f"is held by the scheduling gate {gates}"
    elif (scheduled := pod.condition("PodScheduled")) and scheduled.status == "False":
        yield f"cannot be scheduled: {scheduled.message}"
    for container in container_statuses(pod):
        waiting = container.state.waiting
        if waiting and waiting.reason and waiting.reason not in _PASSING:
            yield f"waits with {waiting.reason}: {waiting.message}"
        end = container.state.terminated or container.last_state.terminated
        if end and end.exit_code:
            yield f"exited with {end.exit_code}: {error_in(end.message or '')[0] or end.reason}"
    told = [each.state.waiting.message for each in container_statuses(pod) if each.state.waiting]
    if status.reason and status.message and status.message not in told:
        yield f"has {status.reason}: {status.message}"


def story(pod: Pod) -> str:
    return f"pod {pod.name} {'; '.join(pod_problems(pod)) or 'failed'}"


def crashed(pods: Iterable[Pod]) -> list[Pod]:
    """The pods that have failed by themselves. The first one best explains the others' failures."""

    def rank(pod: Pod) -> tuple[bool, bool, datetime]:
        ended = min((end.finished_at or _LATEST for _, end in crashes(pod)), default=_LATEST)
        return not ran_out_of_memory(pod), EXPENDABLE in pod.metadata.labels, ended

    def has_crashed(pod: Pod) -> bool:
        return any(crashes(pod)) or (pod.status.phase == "Failed" and not deleted_at(pod))

    return sorted(filter(has_crashed, pods), key=rank)


def crashes(pod: Pod) -> Iterator[tuple[ContainerStatus, ContainerStateTerminated]]:
    """The earliest known crash of each container. A container that was stopped has not crashed."""
    if pod.status.phase == "Succeeded":
        return
    sidecars = [each.name for each in pod.spec.init_containers if each.restart_policy == "Always"]
    deleted = deleted_at(pod)
    for each in container_statuses(pod):
        earlier, end = each.last_state.terminated, each.state.terminated
        was_stopped = each.name in sidecars and pod.status.phase == "Failed"
        was_stopped |= bool(end and deleted and deleted <= (end.finished_at or _LATEST))
        if earlier and earlier.exit_code:
            yield each, earlier
        elif end and end.exit_code and not was_stopped:
            yield each, end


def ran_out_of_memory(pod: Pod) -> bool:
    return any(end.reason == "OOMKilled" for _, end in crashes(pod))


def deleted_at(pod: Pod) -> datetime | None:
    """When deletion was asked for. A pod's `deletionTimestamp` is the end of its grace period."""
    due, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds
    return due and due - timedelta(seconds=grace or 0)


def first_problem(pods: Iterable[Pod]) -> str | None:
    """The problem of the first pod that has failed or cannot start."""
    return next((f"pod {pod.name} {each}" for pod in pods for each in pod_problems(pod)), None)


def is_rolled_out(deployment: Deployment) -> bool:
    status = deployment.status
    is_seen = (status.observed_generation or 0) >= (deployment.metadata.generation or 0)
    counts = {status.replicas, status.updated_replicas, status.available_replicas}
    return is_seen and bool(status.replicas) and counts == {deployment.spec.replicas}
