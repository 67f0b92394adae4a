"""Says what is wrong with a pod, and whether a Deployment has all its pods."""

import re
from collections.abc import Iterable, Iterator

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import ContainerStatus, Pod
from trimtab.plugins.url_tokens import without_tokens

_PASSING = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_EXCEPTION = re.compile(r"([\w<>]+\.)*\w*(Error|Exception|Exit|Interrupt)(: |$)")
# What PyTorch puts before each line of a rank's traceback.
_RANK = re.compile(r"^\[rank([0-9]+)\]: ?")
_OF_TORCHRUN = re.compile(r"[IWE][0-9]{4} .*torch/distributed/")
_ROOT_CAUSE = re.compile(r"Root Cause(?:.*\n){1,5}?\s*rank\s*: ([0-9]+)")
_IN_FULL_IMAGE = re.compile(r"No module named '(joblib|numpy|safetensors|scipy|sklearn|xgboost)'")


def container_statuses(pod: Pod) -> list[ContainerStatus]:
    """The statuses of init containers and sidecars, followed by those of the main containers."""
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
            yield f"exited with {end.exit_code}: {_last_words(end.message or '') or end.reason}"
    told = [each.state.waiting.message for each in container_statuses(pod) if each.state.waiting]
    if status.reason and status.message and status.message not in told:
        yield f"has {status.reason}: {status.message}"


def _last_words(log: str) -> str:
    """The error of the last traceback, or else the last line.

    Output that a program had buffered comes after its traceback, and a runtime may mix the two.
    """
    lines, rank = _of_the_script(without_tokens(log))
    # A log is cut to its end, so the traceback's first line may be gone.
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    after = lines[frames[-1] :] if frames else []
    words = next(filter(_EXCEPTION.match, after), lines[-1]).strip()
    if _IN_FULL_IMAGE.search(words):
        words += " (of trimtab's images, only the full one has it)"
    return f"rank {rank}: {words}" if rank else words


def _of_the_script(log: str) -> tuple[list[str], str | None]:
    """The lines of the rank that failed first, without torchrun's own, and that rank."""
    cause = _ROOT_CAUSE.search(log)
    lines = [each for each in log.splitlines() if each.strip()] or [""]
    if not cause:
        return [_RANK.sub("", each, count=1) for each in lines], None
    # torchrun's summary is the last traceback. In a log that is cut, nothing else may be left.
    before = log[: cause.start()].rpartition("Traceback (most recent call last):")[0].splitlines()
    lines = [each for each in before if each.strip() and not _OF_TORCHRUN.match(each)]
    own = [each for each in lines if (mark := _RANK.match(each)) and mark[1] == cause[1]]
    return [_RANK.sub("", each, count=1) for each in own or lines] or ["see its log"], cause[1]


def first_problem(pods: Iterable[Pod]) -> str | None:
    """The problem of the first pod that has failed or cannot start."""
    return next((f"pod {pod.name} {each}" for pod in pods for each in pod_problems(pod)), None)


def is_rolled_out(deployment: Deployment) -> bool:
    status = deployment.status
    is_seen = (status.observed_generation or 0) >= (deployment.metadata.generation or 0)
    counts = {status.replicas, status.updated_replicas, status.available_replicas}
    return is_seen and bool(status.replicas) and counts == {deployment.spec.replicas}
