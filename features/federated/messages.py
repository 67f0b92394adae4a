"""What the nodes of a federated job are to do, and what follows from the workers' reports."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from trimtab.apis import Schema
from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.v1alpha1 import FederatedLearningJob, FederatedLearningJobStatus, SiteStatus
from trimtab.apis.history.v1 import History
from trimtab.apis.scalars import Count
from trimtab.controller import Context
from trimtab.controller.clock import timestamp
from trimtab.edge.protocol import Assignment, Duty, Expire, FindFile, PrepareFolder, Report
from trimtab.features.edge import names
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.groups import group_of
from trimtab.features.edge.history import MOST_ENTRIES, as_pairs, scores
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import observing
from trimtab.features.edge.workers.pods import node_of
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.federated import trainer_reports
from trimtab.features.federated.plan import AGGREGATION, Plan, trainer_roles
from trimtab.features.federated.reconciler import has_result, record
from trimtab.features.federated.trainer_reports import AGGREGATOR_FAILED, NO_QUORUM
from trimtab.jobtools.storage import urls
from trimtab.plugins.history import MOST_CURVES, Points, extended

_MOST_METRICS = 16
# The sites share this many metrics, so that a thousand of them fit the status.
_METRICS_OF_SITES, _METRICS_OF_A_SITE = 1000, 8


class _Progress(Schema):
    current_round: int = Field(default=0, ge=0, lt=2**31)
    sample_count: int = 0
    trainer_count: int = 0
    sites: dict[str, tuple[Annotated[str, Field(max_length=20)], Count]] = {}
    problems: dict[str, str] = {}
    earlier_rounds: dict[int, dict[str, Any]] = {}
    """The agent adds the metrics of the waiting reports that this one has replaced."""
    site_results: dict[str, tuple[int, dict[str, Any]]] = {}
    """Each site's latest samples and metrics."""


async def send(settings: EdgeSettings, job: FederatedLearningJob, ctx: Context) -> Assignments:
    """Once the aggregator has reported no trainer may, so none can speak for its job."""
    tokens = await Tokens.find(job, ctx)
    if job.status is None or job.is_finished or tokens is None:
        return {}
    pods, nodes = await observing.pods_of(job, ctx), defaultdict[str, Assignment](Assignment)
    places = observing.nodes_by_role(pods)
    leaders = observing.in_role(pods, AGGREGATION)
    for node in observing.nodes_of(leaders, node_of(job.spec.aggregation_worker)):
        nodes[node].workers[AGGREGATION] = tokens.hash_of(AGGREGATION)
    leading_node, may_speak = next(iter(nodes), None), trainer_reports.may_speak(job.status)
    for role, worker in zip(trainer_roles(job), job.spec.training_workers, strict=True):
        for node in filter(None, {*places.get(role, ()), node_of(worker)}) if may_speak else ():
            nodes[node].workers[role] = tokens.hash_of(role)
    jobs = {observing.role_of(e): e for e in await ctx.client.list(Job, labels=names.selector(job))}
    if job.status.aggregated:
        if may_speak:
            plan = await Plan.read(job, settings, ctx)
            for node, duty in trainer_reports.last_duties(plan, jobs, places):
                nodes[node].duties.append(duty)
        return nodes
    if AGGREGATION in jobs and jobs[AGGREGATION].has_condition("Complete"):
        node = leading_node or (await Plan.read(job, settings, ctx)).checking_node
        nodes[node].duties.append(Expire(about=AGGREGATION))
        return nodes
    try:
        plan = await Plan.read(job, settings, ctx)
    except Blocked:
        # Workers that already run are still heard. The reconciler shows the cause.
        return nodes
    if plan.target.is_on_host:
        nodes[plan.checking_node].duties.append(PrepareFolder(path=plan.target.url, is_model=True))
    if unchecked := plan.unchecked_pretrained:
        nodes[plan.checking_node].duties.append(FindFile(file=unchecked.location))
    return nodes


