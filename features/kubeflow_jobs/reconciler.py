"""Keeps a job's JobSets (most jobs have only one), and judges by them when the job ends.

The JobSets have no success policy, so that pods outlive the job as its `cleanPodPolicy` says. Their
templates cannot change, so a suspended job has no JobSet, and a job that is scaled gets new ones.
"""

import asyncio
import hashlib
from collections.abc import Collection, Sequence

from trimtab.apis import Resource
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.core.v1 import ConfigMap, Secret, Service
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MULTIKUEUE, KubeflowJob, MPIJob, PyTorchJob, TFJob
from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.controller import Context, Result, TerminalError
from trimtab.controller.errors import Invalid
from trimtab.controller.reconcile.context import child_entries
from trimtab.features.causes.failures import add_failure
from trimtab.features.causes.refused_children import showing_refusals
from trimtab.features.causes.refused_pods import refusal, report_refusal
from trimtab.features.children import apply_components, expire, remove_all, seconds_left, soonest
from trimtab.features.memos import Digests, Memo
from trimtab.plugins.jobset_outline import Outline
from trimtab.plugins.kubeflow_jobs.objects import follows_mpi_operator, new_objects, roles_of
from trimtab.plugins.kubeflow_jobs.parts import Part, belongs_to, joined, ready_pods, split
from trimtab.plugins.kubeflow_jobs.status import fail, halt, holds, note, status_of, update_status
from trimtab.runtimes.sizes import as_json

COMPONENTS: dict[type[KubeflowJob], Sequence[type[Resource]]] = {
    PyTorchJob: [Service, HorizontalPodAutoscaler],
    TFJob: [Service],
    MPIJob: [Service, Secret, ConfigMap],
    v2beta1.MPIJob: [Service, Secret, ConfigMap],
}
# Long enough for the workers of an elastic run to exit. A worker that is still there never joined.
_STRAGGLER_SECONDS = 30
# The most jobs that are remembered to be in order.
_MOST_JOBS = 10_000


def is_in_own_version(job: KubeflowJob) -> bool:
    """The server shows each MPIJob in both versions, and only one of the two copies counts."""
    # Kueue knows only v2beta1, and would count a JobSet again whose owner is named as v1.
    is_queued = job.kind == "MPIJob" and QUEUE_LABEL in job.metadata.labels
    return job.resource_type.version == ("v2beta1" if is_queued else job.written_as)


class JobReconciler:
    def __init__(self) -> None:
        self._parts, self._in_order = Digests(Outline, lambda part: part), Memo[bool](_MOST_JOBS)

    async def reconcile(self, job: KubeflowJob, ctx: Context) -> Result | None:
        is_elsewhere = job.spec.run_policy.managed_by == MULTIKUEUE
        if job.metadata.deletion_timestamp or is_elsewhere or not is_in_own_version(job):
            return None
        return await _reconcile(job, await self._parts.of(job, ctx), self._in_order, ctx)


async def _reconcile(
    job: KubeflowJob, parts: list[Outline], in_order: Memo[bool], ctx: Context
) -> Result | None:
    had_ended = job.end is not None
    if not had_ended:
        note(job, "Created", f"{job.kind} {job.name} is created", ctx.now())
    # Pods that are being removed on purpose fail, and must not fail the job.
    is_going = any(each.metadata.deletion_timestamp for each in parts)
    update_status(job, None if is_going else joined(parts), ctx.now())
    with showing_refusals(job, ctx):
        left = None if job.end else await _advance(job, parts, in_order, ctx)
    runs = not (job.end or job.spec.run_policy.suspend or is_going)
    refusals = [await refusal(each, ctx) for each in parts if runs]
    report_refusal(job, next(filter(None, refusals), ""), ctx)
    if not (end := job.end):
        return soonest(left)
    await add_failure(job, parts, ctx.client)
    await ctx.save_status()
    if not had_ended:
        ctx.event(end.reason, end.message, warning=end.type == "Failed")
    return soonest(await _clean_up(job, parts, ctx), await _expire(job, ctx))


async def _advance(
    job: KubeflowJob, parts: list[Outline], in_order: Memo[bool], ctx: Context
) -> float | None:
    """Suspend or run the job, and return the seconds until its deadline."""
    policy, status = job.spec.run_policy, status_of(job)
    if policy.suspend:
        halt(job, "Suspended", "spec.runPolicy.suspend is set", ctx.now())
        status.start_time = None
        await remove_all(parts, ctx)
        return None
    note(job, "Suspended", "the job was resumed", ctx.now(), true=False, why="Resumed")
    status.start_time = status.start_time or ctx.now()
    left = seconds_left(status.start_time, policy.active_deadline_seconds, ctx)
    if left is not None and left <= 0:
        fail(job, "spec.runPolicy.activeDeadlineSeconds has passed", ctx.now(), "DeadlineExceeded")
        return None
    try:
        await _run(job, parts, in_order, ctx)
    except (TerminalError, Invalid) as error:
        if not parts:
            halt(job, "Failed", str(error), ctx.now(), why="FailedValidation")
            return None
        # A wrong edit is no reason to lose the run.
        ctx.event(f"{job.kind}FailedValidation", str(error), warning=True)
        if isinstance(error, Invalid):
            raise
    return left


