"""Brings a JobSet's Jobs and status in line with its spec.

A restart is nothing but a higher `status.restarts`, or for one Job a higher `jobRestarts`, stored
before any Job is touched. Jobs are labelled with the counts they were made under, so a crash at any
point repeats no restart.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import PersistentVolumeClaim, Service
from trimtab.apis.jobset.v1alpha2 import DEFAULT_CONTROLLER, RESTART_LABEL, JobSet, JobSetStatus
from trimtab.controller import Context, Result
from trimtab.controller.errors import Forbidden, Invalid, NotOwned
from trimtab.features.causes.failures import failure_of, first_among, keep_if_first, parted, pods_of
from trimtab.features.causes.refused_children import BLOCKED, showing_refusals
from trimtab.features.causes.refused_pods import refusal, report_refusal
from trimtab.features.children import expire, remove_all, soonest
from trimtab.features.jobset import children
from trimtab.features.jobset.attempt import Attempt
from trimtab.features.jobset.live_jobs import BareJob, LiveJob
from trimtab.features.jobset.policies import End, Restart, verdict
from trimtab.features.jobset.templates import Findings, Templates
from trimtab.features.memos import Digests, Memo
from trimtab.plugins.jobset_outline import Outline

# Each JobSet counts as one, and so does each of its replicated jobs and suspended Jobs.
_MOST_FINDINGS = 50_000


class JobSetReconciler:
    def __init__(self) -> None:
        self._jobs, self._findings = Digests(BareJob, LiveJob.of), Memo[Findings](_MOST_FINDINGS)

    async def reconcile(self, jobset: Outline, ctx: Context) -> Result | None:
        is_ours = jobset.spec.managed_by in (None, DEFAULT_CONTROLLER)
        if jobset.metadata.deletion_timestamp or not is_ours:
            return None
        templates = Templates(jobset, self._findings, ctx)
        return await _reconcile(jobset, templates, await self._jobs.of(jobset, ctx), ctx)


async def _reconcile(
    jobset: JobSet, templates: Templates, jobs: list[LiveJob], ctx: Context
) -> Result | None:
    findings = await templates.findings(jobs)
    attempt, problems = _recount(jobset, jobs, findings), findings.problems
    if not _status(jobset).terminal_state:
        outcome = End("Failed", "InvalidJobSet", problems) if problems else verdict(jobset, attempt)
        if outcome and outcome.culprit and (cause := await _cause(jobset, outcome, ctx)):
            outcome = replace(outcome, message=f"{outcome.message}: {cause}")
        if isinstance(outcome, Restart):
            _count_restart(jobset, attempt, outcome)
            attempt = _recount(jobset, jobs, findings)
            await ctx.save_status()
            ctx.event(outcome.reason, outcome.message, warning=True)
        if not isinstance(outcome, End):
            outcome = await _run(jobset, templates, attempt, ctx)
        if outcome is None:
            return None
        await _end(jobset, outcome, ctx)
    await _remove([*attempt.previous, *attempt.unfinished], ctx)
    end = jobset.condition(_status(jobset).terminal_state or "")
    ended, ttl = end.last_transition_time if end else None, jobset.spec.ttl_seconds_after_finished
    return soonest(await expire(jobset, ended, ttl, ctx))


def _status(jobset: JobSet) -> JobSetStatus:
    if jobset.status is None:
        jobset.status = JobSetStatus(restarts=0)
    return jobset.status


async def _cause(jobset: JobSet, outcome: End | Restart, ctx: Context) -> str:
    pods = await pods_of(jobset, ctx.client)
    attempt = str(children.restarts(jobset))
    pods = [pod for pod in pods if pod.metadata.labels.get(RESTART_LABEL) == attempt]
    if isinstance(outcome, End):
        return await failure_of(jobset, pods, ctx.client)
    # The restart deletes the pods, so each restart's Event tells of its own cause.
    failure = await first_among(pods, ctx.client)
    await keep_if_first(jobset, failure, ctx.client)
    return parted(failure)[0]


def _recount(jobset: JobSet, jobs: list[LiveJob], findings: Findings) -> Attempt:
    hashes = None if findings.problems else findings.hashes
    attempt = Attempt(jobset, findings.replicated, jobs, hashes)
    _status(jobset).replicated_jobs_status = list(attempt.counts.values())
    return attempt


async def _remove(jobs: list[LiveJob], ctx: Context) -> None:
    await remove_all((each.reference() for each in jobs if not each.is_going), ctx)


def _count_restart(jobset: JobSet, attempt: Attempt, restart: Restart) -> None:
    status = _status(jobset)
    if restart.is_alone:
        _count_restart_of(restart.culprit, attempt, towards_max=restart.counts_towards_max)
    else:
        status.restarts = (status.restarts or 0) + 1
        if restart.counts_towards_max:
            status.restarts_count_towards_max = (status.restarts_count_towards_max or 0) + 1


def _count_restart_of(job: LiveJob, attempt: Attempt, *, towards_max: bool) -> None:
    name, index = job.replicated_job, job.index
    counts, replicas = attempt.counts[name], attempt.replicated[name].replicas

    def raised(before: list[int]) -> list[int]:
        padded = before + [0] * (replicas - len(before))
        return [count + (each == index) for each, count in enumerate(padded)]

    counts.job_restarts = raised(counts.job_restarts)
    if towards_max:
        counts.job_restarts_count_towards_max = raised(counts.job_restarts_count_towards_max)


async def _end(jobset: JobSet, end: End, ctx: Context) -> None:
    _status(jobset).terminal_state = end.state
    jobset.remove_condition(BLOCKED)
    jobset.set_condition(end.state, True, end.reason, end.message, now=ctx.now())
    await ctx.save_status()
    ctx.event(end.reason, end.message, warning=end.state == "Failed")


async def _run(jobset: JobSet, templates: Templates, attempt: Attempt, ctx: Context) -> End | None:
    await _remove(attempt.previous, ctx)
    with showing_refusals(jobset, ctx):
        await _suspend_or_resume(jobset, templates, attempt, ctx)
        try:
            with _reported_as("HeadlessServiceCreationFailed", ctx):
                await _create_service(jobset, ctx)
            with _reported_as("PVCCreationFailed", ctx):
                await _create_claims(jobset, ctx)
            with _reported_as("JobCreationFailed", ctx):
                await _create_jobs(jobset, templates, attempt, ctx)
        except Invalid as error:
            # Templates are immutable, so the server would refuse every retry too.
            return End("Failed", "InvalidJobSet", str(error))
    _report_progress(jobset, attempt, ctx)
    report_refusal(jobset, "" if jobset.spec.suspend else await refusal(jobset, ctx), ctx)
    return None


@contextmanager
def _reported_as(reason: str, ctx: Context) -> Iterator[None]:
    try:
        yield
    except (Forbidden, NotOwned) as error:
        ctx.event(reason, str(error), warning=True)
        raise


async def _create_service(jobset: JobSet, ctx: Context) -> None:
    service = children.service(jobset)
    if service and not await ctx.client.find(Service, service.name):
        await ctx.apply(service, create_only=True)


async def _create_claims(jobset: JobSet, ctx: Context) -> None:
    for claim, retained in children.claims(jobset):
        if not retained:
            await ctx.apply(claim, create_only=True)
        elif (kept := await ctx.client.find(PersistentVolumeClaim, claim.name)) is None:
            await ctx.client.create(claim)
        elif unmet := children.unmet_fields(claim, kept):
            raise NotOwned(f"the claim {claim.name} exists, and differs in {', '.join(unmet)}")


async def _create_jobs(
    jobset: JobSet, templates: Templates, attempt: Attempt, ctx: Context
) -> None:
    policy = jobset.spec.failure_policy
    if attempt.previous and policy and policy.restart_strategy == "BlockingRecreate":
        return
    taken = {job.name for job in (*attempt.previous, *attempt.succeeded, *attempt.unfinished)}
    taken |= {each.job.name for each in attempt.failures}
    for replicated in attempt.startable():
        for index in range(replicated.replicas):
            if jobset.job_name(replicated.name, index) not in taken:
                await ctx.apply(await templates.job(replicated.name, index), create_only=True)


async def _suspend_or_resume(
    jobset: JobSet, templates: Templates, attempt: Attempt, ctx: Context
) -> None:
    if jobset.spec.suspend:
        for job in attempt.unfinished:
            if not job.is_suspended:
                await ctx.client.patch(job.reference(), {"spec": {"suspend": True}})
        return
    suspended = {job.name: job for job in attempt.unfinished if job.is_suspended}
    if not suspended:
        return
    if any(job.has_pods for job in suspended.values()):
        # A new pod would meet an old one with its name and rank.
        return
    for replicated in attempt.startable():
        for index in range(replicated.replicas):
            if (name := jobset.job_name(replicated.name, index)) in suspended:
                live = await ctx.client.get(Job, name)
                await _resume(live, await templates.job(replicated.name, index), ctx)


async def _resume(live: Job, wanted: Job, ctx: Context) -> None:
    if live.status.start_time:
        # The server lets only a Job that never started change its template.
        live = await ctx.client.patch(live, {"status": {"startTime": None}}, subresource="status")
    await ctx.client.patch(live, children.resume_patch(live, wanted), type="json")


def _report_progress(jobset: JobSet, attempt: Attempt, ctx: Context) -> None:
    def note(type: str, status: bool, reason: str, message: str) -> None:
        before = jobset.condition(type)
        if status or before:
            jobset.set_condition(type, status, reason, message, now=ctx.now())
        if status != (before is not None and before.status == "True"):
            ctx.event(reason, message)

    if jobset.spec.suspend:
        note("Suspended", True, "SuspendedJobs", "the Jobs are suspended")
        return
    note("Suspended", False, "ResumeJobs", "the Jobs are resumed")
    if jobset.starts_in_order:
        done = all(attempt.has_reached(name, "Ready") for name in attempt.counts)
        for step, holds in (("InProgress", not done), ("Completed", done)):
            message = "all Jobs have started" if done else "the Jobs start one after another"
            note(f"StartupPolicy{step}", holds, f"InOrderStartupPolicy{step}", message)
