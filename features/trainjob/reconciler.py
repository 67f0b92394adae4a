"""Brings a TrainJob's children and status in line with its spec."""

from trimtab.apis import Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import DEFAULT_CONTROLLER, TrainingRuntimeSpec, TrainJob
from trimtab.controller import Context, Result
from trimtab.controller.errors import BadRequest, Forbidden, Invalid, KindNotServed, NotOwned
from trimtab.features.trainjob import snapshot
from trimtab.runtimes import InvalidTrainJob, Runtime, RuntimeRegistry

# Present only while something keeps the job from starting: Kubeflow's SDK takes a job with any
# condition for one that is not running.
_BLOCKED = "Blocked"
_DEADLINE_EXCEEDED = "DeadlineExceeded"


class TrainJobReconciler:
    def __init__(self, runtimes: RuntimeRegistry) -> None:
        self._runtimes = runtimes

    async def reconcile(self, job: TrainJob, ctx: Context) -> Result | None:
        if job.metadata.deletion_timestamp or job.spec.managed_by != DEFAULT_CONTROLLER:
            return None
        reference = job.spec.runtime_ref
        runtime = self._runtimes.find(reference)
        if runtime is None:
            message = f"unsupported runtime: {reference.kind}.{reference.api_group}"
            await _fail(job, "TrainingRuntimeNotSupported", message, ctx)
            return None
        children = [child for kind in self._runtimes.owns for child in await ctx.children(kind)]
        jobset = next((child for child in children if isinstance(child, JobSet)), None)
        if not _timed_out(job):
            # First of all: a job that ended in time must not fail for a late look at the clock.
            runtime.update_status(job, children, ctx.now())
        if not job.end:
            _note_suspension(job, ctx)
            left = _seconds_left(job, ctx)
            if left is None or left > 0:
                await _run(job, runtime, jobset, ctx)
                return None if left is None or job.end else Result(requeue_after=left)
            await _fail(job, _DEADLINE_EXCEEDED, "spec.activeDeadlineSeconds has passed", ctx)
        if jobset:
            await _release(job, jobset, ctx)
        return None


async def _run(job: TrainJob, runtime: Runtime, jobset: JobSet | None, ctx: Context) -> None:
    is_running = jobset and not jobset.spec.suspend and not job.spec.suspend
    if is_running or (jobset and jobset.metadata.deletion_timestamp):
        job.remove_condition(_BLOCKED)
        return
    spec = (jobset and snapshot.load(jobset)) or await _live_spec(job, runtime, ctx)
    if spec is None:
        reference = job.spec.runtime_ref
        message = f"spec.runtimeRef: no {reference.kind} {reference.name!r}; waiting for it"
        _block(job, "RuntimeNotFound", message, ctx)
        return
    try:
        children = [await ctx.apply(each) for each in _objects(job, runtime, spec)]
    except (InvalidTrainJob, Invalid) as error:
        if jobset is None:
            await _fail(job, "InvalidTrainJob", str(error), ctx)
            return
        # Only a patch can have gone wrong since the start, and its author can put it right.
        _block(job, "InvalidTrainJob", str(error), ctx)
        if job.spec.suspend and not jobset.spec.suspend:
            await ctx.client.patch(jobset, {"spec": {"suspend": True}})
    except (BadRequest, Forbidden, KindNotServed, NotOwned) as error:
        _block(job, "TrainJobResourcesCreationFailed", str(error), ctx)
        raise
    else:
        job.remove_condition(_BLOCKED)
        runtime.update_status(job, children, ctx.now())


async def _live_spec(job: TrainJob, runtime: Runtime, ctx: Context) -> TrainingRuntimeSpec | None:
    found = await ctx.client.find(runtime.kind, job.spec.runtime_ref.name)
    return found.spec if found else None


def _objects(job: TrainJob, runtime: Runtime, spec: TrainingRuntimeSpec) -> list[Resource]:
    objects = runtime.new_objects(job, spec)
    for each in objects:
        if isinstance(each, JobSet):
            snapshot.store(each, spec)
            # Held back until `_release`. A JobSet that expired before we recorded its end would
            # look like one never made, and the job would run again.
            each.spec.ttl_seconds_after_finished = None
    # The JobSet last, because once it exists nothing is built again.
    return sorted(objects, key=lambda each: isinstance(each, JobSet))


async def _release(job: TrainJob, jobset: JobSet, ctx: Context) -> None:
    """Let the JobSet of an ended job go, now or when its time to live is over."""
    if _timed_out(job) and job.status:
        for counts in job.status.jobs_status:
            counts.active = counts.ready = 0
    await ctx.save_status()
    if jobset.metadata.deletion_timestamp:
        return
    if _timed_out(job):
        await ctx.client.delete(jobset, missing_ok=True)
        return
    spec = snapshot.load(jobset)
    seconds = spec.template.spec.ttl_seconds_after_finished if spec else None
    if seconds is not None and jobset.spec.ttl_seconds_after_finished is None:
        await ctx.client.patch(jobset, {"spec": {"ttlSecondsAfterFinished": seconds}})


def _timed_out(job: TrainJob) -> bool:
    failed = job.condition("Failed")
    return failed is not None and failed.reason == _DEADLINE_EXCEEDED


def _note_suspension(job: TrainJob, ctx: Context) -> None:
    if job.spec.suspend:
        job.set_condition("Suspended", True, "Suspended", "spec.suspend is set", now=ctx.now())
    elif job.condition("Suspended"):
        job.set_condition("Suspended", False, "Resumed", "the job was resumed", now=ctx.now())


def _seconds_left(job: TrainJob, ctx: Context) -> float | None:
    resumed = job.condition("Suspended")
    start = resumed.last_transition_time if resumed else job.metadata.creation_timestamp
    if job.spec.active_deadline_seconds is None or job.spec.suspend or start is None:
        return None
    return job.spec.active_deadline_seconds - (ctx.now() - start).total_seconds()


def _block(job: TrainJob, reason: str, message: str, ctx: Context) -> None:
    before = job.condition(_BLOCKED)
    if before is None or before.message != message:
        ctx.event(reason, message, warning=True)
    job.set_condition(_BLOCKED, True, reason, message, now=ctx.now())


async def _fail(job: TrainJob, reason: str, message: str, ctx: Context) -> None:
    if not job.end:
        for waiting in (_BLOCKED, "Suspended"):
            job.remove_condition(waiting)
        job.set_condition("Failed", True, reason, message, now=ctx.now())
        await ctx.save_status()
        ctx.event(reason, message, warning=True)
