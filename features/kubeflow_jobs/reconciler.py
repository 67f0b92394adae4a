"""Keeps a job's JobSet, and judges by it when the job ends.

The JobSet has no success policy, so that pods outlive the job as its `cleanPodPolicy` says. A
JobSet's templates cannot change, so a job that is suspended has none, and one that is scaled gets
a new one.
"""

from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import DEFAULT_CONTROLLER, KubeflowJob
from trimtab.controller import Context, Result, TerminalError
from trimtab.controller.errors import Forbidden, Invalid, KindNotServed
from trimtab.features.children import apply_components, expire, remove, seconds_left, soonest
from trimtab.features.refused_pods import refusal, report_refusal
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.plugins.kubeflow_jobs.status import halt, holds, note, status_of, update_status

# Long enough for the workers of an elastic run to exit. One that is still there never joined.
_STRAGGLER_SECONDS = 30


async def reconcile(job: KubeflowJob, ctx: Context) -> Result | None:
    policy = job.spec.run_policy
    if job.metadata.deletion_timestamp or policy.managed_by not in (None, DEFAULT_CONTROLLER):
        return None
    jobset = next(iter(await ctx.children(JobSet)), None)
    had_ended = job.end is not None
    if not had_ended:
        note(job, "Created", f"{job.kind} {job.name} is created", ctx.now())
    # Pods that are being removed on purpose fail, and must not fail the job.
    is_going = jobset is not None and jobset.metadata.deletion_timestamp is not None
    update_status(job, None if is_going else jobset, ctx.now())
    left = None if job.end else await _advance(job, jobset, ctx)
    runs = not (job.end or policy.suspend or is_going)
    report_refusal(job, await refusal(jobset, ctx) if jobset and runs else "", ctx)
    if not (end := job.end):
        return soonest(left)
    await ctx.save_status()
    if not had_ended:
        ctx.event(end.reason, end.message, warning=end.type == "Failed")
    ended = status_of(job).completion_time
    return soonest(
        await _clean_up(job, jobset, ctx),
        await expire(job, ended, policy.ttl_seconds_after_finished, ctx),
    )


async def _advance(job: KubeflowJob, jobset: JobSet | None, ctx: Context) -> float | None:
    """Returns the seconds until its deadline."""
    policy, status = job.spec.run_policy, status_of(job)
    if policy.suspend:
        halt(job, "Suspended", "spec.runPolicy.suspend is set", ctx.now())
        status.start_time = None
        if jobset:
            await remove(jobset, ctx)
        return None
    note(job, "Suspended", "the job was resumed", ctx.now(), true=False, why="Resumed")
    status.start_time = status.start_time or ctx.now()
    left = seconds_left(status.start_time, policy.active_deadline_seconds, ctx)
    if left is not None and left <= 0:
        halt(job, "Failed", "spec.runPolicy.activeDeadlineSeconds has passed", ctx.now())
        return None
    try:
        await _run(job, jobset, ctx)
    except (TerminalError, Invalid) as error:
        if jobset:
            # A wrong edit is no reason to lose the run.
            ctx.event(f"{job.kind}FailedValidation", str(error), warning=True)
        else:
            halt(job, "Failed", str(error), ctx.now(), why="FailedValidation")
    except (Forbidden, KindNotServed) as error:
        ctx.event("FailedCreate", str(error), warning=True)
        raise
    return left


async def _run(job: KubeflowJob, jobset: JobSet | None, ctx: Context) -> None:
    components, wanted = new_objects(job)
    if jobset and _pods(jobset) != _pods(wanted):
        await remove(jobset, ctx)
    elif not (jobset and jobset.metadata.deletion_timestamp):
        await apply_components(components, ctx)
        await ctx.apply(wanted, create_only=True)
        await ctx.prune()


def _pods(jobset: JobSet) -> list[str]:
    return [each.name for each in jobset.spec.replicated_jobs]


async def _clean_up(job: KubeflowJob, jobset: JobSet | None, ctx: Context) -> float | None:
    """Returns the seconds until there is more to do."""
    policy = job.spec.run_policy.clean_pod_policy or getattr(job.spec, "clean_pod_policy", None)
    if policy == "All":
        await ctx.prune()
        return None
    if not jobset or jobset.spec.suspend or (jobset.status and jobset.status.terminal_state):
        return None
    if policy != "Running" and holds(job, "Succeeded"):
        patience = _STRAGGLER_SECONDS if getattr(job.spec, "elastic_policy", None) else None
        left = seconds_left(status_of(job).completion_time, patience, ctx)
        if left is None or left > 0:
            return left
    # That removes the pods that still run, and keeps the others and their logs.
    await ctx.client.patch(jobset, {"spec": {"suspend": True}})
    return None