async def _run(job: KubeflowJob, parts: list[Outline], in_order: Memo[bool], ctx: Context) -> None:
    """Builds nothing while all is as it was in a run that found nothing to do."""
    held, versions = roles_of(job).held_back(ready_pods(parts)), await _versions(job, ctx)
    if in_order.get(job, inputs := _inputs(job, parts, held, versions)):
        return
    # Build in a thread, because a thousand pods take long enough to hold up the other jobs.
    components, whole = await asyncio.to_thread(new_objects, job)
    named = await ctx.children(Part)
    if _was_preempted(job, parts) or not all(belongs_to(each, whole) for each in named):
        await remove_all(named, ctx)
    elif not any(each.metadata.deletion_timestamp for each in named):
        await apply_components(components, ctx)
        lacking = await asyncio.to_thread(split, whole, named, held)
        for each in lacking:
            await ctx.apply(each, create_only=True)
        await ctx.prune(*COMPONENTS[type(job)])
        # The cache lacks a component that has no label, so it would not show that one's deletion.
        is_complete = not lacking and len(versions) == len(components)
        if is_complete and inputs == _inputs(job, named, held, await _versions(job, ctx)):
            in_order.put(job, True, inputs)


async def _versions(job: KubeflowJob, ctx: Context) -> list[str]:
    entries = [each for kind in COMPONENTS[type(job)] for each in await child_entries(ctx, kind)]
    return [f"{each.uid}/{each.resource_version}" for each in entries]


def _inputs(
    job: KubeflowJob, parts: Sequence[Resource], held: Collection[str], versions: list[str]
) -> bytes:
    """A hash of all that decides what `_run` writes. No status is part of it."""
    owners = [each.metadata for each in (job, *parts)]
    facts = [(e.uid, e.generation, e.deletion_timestamp, e.labels, e.annotations) for e in owners]
    return hashlib.sha256(as_json([facts, list(held), versions])).digest()


def _was_preempted(job: KubeflowJob, parts: list[Outline]) -> bool:
    """Kueue suspends a JobSet itself if it takes the job's room back before this controller acts.

    A JobSet that was suspended as it was made is waiting in a queue in its own right.
    """
    changed = (each for each in parts if (each.metadata.generation or 0) > 1)
    return QUEUE_LABEL in job.metadata.labels and any(each.spec.suspend for each in changed)


async def _expire(job: KubeflowJob, ctx: Context) -> float | None:
    ended, ttl = status_of(job).completion_time, job.spec.run_policy.ttl_seconds_after_finished
    if not follows_mpi_operator(job):
        return await expire(job, ended, ttl, ctx)
    # Under mpi-operator the job itself stays, as the record of the run.
    if (left := seconds_left(ended, ttl, ctx)) is None or left > 0:
        return left
    await ctx.prune()
    return None


async def _clean_up(job: KubeflowJob, parts: list[Outline], ctx: Context) -> float | None:
    """Returns the seconds until there is more to do."""
    policy = job.spec.run_policy.clean_pod_policy or getattr(job.spec, "clean_pod_policy", None)
    if policy == "All" and follows_mpi_operator(job):
        # mpi-operator keeps the launcher, and so the job's log, under every policy.
        policy = "Running"
    if policy == "All":
        await ctx.prune()
        return None
    running = [e for e in parts if not (e.spec.suspend or (e.status and e.status.terminal_state))]
    if not running:
        return None
    if policy != "Running" and holds(job, "Succeeded"):
        patience = _STRAGGLER_SECONDS if _has_only_stragglers(job, running) else None
        left = seconds_left(status_of(job).completion_time, patience, ctx)
        if left is None or left > 0:
            return left
    # Suspending a JobSet removes the pods that still run, and keeps the others and their logs.
    for each in running:
        await ctx.client.patch(each, {"spec": {"suspend": True}})
    return None


def _has_only_stragglers(job: KubeflowJob, running: list[Outline]) -> bool:
    """Whether the pods that are left of a job that has succeeded can only wait for ever."""
    if not isinstance(job, PyTorchJob):
        return False
    # A worker that has not started yet waits for the master's name, which is gone with the master.
    templates = (each.template.spec for each in job.spec.replica_specs.values())
    may_run_unready = any(each.readiness_probe for pod in templates for each in pod.containers)
    return bool(job.spec.elastic_policy) or not (may_run_unready or ready_pods(running))
