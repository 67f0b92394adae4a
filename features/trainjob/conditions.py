"""A TrainJob's conditions. While it runs it has none, or Kubeflow's SDK would not see it run."""

from contextlib import suppress
from datetime import UTC, datetime

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Context
from trimtab.features.causes.refused_children import BLOCKED

DEADLINE_EXCEEDED = "DeadlineExceeded"
_SUSPENDED = "Suspended"
# This annotation of the workload keeps the time of the condition `Suspended` while that is hidden.
_RESUMED_AT = "trimtab.dev/resumed-at"


def note_suspension(job: TrainJob, workload: Resource | None, now: datetime) -> None:
    if job.spec.suspend:
        job.set_condition(_SUSPENDED, True, "Suspended", "spec.suspend is set", now=now)
    elif since := now if job.condition(_SUSPENDED) else _resumed_at(workload):
        job.set_condition(_SUSPENDED, False, "Resumed", "the job was resumed", now=since)


def active_since(job: TrainJob) -> datetime | None:
    if job.spec.suspend:
        return None
    resumed = job.condition(_SUSPENDED)
    return resumed.last_transition_time if resumed else job.metadata.creation_timestamp


def record_resumption(job: TrainJob, workload: Resource) -> None:
    if job.condition(_SUSPENDED) and (since := active_since(job)):
        workload.metadata.annotations[_RESUMED_AT] = since.isoformat()


def hide_resumption(job: TrainJob, workload: Resource | None) -> None:
    is_up = job.status is not None and any(each.ready for each in job.status.jobs_status)
    if is_up and not job.spec.suspend and _resumed_at(workload) == active_since(job):
        job.remove_condition(_SUSPENDED)


def _resumed_at(workload: Resource | None) -> datetime | None:
    with suppress(ValueError):
        text = workload.metadata.annotations.get(_RESUMED_AT, "") if workload else ""
        return datetime.fromisoformat(text).astimezone(UTC)
    return None


def block(job: TrainJob, reason: str, message: str, ctx: Context) -> None:
    before = job.condition(BLOCKED)
    if before is None or before.message != message:
        ctx.event(reason, message, warning=True)
    job.set_condition(BLOCKED, True, reason, message, now=ctx.now())


async def fail(job: TrainJob, reason: str, message: str, ctx: Context) -> None:
    if not job.end:
        for waiting in (BLOCKED, _SUSPENDED):
            job.remove_condition(waiting)
        job.set_condition("Failed", True, reason, message, now=ctx.now())
        await ctx.save_status()
        ctx.event(reason, message, warning=True)


def has_timed_out(job: TrainJob) -> bool:
    failed = job.condition("Failed")
    return failed is not None and failed.reason == DEADLINE_EXCEEDED
