"""Reads why a job's pods failed while their logs are still there, and keeps the first failure.

A failure is a text: one line that names the pod, its exit code and its error, and then the last
lines of that error, each quoted with `> `. The first failure is kept in an annotation of the
workload, because that outlasts the pods, and can be written whoever runs the workload.
"""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ContainerState, ContainerStatus, Pod
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL
from trimtab.apis.kubeflow.v1 import LABEL_PREFIX
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Client
from trimtab.controller.errors import Forbidden, Invalid, NotFound, TrimtabError
from trimtab.plugins.crash_logs import blames_a_peer, error_in
from trimtab.plugins.pod_problems import (
    container_statuses,
    crashed,
    crashes,
    ran_out_of_memory,
    story,
)

# A controller that calls any coroutine of this module must declare these rules.
RULES = [
    PolicyRule(api_groups=[""], resources=["pods"], verbs=["list", "watch"]),
    PolicyRule(api_groups=[""], resources=["pods/log"], verbs=["get"]),
]
FIRST_FAILURE = "trimtab.dev/first-failure-v1"
# For each kind of workload that others may run, the label by which its pods name it.
POD_LABELS = {"JobSet": NAME_LABEL, "PyTorchJob": f"{LABEL_PREFIX}job-name"}
# The most pods whose logs are read in search of one that did not just lose a peer.
MOST_READ = 8
_CRASHED = "FirstFailure"
_QUOTE = "\n> "
_FAILURE = re.compile(r"\bpod \S+ (exited with -?[0-9]+:|has \S+:|failed\b).*", re.DOTALL)
# torchrun's own summary follows a script's error, and takes some 20 lines for each rank.
_LINES_READ, _LONGEST_READ = 300, 1000
# Together with a later failure and a job's own words, these fit the 2,048 characters of a status.
_LONGEST_HEADLINE, _LINES_KEPT, _LONGEST_KEPT = 500, 5, 150
_LOG_SECONDS = 10
# The kubelet answers so, with no error status, for a container that it has removed.
_NO_LOG = "unable to retrieve container logs"


def failure_in(message: str) -> str:
    """The failure that a status message ends with, or an empty text."""
    return found[0] if (found := _FAILURE.search(message)) else ""


def parted(message: str) -> tuple[str, list[str]]:
    """A message without the lines that it quotes, and those lines."""
    headline, *lines = message.split(_QUOTE)
    return headline, lines


def kept_failure(workload: Resource) -> str:
    return workload.metadata.annotations.get(FIRST_FAILURE, "")[:2000]


def first_and_last(first: str, last: str) -> str:
    """Tell the first failure, and the last too if it is another, since that one ended the job."""
    if not (first and last) or (_is_secondhand(first) and not _is_secondhand(last)):
        return last or first
    (headline, lines), later = parted(first), parted(last)[0]
    if _without_pod(later) in headline:
        return first
    return _QUOTE.join([f"{headline}; at last, {later[:_LONGEST_HEADLINE]}", *lines])


async def failure_of(workload: Resource, pods: Sequence[Pod], client: Client) -> str:
    """Why a workload has failed, given the pods that are left of it. It may be an empty text."""
    first = kept_failure(workload)
    is_of_these = any(first.startswith(f"pod {pod.name} ") for pod in pods)
    # A pod that ran out of memory is always told, even if a peer's exit was seen first.
    is_enough = "OOMKilled" in first or not any(map(ran_out_of_memory, pods))
    if is_of_these and is_enough and not _is_secondhand(first):
        return first
    return first_and_last(first, await first_among(pods, client))


async def keep_first_failure(workload: Resource, pods: Sequence[Pod], client: Client) -> None:
    """Annotate the workload with the failure of `pods`, unless it has had one before."""
    kept = kept_failure(workload)
    if not kept or _is_secondhand(kept):
        own = [pod for pod in pods if _may_belong(pod, workload)]
        await keep_if_first(workload, await first_among(own, client), client)


async def keep_if_first(workload: Resource, failure: str, client: Client) -> None:
    kept = kept_failure(workload)
    if failure and (not kept or (_is_secondhand(kept) and not _is_secondhand(failure))):
        metadata = {"uid": workload.metadata.uid, "annotations": {FIRST_FAILURE: failure}}
        # A job goes on even if a webhook refuses the annotation.
        with suppress(NotFound, Forbidden, Invalid):
            await client.patch(workload, {"metadata": metadata})


