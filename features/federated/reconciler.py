"""Keeps a federated job's children, and tells from them how it ends."""

import asyncio
from functools import partial

from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge import v1alpha1 as edge
from trimtab.apis.edge.v1alpha1 import FederatedLearningJob, FederatedLearningJobStatus
from trimtab.controller import Context, Result
from trimtab.edge.agent.datasets import NOT_READABLE
from trimtab.edge.protocol import WORKER_ID
from trimtab.features.edge.blocked import DEGRADED, Blocked, shortened, show
from trimtab.features.edge.history import appended
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import observing
from trimtab.features.edge.workers.hindrances import hindrance
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import run_job
from trimtab.features.federated import trainer_reports
from trimtab.features.federated.plan import AGGREGATION, Plan, quorum, trainer_roles
from trimtab.features.federated.trainer_reports import AGGREGATOR_FAILED, AWAITING, UNSAVED
from trimtab.plugins.pod_problems import first_problem

# How long trainers get to finish what they do with the final weights.
_GRACE_SECONDS = 60
_GONE, _MOST_NAMED = ("Absent", "Refused", "Failed", UNSAVED), 5


def record(
    status: FederatedLearningJobStatus, ctx: Context, type: str, reason: str, message: str
) -> None:
    message, now = shortened(message), ctx.now()
    last = status.conditions[-1] if status.conditions else None
    if last is None or (last.type, last.reason, last.message) != (type, reason, message):
        entry = edge.EdgeCondition(
            type=type,
            status="True",
            reason=reason,
            message=message,
            last_heartbeat_time=now,
            last_probe_time=now,
        )
        status.conditions = appended(status.conditions, entry)


def has_result(status: FederatedLearningJobStatus) -> bool:
    """`saved` is unset in a job that began under a release that did not note it."""
    return status.round > 0 and status.saved is not False


def sites_in_trouble(status: FederatedLearningJobStatus) -> str:
    """Names the sites that the rounds go on without, or else those that have not come yet."""
    gone = [each for each in status.sites if each.state in _GONE]
    named = [
        f"{each.name} (Dataset {each.dataset}) is {each.state.lower()}"
        + (f": {each.message}" if each.message else "")
        for each in gone or (each for each in status.sites if each.state == "Expected")
    ]
    more = [f"and {len(named) - _MOST_NAMED} more"] * (len(named) > _MOST_NAMED)
    return "; ".join([*named[:_MOST_NAMED], *more])


async def reconcile(
    settings: EdgeSettings, job: FederatedLearningJob, ctx: Context
) -> Result | None:
    status = job.status = job.status or FederatedLearningJobStatus(phase="Pending", saved=False)
    status.start_time = status.start_time or ctx.now()
    blocked = result = None
    if not (job.is_finished or status.aggregated):
        try:
            await _keep_children(settings, job, ctx)
        except Blocked as error:
            blocked = error
    children = [each for each in await ctx.children(Job) if not each.metadata.deletion_timestamp]
    if not job.is_finished:
        jobs = {observing.role_of(each): each for each in children}
        result = await _observe(job, jobs, ctx)
    if job.is_finished:
        await ctx.save_status()
        for each in filter(_is_active, children):
            await ctx.client.delete(each, missing_ok=True)
    elif blocked:
        raise blocked
    return result


async def _keep_children(settings: EdgeSettings, job: FederatedLearningJob, ctx: Context) -> None:
    """Each child is kept by itself, so a trainer that cannot start holds up no other."""
    plan, roles = await Plan.read(job, settings, ctx), trainer_roles(job)
    tokens = await Tokens.issue(job, [AGGREGATION, *roles], ctx, with_tls=True)
    await ctx.apply(plan.service)
    # Build the aggregator now, so that a mistake shows while the pretrained model is awaited.
    plan.aggregator(tokens)
    if plan.unchecked_pretrained:
        return
    await run_job(plan, partial(Plan.aggregator, tokens=tokens), ctx)
    existing = {observing.role_of(each): each for each in await ctx.children(Job)}
    for role in existing.keys() - {AGGREGATION, *roles}:
        await ctx.client.delete(existing[role], missing_ok=True)
    problems = []
    for index, role in enumerate(roles):
        # Let other runs go on: a blocked trainer awaits no request, and there may be a thousand.
        await asyncio.sleep(0)
        try:
            trainer = plan.trainer(index, tokens)
            if role not in existing:
                _check_has_samples(plan.dataset(index)[0], trainer, settings)
            await run_job(plan, partial(Plan.trainer, index=index, tokens=tokens), ctx)
        except Blocked as error:
            problems.append(error)
    if problems:
        raise max(problems, key=lambda each: each.result.requeue_after or 0)