async def receive(
    settings: EdgeSettings,
    job: FederatedLearningJob,
    source: Duty | str,
    report: Report,
    ctx: Context,
) -> None:
    status = job.status
    assert status
    if isinstance(source, str) and source != AGGREGATION:
        progress = _Progress.from_dict(report.details)
        plan = await Plan.read(job, settings, ctx)
        progress.current_round = trainer_reports.note(plan, source, progress.current_round, report)
        progress.trainer_count = 0
        metrics = report.models[0].metrics if report.models else None
        await _describe_sites(job, {source: (0, metrics or {})}, ctx)
        await _advance(job, progress, report, ctx)
    elif isinstance(source, FindFile | Expire) and status.aggregated:
        trainer_reports.note_duty(job, source, report)
    elif isinstance(source, FindFile) and report.outcome == "completed":
        status.pretrained_url = urls.shown(source.file.url)
        record(status, ctx, "Pending", report.reason, "found the pretrained model")
    elif isinstance(source, FindFile):
        record(status, ctx, "Pending", report.reason, f"spec.pretrainedModel: {report.message}")
    elif isinstance(source, PrepareFolder):
        if report.outcome == "waiting":
            problem = f"spec.aggregationWorker.model: {report.message}"
            record(status, ctx, "Pending", report.reason, problem)
    elif isinstance(source, Expire):
        status.aggregated = True
        if has_result(status):
            record(status, ctx, "Training", "AggregatorEnded", "waiting for the trainers to end")
    elif report.outcome == "failed":
        trainer_reports.undo(status)
        record(status, ctx, "Training", AGGREGATOR_FAILED, report.message or "it did not say why")
    else:
        trainer_reports.undo(status)
        await _note_round(job, report, ctx)


async def _advance(
    job: FederatedLearningJob, progress: _Progress, report: Report, ctx: Context
) -> None:
    status = job.status
    assert status
    if progress.current_round > status.round:
        model = await ctx.client.find(group_of(job).model, job.spec.aggregation_worker.model.name)
        if model and report.models:
            # Patch the Model first: once the job's status has the round, a repeat does nothing.
            metrics = as_pairs(report.models[0].metrics or {})
            patch = {"status": {"metrics": metrics, "updateTime": timestamp(ctx.now())}}
            await ctx.client.patch(model, patch, subresource="status")
        rounds = {k: v for k, v in progress.earlier_rounds.items() if k < progress.current_round}
        if report.models:
            rounds[progress.current_round] = report.models[0].metrics or {}
        _keep_metrics(status, {k: rounds[k] for k in sorted(rounds) if k > status.round})
        status.round = progress.current_round
        trainers = f"{progress.trainer_count} of {len(trainer_roles(job))} trainers"
        message = f"Round {status.round} has {progress.sample_count} samples"
        # A trainer is not told how many took part.
        message += f" of {trainers}" if progress.trainer_count else ""
        record(status, ctx, "Training", "DoTraining", message)


def history_of(status: FederatedLearningJobStatus) -> History | None:
    """A job from before there was a history has only the values of its latest rounds."""
    known = status.metric_history.items()
    curves = {name: enumerate(values, status.round - len(values) + 1) for name, values in known}
    return status.history or extended(None, curves)


def _keep_metrics(status: FederatedLearningJobStatus, rounds: dict[int, dict[str, Any]]) -> None:
    earlier, curves = history_of(status), dict[str, Points]()
    for round, metrics in rounds.items():
        values, past = [*scores(metrics, MOST_CURVES).items()], status.metric_history
        status.metric_history = {
            name: [*past.get(name, []), value][-MOST_ENTRIES:]
            for name, value in values[:_MOST_METRICS]
        }
        for name, value in values:
            curves.setdefault(name, []).append((round, value))
    status.history = extended(earlier, curves)


async def _note_round(job: FederatedLearningJob, report: Report, ctx: Context) -> None:
    status, progress = job.status, _Progress.from_dict(report.details)
    assert status
    await _advance(job, progress, report, ctx)
    if progress.current_round < status.round:
        return
    if report.outcome == "completed" and status.saved is not None:
        status.saved = True
    status.sites = list(_sites(job, progress))
    await _describe_sites(job, progress.site_results, ctx)
    if report.message:
        record(status, ctx, "Training", NO_QUORUM, report.message)


def _sites(job: FederatedLearningJob, progress: _Progress) -> Iterator[SiteStatus]:
    known = {each.name: each for each in job.status.sites} if job.status else {}
    for role, worker in zip(trainer_roles(job), job.spec.training_workers, strict=True):
        if role in progress.sites:
            (state, rounds), why = progress.sites[role], progress.problems.get(role, "")[:300]
            site = known.get(role) or SiteStatus(name=role, state=state)
            site.dataset, site.state = worker.dataset.name, state
            site.rounds, site.message = rounds, why or None
            yield site


async def _describe_sites(
    job: FederatedLearningJob, results: dict[str, tuple[int, dict[str, Any]]], ctx: Context
) -> None:
    """A site keeps what is known of it when its pod goes, or when the aggregator restarts."""
    assert job.status
    nodes = observing.nodes_by_role(await observing.pods_of(job, ctx))
    most = min(_METRICS_OF_A_SITE, _METRICS_OF_SITES // len(job.spec.training_workers))
    for site in job.status.sites:
        samples, metrics = results.get(site.name, (0, {}))
        site.node = nodes.get(site.name, [site.node])[0]
        if 0 < samples < 2**63:
            site.samples = samples
        if values := scores(metrics, most):
            site.metrics = values
