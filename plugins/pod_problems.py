"""What is wrong with a pod, in words that follow its name."""

from collections.abc import Iterator

from trimtab.apis.core.v1 import ContainerStatus, Pod

_PASSING = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")


def container_statuses(pod: Pod) -> list[ContainerStatus]:
    """Those of init containers and sidecars too, which come first."""
    return [*pod.status.init_container_statuses, *pod.status.container_statuses]


def pod_problems(pod: Pod) -> Iterator[str]:
    status = pod.status
    if (scheduled := pod.condition("PodScheduled")) and scheduled.status == "False":
        yield f"cannot be scheduled: {scheduled.message}"
    for container in container_statuses(pod):
        waiting = container.state.waiting
        if waiting and waiting.reason and waiting.reason not in _PASSING:
            yield f"waits with {waiting.reason}: {waiting.message}"
        end = container.state.terminated or container.last_state.terminated
        if end and end.exit_code:
            last_words = (end.message or "").strip().splitlines()[-1:] or [str(end.reason)]
            yield f"exited with {end.exit_code}: {last_words[0]}"
    told = [each.state.waiting.message for each in container_statuses(pod) if each.state.waiting]
    if status.reason and status.message and status.message not in told:
        yield f"has {status.reason}: {status.message}"
