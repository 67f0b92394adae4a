"""Works out from an attempt's pods why the attempt waits, and whose fault a failure is."""

from collections.abc import Sequence
from datetime import datetime

from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Pod
from trimtab.apis.task.v1alpha1 import Interruption
from trimtab.plugins.evictions import DISRUPTED, EXPENDABLE
from trimtab.plugins.pod_problems import (
    container_statuses,
    crashes,
    deleted_at,
    pod_problems,
    ran_out_of_memory,
    story,
)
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
    # Another attempt may get a node that has the image, or whose container runtime works.
    "ErrImageNeverPull": (180, False),
    "ImageInspectError": (180, False),
    "RegistryUnavailable": (180, False),
    "SignatureValidationFailed": (180, False),
}
_NODE_TROUBLES = ("Shutdown", "Terminated", "NodeShutdown", "NodeAffinity", "NodeLost")
# How the reasons begin with which a kubelet turns away a pod that the scheduler gave it.
_TURNED_AWAY = ("OutOf", "UnexpectedAdmissionError")
_SIGKILL = 137


def stuck(pods: Sequence[Pod], now: datetime) -> tuple[float, State] | None:
    """The seconds until a container that cannot start first fails the attempt, and that failure."""
    found = []
    for pod in pods:
        for waiting in (each.state.waiting for each in container_statuses(pod)):
            if waiting and waiting.reason in _STUCK and not pod.metadata.deletion_timestamp:
                patience, permanent = _STUCK[waiting.reason]
                left = patience and patience - (now - (_waits_since(pod) or now)).total_seconds()
                found.append((left, users_fault(waiting.reason, story(pod), permanent=permanent)))
    return min(found, key=lambda each: each[0], default=None)


def _waits_since(pod: Pod) -> datetime | None:
    """The time that init containers took, or that a container ran before, is no waiting."""
    states = (e for each in container_statuses(pod) for e in (each.state, each.last_state))
    ends = [each.terminated.finished_at for each in states if each.terminated]
    began = pod.status.start_time or pod.metadata.creation_timestamp
    return max(filter(None, [began, *ends]), default=None)


def not_started(pods: Sequence[Pod]) -> State | None:
    """The attempt's state while it has pods and none of them has run."""
    if not pods or any(pod.status.phase not in (None, "Pending") for pod in pods):
        return None
    is_placed = any(pod.spec.node_name for pod in pods)
    return State("Initializing" if is_placed else "Queued", why_waiting(pods))


def why_waiting(pods: Sequence[Pod]) -> str:
    waiting = [pod for pod in pods if pod.status.phase == "Pending" and any(pod_problems(pod))]
    return story(waiting[0]) if waiting else ""


def interruption(pods: Sequence[Pod], restart: int, now: datetime) -> Interruption | None:
    """Find a vital pod that was taken away, or was deleted before any pod had failed by itself."""
    vital = [pod for pod in pods if EXPENDABLE not in pod.metadata.labels]
    for pod in vital:
        if cause := _taken_away(pod):
            reason, text = cause
            message = f"pod {pod.name} {text}"
            return Interruption(reason=reason, message=message, time=now, restart=restart)
    # Once a pod has failed, the other pods are deleted as a matter of course.
    ends = (end.finished_at or now for pod in pods for _, end in crashes(pod))
    first_crash = min(ends, default=None)
    for pod in vital:
        if (deleted := deleted_at(pod)) and (first_crash is None or deleted < first_crash):
            message = f"pod {pod.name} was deleted"
            return Interruption(reason=INTERRUPTED, message=message, time=now, restart=restart)
    return None


def reason_of(crashed: Pod) -> str:
    return "OOMKilled" if ran_out_of_memory(crashed) else crashed.status.reason or "Error"


def _taken_away(pod: Pod) -> tuple[str, str] | None:
    if disrupted := first_true(pod, DISRUPTED):
        reason = PREEMPTED if disrupted.reason == "PreemptionByScheduler" else EVICTED
        return reason, f"was {reason.lower()}: {disrupted.message or disrupted.reason}"
    if pod.status.reason in _NODE_TROUBLES:
        return INTERRUPTED, f"lost its node: {pod.status.message or pod.status.reason}"
    if (pod.status.reason or "").startswith(_TURNED_AWAY):
        return INTERRUPTED, f"was turned away by its node: {pod.status.message}"
    statuses = pod.status.container_statuses
    own = [each for each in statuses if each.name == pod.spec.containers[0].name]
    end = own[0].state.terminated if own else None
    is_explained = ran_out_of_memory(pod) or deleted_at(pod) or pod.status.reason
    if end and end.exit_code == _SIGKILL and not is_explained:
        return INTERRUPTED, "was killed"
    return None
