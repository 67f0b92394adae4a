"""Works out from an attempt's pods why the attempt waits, and whose fault a failure is."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import ContainerStateTerminated, Pod
from trimtab.apis.task.v1alpha1 import Interruption
from trimtab.plugins.evictions import DISRUPTED
from trimtab.plugins.pod_problems import container_statuses, pod_problems
from trimtab.plugins.tasks.attempt import EXPENDABLE
from trimtab.plugins.tasks.states import State, users_fault

EVICTED, PREEMPTED, INTERRUPTED = "Evicted", "Preempted", "Interrupted"
# For each waiting reason: the seconds it has to clear, and whether the failure is then permanent.
_STUCK = {
    "InvalidImageName": (0, True),
    # The kubelet tries again, so a Secret or ConfigMap may come a little after its Task.
    "CreateContainerConfigError": (180, True),
    "CreateContainerError": (180, True),
    "ErrImagePull": (180, False),
    "ImagePullBackOff": (180, False),
}
_NODE_TROUBLES = ("Shutdown", "Terminated", "NodeShutdown", "NodeAffinity", "NodeLost")
_SIGKILL = 137


def stuck(pods: Sequence[Pod], now: datetime) -> tuple[float, State] | None:
    """The seconds until a container that cannot start first fails the attempt, and that failure."""
    found = []
    for pod in pods:
        for waiting in (each.state.waiting for each in container_statuses(pod)):
            if waiting and waiting.reason in _STUCK and not pod.metadata.deletion_timestamp:
                patience, permanent = _STUCK[waiting.reason]
                since = pod.status.start_time or pod.metadata.creation_timestamp or now
                left = patience and patience - (now - since).total_seconds()
                found.append((left, users_fault(waiting.reason, _story(pod), permanent=permanent)))
    return min(found, key=lambda each: each[0], default=None)


def not_started(pods: Sequence[Pod]) -> State | None:
    """The attempt's state while it has pods and none of them has run."""
    if not pods or any(pod.status.phase not in (None, "Pending") for pod in pods):
        return None
    is_placed = any(pod.spec.node_name for pod in pods)
    return State("Initializing" if is_placed else "Queued", why_waiting(pods))


def why_waiting(pods: Sequence[Pod]) -> str:
    waiting = [pod for pod in pods if pod.status.phase == "Pending" and any(pod_problems(pod))]
    return _story(waiting[0]) if waiting else ""


def interruption(pods: Sequence[Pod], restart: int, now: datetime) -> Interruption | None:
    """Find a vital pod that was taken away, or was deleted before any pod had failed by itself."""
    vital = [pod for pod in pods if EXPENDABLE not in pod.metadata.labels]
    for pod in vital:
        if cause := _taken_away(pod):
            reason, text = cause
            message = f"pod {pod.name} {text}"
            return Interruption(reason=reason, message=message, time=now, restart=restart)
    # Once a pod has failed, the other pods are deleted as a matter of course.
    crashes = (end.finished_at or now for pod in pods for end in _crashes(pod))
    first_crash = min(crashes, default=None)
    for pod in vital:
        if (deleted := _deleted_at(pod)) and (first_crash is None or deleted < first_crash):
            message = f"pod {pod.name} was deleted"
            return Interruption(reason=INTERRUPTED, message=message, time=now, restart=restart)
    return None


def reason_of(crashed: Pod) -> str:
    return "OOMKilled" if _ran_out_of_memory(crashed) else crashed.status.reason or "Error"


def first_crashed(pods: Sequence[Pod], now: datetime) -> Pod | None:
    """The pod whose failure best explains those of the others."""

    def rank(pod: Pod) -> tuple[bool, bool, datetime]:
        ended = min((end.finished_at or now for end in _crashes(pod)), default=now)
        return not _ran_out_of_memory(pod), EXPENDABLE in pod.metadata.labels, ended

    failed = [pod for pod in pods if any(_crashes(pod)) or pod.status.phase == "Failed"]
    # Deletion makes a pod fail, so a deleted pod counts only if it had been restarted before.
    own = [pod for pod in failed if not _deleted_at(pod) or _was_restarted(pod)]
    return min(own, key=rank, default=None)


def _taken_away(pod: Pod) -> tuple[str, str] | None:
    if disrupted := first_true(pod, DISRUPTED):
        reason = PREEMPTED if disrupted.reason == "PreemptionByScheduler" else EVICTED
        return reason, f"was {reason.lower()}: {disrupted.message or disrupted.reason}"
    if pod.status.reason in _NODE_TROUBLES:
        return INTERRUPTED, f"lost its node: {pod.status.message or pod.status.reason}"
    statuses = pod.status.container_statuses
    own = [each for each in statuses if each.name == pod.spec.containers[0].name]
    end = own[0].state.terminated if own else None
    is_explained = _ran_out_of_memory(pod) or _deleted_at(pod) or pod.status.reason
    if end and end.exit_code == _SIGKILL and not is_explained:
        return INTERRUPTED, "was killed"
    return None


def _crashes(pod: Pod) -> Iterator[ContainerStateTerminated]:
    for each in container_statuses(pod):
        if (end := each.state.terminated or each.last_state.terminated) and end.exit_code:
            yield end


def _ran_out_of_memory(pod: Pod) -> bool:
    return any(end.reason == "OOMKilled" for end in _crashes(pod))


def _was_restarted(pod: Pod) -> bool:
    return any(each.last_state.terminated for each in container_statuses(pod))


def _deleted_at(pod: Pod) -> datetime | None:
    """When deletion was asked for. A pod's `deletionTimestamp` is the end of its grace period."""
    due, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds
    return due and due - timedelta(seconds=grace or 0)


def _story(pod: Pod) -> str:
    return f"pod {pod.name} {'; '.join(pod_problems(pod)) or 'failed'}"