def after_earlier_attempts(task: Resource, failure: str, now: datetime, *, is_last: bool) -> str:
    """Keep a Task's first crash in a condition, and put it before the failure that ends the Task.

    An annotation would not do, because each attempt has a workload of its own.
    """
    first = task.condition(_CRASHED)
    earlier = first.message if first else ""
    if is_last:
        return first_and_last(earlier, failure)
    if failure_in(failure) and (not earlier or _is_secondhand(earlier)):
        task.set_condition(_CRASHED, True, "PodFailed", failure_in(failure), now=now)
    return failure


async def add_failure(job: Resource, workloads: Sequence[Resource], client: Client) -> None:
    """Complete a job's condition `Failed` where its workload did not say what failed.

    That is so under another operator, and when a deadline ends a job whose pods keep crashing.
    """
    conditions = getattr(getattr(job, "status", None), "conditions", ())
    end = next((e for e in conditions if (e.type, e.status) == ("Failed", "True")), None)
    for each in workloads:
        if end and not failure_in(end.message or ""):
            found = kept_failure(each) or await first_among(await pods_of(each, client), client)
            if found not in (end.message or ""):
                end.message = ": ".join(filter(None, [end.message, found]))


async def pods_of(workload: Resource, client: Client) -> list[Pod]:
    """Asks the server, because these pods are needed only after a failure, and are not cached."""
    if (label := POD_LABELS.get(workload.kind)) is None:
        return []
    pods = await client.list(Pod, labels={label: workload.name})
    return [pod for pod in pods if _may_belong(pod, workload)]


def _may_belong(pod: Pod, workload: Resource) -> bool:
    """A pod that is older than the workload is left from an earlier one of the same name."""
    made, since = pod.metadata.creation_timestamp, workload.metadata.creation_timestamp
    return not (made and since and made < since)


def _is_secondhand(failure: str) -> bool:
    return blames_a_peer(parted(failure)[0])


def _without_pod(headline: str) -> str:
    return re.sub(r"^pod \S+ ", "", headline)


async def first_among(pods: Sequence[Pod], client: Client) -> str:
    """A rank that has lost its peer may exit before that peer does, so times alone cannot tell."""
    earliest = ""
    for pod in crashed(pods)[:MOST_READ]:
        if not _is_secondhand(found := await _failure_of_pod(pod, client)):
            return found
        earliest = earliest or found
    return earliest


async def _failure_of_pod(pod: Pod, client: Client) -> str:
    pod, quoted = pod.model_copy(deep=True), list[str]()
    ends = {container.name: end for container, end in crashes(pod)}
    for container in container_statuses(pod):
        if end := ends.get(container.name):
            if not _is_deliberate(end.message, pod, container.name):
                end.message = await _log(pod, container, client) or end.message
            error, lines = error_in(end.message or "")
            if end.reason == "OOMKilled":
                # What the container printed last is not why it ended.
                end.message = error = ""
            quoted = quoted or (lines if len(lines) > 1 or not error else [])
        container.state, container.last_state = ContainerState(terminated=end), ContainerState()
    kept = (each[:_LONGEST_KEPT] for each in quoted[-_LINES_KEPT:])
    return _QUOTE.join([story(pod)[:_LONGEST_HEADLINE], *kept])


async def _log(pod: Pod, container: ContainerStatus, client: Client) -> str:
    """The end of the crashed run's log, or an empty text if that cannot be had."""
    # The container may be started again at any moment. So the previous run's log is read last,
    # and counts if there is one.
    runs = [False] * bool(container.state.terminated)
    runs += [True] * (pod.spec.restart_policy != "Never" or not runs)
    text = ""
    for previous in runs:
        log = client.logs(
            pod.name,
            namespace=pod.namespace,
            container=container.name,
            previous=previous,
            tail=_LINES_READ,
        )
        # A job must end even if its node cannot be reached.
        with suppress(TrimtabError, TimeoutError):
            async with asyncio.timeout(_LOG_SECONDS):
                read = "\n".join([line[:_LONGEST_READ] async for line in log])
            text = text if read.startswith(_NO_LOG) else read or text
    return text


def _is_deliberate(message: str | None, pod: Pod, name: str) -> bool:
    """Whether the container wrote its termination message itself."""
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    policy = next(
        (each.termination_message_policy for each in containers if each.name == name), None
    )
    return bool(message) and policy != "FallbackToLogsOnError"
