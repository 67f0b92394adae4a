"""Brings a TrainJob's children and status in line with its spec."""

from trimtab.apis.trainer.v1alpha1 import DEFAULT_CONTROLLER, TrainJob
from trimtab.controller import Context, Key, Result
from trimtab.controller.errors import Invalid, TrimtabError
from trimtab.features.causes.failures import add_failure
from trimtab.features.causes.refused_children import BLOCKED, is_refused
from trimtab.features.causes.refused_pods import refusal, report_refusal
from trimtab.features.children import apply_components, expire, seconds_left, soonest
from trimtab.features.naming import find_named
from trimtab.features.trainjob import building, conditions, progress, snapshot
from trimtab.features.trainjob.conditions import block, fail, has_timed_out
from trimtab.features.trainjob.throttle import Throttle
from trimtab.features.trainjob.workload import Workload, apply_workload
from trimtab.runtimes import InvalidTrainJob, Runtime, RuntimeRegistry, annotations


class TrainJobReconciler:
    def __init__(self, registry: RuntimeRegistry, reports: Throttle | None = None) -> None:
        self._registry, self._reports = registry, reports

    async def reconcile(self, job: TrainJob, ctx: Context) -> Result | None:
        if job.metadata.deletion_timestamp or job.spec.managed_by != DEFAULT_CONTROLLER:
            return None
        kind = self._registry.find(job.spec.runtime_ref)
        if kind is None:
            await fail(job, "TrainingRuntimeNotSupported", building.unsupported(job), ctx)
        workload = await Workload.find(self._registry.framework, ctx)
        live = workload.live if workload else None
        if not job.end:
            conditions.note_suspension(job, live, ctx.now())
        if workload and not has_timed_out(job):
            # Read the outcome before checking the deadline, so a job that ended in time passes.
            workload.target.update_status(job, live, ctx.now())
        left = seconds_left(conditions.active_since(job), job.spec.active_deadline_seconds, ctx)
        if left is not None and left <= 0:
            message = "spec.activeDeadlineSeconds has passed"
            await fail(job, conditions.DEADLINE_EXCEEDED, message, ctx)
        if not job.end:
            await self._run(job, workload, ctx)
        if not job.end:
            conditions.hide_resumption(job, live)
            return soonest(left)
        if self._reports:
            # Whoever sees the job end should see its last report too.
            await self._reports.flush(Key(job.namespace, job.name))
        job.remove_condition(BLOCKED)
        await add_failure(job, [live] if live else [], ctx.client)
        return soonest(await _release(job, workload, ctx), await _expire(job, kind, ctx))

    async def _run(self, job: TrainJob, workload: Workload | None, ctx: Context) -> None:
        is_running = workload and not workload.is_suspended and not job.spec.suspend
        if workload and (is_running or workload.live.metadata.deletion_timestamp):
            report_refusal(job, await refusal(workload.live, ctx) if is_running else "", ctx)
            if is_running and workload.lacks_patches_of(job):
                message = "spec.runtimePatches changed, and will apply when the job is suspended"
                ctx.event("RuntimePatchesDeferred", message, warning=True)
            return
        try:
            await self._apply(job, workload, ctx)
        except building.Missing as error:
            block(job, error.reason, str(error), ctx)
        except (InvalidTrainJob, Invalid) as error:
            if workload is None:
                await fail(job, "InvalidTrainJob", str(error), ctx)
            else:
                # Only a patch can have gone wrong since the start, and its author can put it right.
                block(job, "InvalidTrainJob", str(error), ctx)
        except TrimtabError as error:
            if is_refused(error):
                block(job, "TrainJobResourcesCreationFailed", str(error), ctx)
                await _suspend_anyway(job, workload, ctx)
            raise
        else:
            job.remove_condition(BLOCKED)
            return
        await _suspend_anyway(job, workload, ctx)

    async def _apply(self, job: TrainJob, workload: Workload | None, ctx: Context) -> None:
        registry = await progress.registry(ctx.client) if self._reports else self._registry
        kind, live = registry.find(job.spec.runtime_ref), workload.live if workload else None
        assert kind
        runtime, (*components, wanted) = await building.build(job, kind, live, ctx.client)
        await apply_components(components, ctx)
        # The workload comes last, because nothing is built again once it runs.
        live = await apply_workload(job, wanted, live, ctx)
        registry.framework.targets[live.kind].update_status(job, live, ctx.now())
        if workload is None and (warning := building.deprecation(runtime)):
            ctx.event("DeprecatedRuntime", warning, warning=True)


async def _suspend_anyway(job: TrainJob, workload: Workload | None, ctx: Context) -> None:
    """A queue counts on getting its nodes back, whatever is wrong with the job."""
    if workload and job.spec.suspend and not workload.is_suspended:
        await ctx.client.patch(workload.live, workload.target.suspending_patch())


async def _release(job: TrainJob, workload: Workload | None, ctx: Context) -> float | None:
    """Let the workload of an ended job go, now or when its runtime's time to live is over."""
    if workload is None or job.end is None:
        return None
    if not has_timed_out(job):
        kept = snapshot.load(workload.live)
        ttl = kept.runtime.spec.template.spec.ttl_seconds_after_finished if kept else None
        return await expire(workload.live, job.end.last_transition_time, ttl, ctx)
    for counts in job.status.jobs_status if job.status else ():
        counts.active = counts.ready = 0
    await ctx.save_status()
    if not workload.live.metadata.deletion_timestamp:
        await ctx.client.delete(workload.live, missing_ok=True)
    return None


async def _expire(job: TrainJob, kind: Runtime | None, ctx: Context) -> float | None:
    text, name = job.metadata.annotations.get(annotations.TTL), job.spec.runtime_ref.name
    if text is None and kind and (runtime := await find_named(ctx.client, kind.kind, name)):
        text = runtime.metadata.annotations.get(annotations.TTL)
    if text is None or job.end is None:
        return None
    for problem in annotations.problems({annotations.TTL: text}):
        ctx.event("InvalidTTL", f"{problem}; the job is kept", warning=True)
    return await expire(job, job.end.last_transition_time, annotations.number(text), ctx)