def _check_has_samples(dataset: edge.Dataset, trainer: Job, settings: EdgeSettings) -> None:
    ready = dataset.condition("Blocked") or dataset.condition("Ready")
    # The agent cannot judge for a trainer that runs as another user, such as root.
    may_read = ready and ready.reason == NOT_READABLE and not _is_our_user(trainer, settings)
    is_counted = dataset.status and dataset.status.number_of_samples
    if not ((dataset.has_condition("Ready") or may_read) and is_counted):
        why = ready.message if ready else "it has not been counted"
        raise Blocked("DatasetNotReady", f"Dataset {dataset.name}: {why}")


def _is_our_user(trainer: Job, settings: EdgeSettings) -> bool:
    pod = trainer.spec.template.spec
    contexts = [pod.security_context, *(each.security_context for each in pod.containers)]
    users = {each.run_as_user for each in contexts if each} - {None, WORKER_ID}
    return not users and all(each.image == settings.image for each in pod.containers)


async def _observe(job: FederatedLearningJob, jobs: dict[str, Job], ctx: Context) -> Result | None:
    status, pods = job.status, await observing.pods_of(job, ctx)
    assert status
    failures = {role: why for role, each in jobs.items() if (why := observing.failure(each, pods))}
    status.active, status.failed = sum(map(_is_active, jobs.values())), len(failures)
    status.succeeded = sum(each.has_condition("Complete") for each in jobs.values())
    aggregator = jobs.get(AGGREGATION)
    status.phase = "Running" if aggregator or status.round else "Pending"
    if status.aggregated and not has_result(status):
        if awaited := trainer_reports.finished(job)[:1] or trainer_reports.awaited(job, jobs):
            message = f"the aggregator has ended; waiting for {awaited[0]} and its node's agent"
            record(status, ctx, "Training", AWAITING, message)
        else:
            _end(job, ctx, "Failed", "NoResult", _why_no_result(status))
    elif status.aggregated:
        since = status.conditions[-1].last_heartbeat_time
        left = _GRACE_SECONDS - (ctx.now() - (since or ctx.now())).total_seconds()
        gone = {each.name for each in status.sites if each.state in _GONE}
        if left > 0 and any(_is_active(each) for role, each in jobs.items() if role not in gone):
            return Result(requeue_after=left)
        told = [f"{status.round} rounds were aggregated", sites_in_trouble(status)]
        _end(job, ctx, "Complete", "Aggregated", "; ".join(filter(None, told)))
    elif AGGREGATION in failures:
        _end(job, ctx, "Failed", "workerFailed", failures[AGGREGATION])
    elif len(trainer_roles(job)) - len(failures) < quorum(job):
        message = f"too few trainers are left for a quorum: {next(iter(failures.values()))}"
        _end(job, ctx, "Failed", "workerFailed", message)
    else:
        newest = [pod for role in jobs for pod in observing.in_role(pods, role)[:1]]
        trouble = next(iter(failures.values()), None) or first_problem(newest)
        trouble = trouble or await hindrance(jobs.values(), newest, ctx)
        show(job, DEGRADED, "WorkerFailing", trouble, ctx)
    return None


def _why_no_result(status: FederatedLearningJobStatus) -> str:
    if status.round and trainer_reports.have_spoken(status):
        told = f"the aggregator ended after {status.round} rounds, but no quorum saved the model"
        return "; ".join(filter(None, [told, sites_in_trouble(status)]))
    errors = [each.message for each in status.conditions if each.reason == AGGREGATOR_FAILED]
    ended = f"the aggregator ended after {status.round} rounds, and stored no model"
    call = "does it call trimtab.edge.worker.federated.aggregate?"
    return f"{ended}: {errors[-1]}" if errors else f"{ended}; {call}"


def _end(job: FederatedLearningJob, ctx: Context, type: str, reason: str, message: str) -> None:
    status = job.status
    assert status
    status.phase = "Succeeded" if type == "Complete" else "Failed"
    status.completion_time, status.active = ctx.now(), 0
    job.remove_condition(DEGRADED)
    record(status, ctx, type, reason, message)
    ctx.event(reason, message, warning=type == "Failed")


def _is_active(job: Job) -> bool:
    return not (job.has_condition("Complete") or job.has_condition("Failed"))
