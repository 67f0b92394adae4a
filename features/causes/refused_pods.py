"""Tells why a workload's pods are refused: by a pod security level, a quota, a webhook and so on.

For a Job, Kubernetes says so only in `FailedCreate` Events. No other Events are cached, and a job
that has none costs one look into that cache.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Event
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL, JobSet
from trimtab.controller import Context, Watch
from trimtab.features.causes.refused_children import BLOCKED, CHILD_REFUSED

PODS_REFUSED = "PodsRefused"
# The reasons of `Blocked` that mean a refusal. A TrainJob uses the last for a refused child.
_REASONS = (PODS_REFUSED, CHILD_REFUSED, "TrainJobResourcesCreationFailed")
_INDEX = "workload"
_LONGEST_MESSAGE = 2000
_NEVER = datetime.min.replace(tzinfo=UTC)
# This is cut from messages: the pod's name differs with each try, and would cause a status write.
_PREAMBLE = re.compile(
    r"(\(combined from similar events\): )?(Error creating: )?"
    r'(pods "[^"]*" is forbidden: |Pod "[^"]*" is invalid: )?'
)


def _possible_workloads(event: Event) -> Iterator[str]:
    """The Job's name, and each name that a JobSet which made the Job could have."""
    return accumulate((event.involved_object.name or "").split("-"), "{}-{}".format)


# A controller that calls `refusal` must declare this watch in `reads=`.
REFUSALS = Watch(
    Event,
    fields={
        "reason": "FailedCreate",
        "involvedObject.apiVersion": "batch/v1",
        "involvedObject.kind": "Job",
    },
    indexes={_INDEX: _possible_workloads},
)
# It must declare this watch too if the workload may be a JobSet.
JOBS_OF_JOBSETS = Watch(Job, labels=NAME_LABEL)


async def refusal(workload: Resource, ctx: Context) -> str:
    """Why pods that the workload needs now are refused, or an empty text.

    A Job or a JobSet is judged by Events, whoever runs it, and any other kind by its conditions.
    A change of the Events causes another run.
    """
    if _is(workload, Deployment):
        failure = first_true(workload, "ReplicaFailure")
        if failure is None or failure.reason != "FailedCreate":
            return ""
        return _message(f"Deployment {workload.name}", failure.message)
    if not (_is(workload, Job) or _is(workload, JobSet)):
        return reported_refusal(workload)
    if (blocked := first_true(workload, BLOCKED)) and blocked.reason == CHILD_REFUSED:
        return blocked.message
    events = sorted(await ctx.client.list(Event, fields={_INDEX: workload.name}), key=_order)
    latest = {(e.involved_object.name or "", e.involved_object.uid or ""): e for e in events}
    for (name, uid), event in sorted(latest.items()):
        job = await _job_of(workload, name, ctx)
        if job and job.metadata.uid == uid and await _still_holds(event, job, ctx):
            return _message(f"Job {name}", event.message or "")
    return ""


def reported_refusal(obj: Resource) -> str:
    """What the object's status says of refused pods or children, or an empty text."""
    blocked = first_true(obj, BLOCKED)
    return blocked.message if blocked and blocked.reason in _REASONS else ""


def report_refusal(obj: Resource, message: str, ctx: Context) -> None:
    """Set the condition `Blocked`, or remove it if the message is empty."""
    if not message:
        obj.remove_condition(BLOCKED)
        return
    if message != reported_refusal(obj):
        ctx.event(PODS_REFUSED, message, warning=True)
    obj.set_condition(BLOCKED, True, PODS_REFUSED, message, now=ctx.now())


def _message(owner: str, error: str) -> str:
    return f"a pod of {owner} is refused: {_PREAMBLE.sub('', error, count=1)}"[:_LONGEST_MESSAGE]


def _is(obj: Resource, kind: type[Resource]) -> bool:
    """`isinstance` would not do, because a Trial reads its job without a model."""
    own, other = obj.resource_type, kind.resource_type
    return (own.group, own.kind) == (other.group, other.kind)


def _order(event: Event) -> tuple[datetime, str]:
    return event.last_timestamp or _NEVER, event.name


async def _job_of(workload: Resource, name: str, ctx: Context) -> Job | None:
    if _is(workload, Job):
        return Job.from_dict(workload.to_dict())
    job = await ctx.client.find(Job, name)
    owners = [each.uid for each in job.metadata.owner_references] if job else []
    return job if workload.metadata.uid in owners else None


async def _still_holds(event: Event, job: Job, ctx: Context) -> bool:
    """An Event is renewed while its cause lasts, but also stays for an hour after that."""
    time, started = event.last_timestamp or _NEVER, job.status.start_time
    # A Job that is resumed gets a new start time.
    if not (lacks_pods(job) and started and started <= time):
        return False
    # A Job also lacks a pod while it waits to replace one that has failed.
    return not (job.status.failed and time < await _last_pod_made(job, ctx))


def lacks_pods(job: Job) -> bool:
    spec, status = job.spec, job.status
    is_ending = first_true(job, "Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
    if is_ending or spec.suspend or job.metadata.deletion_timestamp:
        return False
    wanted = 1 if spec.parallelism is None else spec.parallelism
    if spec.completions is not None:
        wanted = min(wanted, spec.completions - (status.succeeded or 0))
    elif status.succeeded:
        return False
    uncounted = status.uncounted_terminated_pods
    just_ended = len(uncounted.succeeded) + len(uncounted.failed) if uncounted else 0
    return (status.active or 0) + (status.terminating or 0) + just_ended < wanted


async def _last_pod_made(job: Job, ctx: Context) -> datetime:
    """Asks the server: every healthy Job has `SuccessfulCreate` Events, so they are not cached."""
    selector = f"reason=SuccessfulCreate,involvedObject.uid={job.metadata.uid}"
    path = f"/api/v1/namespaces/{job.namespace}/events?fieldSelector={selector}"
    events = map(Event.from_dict, (await ctx.client.request("GET", path))["items"])
    return max((each.last_timestamp or _NEVER for each in events), default=_NEVER)
