"""What the nodes of an incremental job are to do, and what follows from their reports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.edge.rounds import Batch, ModelInfo
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob
from trimtab.controller import Context
from trimtab.edge import protocol
from trimtab.edge.protocol import Assignment, Duty, Report
from trimtab.features.edge import hard_examples, names, observing
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.rounds import stages
from trimtab.features.edge.rounds.plan import INFERENCE, Plan, role_in
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.tokens import Tokens
from trimtab.jobtools.storage import urls

_UNDER_WAY = ("Ready", "Starting", "Running")
_RELOAD_SECONDS = 600


async def send(settings: EdgeSettings, job: IncrementalLearningJob, ctx: Context) -> Assignments:
    plan, tokens = await Plan.read(job, settings, ctx), await Tokens.find(job, ctx)
    if job.status is None or job.status.start_time is None:
        return {}
    pods, nodes = await observing.pods_of(job, ctx), defaultdict[str, Assignment](Assignment)
    # The dataset's agent is assigned even with no duty, so that it keeps its place in the dataset.
    nodes[plan.data_node] = Assignment()
    if tokens:
        nodes[plan.server_node].workers[INFERENCE] = tokens.hash_of(INFERENCE)
        for role, stage in plan.stage_roles.items():
            for node in observing.nodes_of(observing.in_role(pods, role), plan.worker_nodes[stage]):
                nodes[node].workers[role] = tokens.hash_of(role)
    jobs = await ctx.client.list(Job, labels=names.selector(job))
    for node, duty in _duties(plan, jobs, pods):
        nodes[node].duties.append(duty)
    return nodes


def _duties(plan: Plan, jobs: Sequence[Job], pods: Sequence[Pod]) -> Iterator[tuple[str, Duty]]:
    status, role = plan.status, role_in(plan.status.stage, plan.status.round)
    yield from ((plan.server_node, each) for each in plan.server_duties)
    if plan.is_hot:
        model = plan.deploy_target.location
        yield plan.server_node, protocol.PublishModel(round=status.serving_round, model=model)
    if (status.stage, status.state) == ("Train", "Waiting"):
        yield plan.data_node, _preparation(plan)
    elif status.stage != "Deploy" and status.state in _UNDER_WAY:
        if any(observing.role_of(each) == role and each.has_condition("Complete") for each in jobs):
            ended = observing.in_role((p for p in pods if p.status.phase == "Succeeded"), role)
            nodes = observing.nodes_of(ended, plan.worker_nodes[status.stage], plan.data_node)
            yield nodes[0], protocol.Expire(about=role)
    elif (status.stage, status.state) == ("Deploy", "Waiting"):
        if not plan.unmatched(status.trained_models):
            yield plan.server_node, _deployment(plan)
    elif status.rollback:
        targets = dict.fromkeys((plan.deploy_target, plan.eval_target))
        yield plan.server_node, protocol.RestoreModel(targets=[each.location for each in targets])
    elif plan.awaits_reload:
        seconds = _RELOAD_SECONDS + plan.job.spec.deploy_spec.model.poll_period_seconds
        yield plan.server_node, protocol.Expire(about=role, seconds=seconds)


def _preparation(plan: Plan) -> Duty:
    spec, status = plan.job.spec, plan.status
    # A failed training's samples go into this round, so the failed round's copy is discarded.
    failed = [plan.data(stage, status.round - 1) for stage in plan.worker_nodes]
    return protocol.PrepareRound(
        dataset=plan.samples.location,
        format=plan.dataset.spec.format,
        train_prob=spec.dataset.train_prob,
        trigger=spec.train_spec.trigger,
        trained=status.trained_batches,
        train_data=plan.data_file("Train").location,
        eval_data=plan.data_file("Eval").location,
        discard=[each.location for each in failed] if status.failed_rounds else [],
        outputs=[urls.parent(plan.model_directory.url), plan.model_directory.url],
        ledger=plan.ledger.location if plan.ledger else None,
    )


def _deployment(plan: Plan) -> Duty:
    new, old = plan.status.evaluation
    targets = {plan.eval_target: plan.compared, plan.deploy_target: plan.deployed}
    swaps = [
        protocol.Swap(source=plan.latest(model).location, target=target.location)
        for target, model in targets.items()
    ]
    return protocol.DeployModel(
        round=plan.status.round,
        trigger=plan.job.spec.deploy_spec.trigger,
        new_metrics=new.metrics or {},
        old_metrics=old.metrics or {},
        swaps=swaps,
    )


async def receive(
    settings: EdgeSettings,
    job: IncrementalLearningJob,
    source: Duty | str,
    report: Report,
    ctx: Context,
) -> None:
    plan = await Plan.read(job, settings, ctx)
    status = plan.status
    if (problem := hard_examples.problem_in(source, report)) is not None:
        status.keep_error = problem or None
    elif source == INFERENCE:
        _from_server(plan, report, ctx)
    elif isinstance(source, str):
        if source == role_in(status.stage, status.round) and status.state in _UNDER_WAY:
            _from_worker(plan, report, ctx)
    elif isinstance(source, protocol.PublishModel):
        if report.outcome == "waiting" and (status.stage, status.state) == ("Deploy", "Running"):
            stages.explain(status, ctx, report.reason, report.message)
    elif report.outcome == "waiting":
        stages.explain(status, ctx, report.reason, report.message)
    else:
        _from_agent(plan, source, report, ctx)


def _from_agent(plan: Plan, duty: Duty, report: Report, ctx: Context) -> None:
    status = plan.status
    match duty:
        case protocol.PrepareRound():
            status.batch = Batch.from_dict(report.details.get("batch", {}))
            stages.make_ready(plan, ctx, "Train", report.reason, report.message)
        case protocol.DeployModel() if report.reason == "Swapped":
            stages.make_ready(plan, ctx, "Deploy", report.reason, report.message)
        case protocol.DeployModel() if report.outcome == "completed":
            stages.end_round(plan, ctx, "Completed", report.reason, report.message)
        case protocol.DeployModel():
            stages.end_round(plan, ctx, "Failed", report.reason, report.message)
        case protocol.RestoreModel():
            stages.end_round(plan, ctx, "Failed", "RolledBack", status.rollback or "")
        case protocol.Expire() if status.stage == "Deploy":
            stages.roll_back(plan, ctx, f"the server did not load the model in {duty.seconds:g} s")
        case protocol.Expire():
            call = "train" if status.stage == "Train" else "evaluate"
            message = f"the worker ended with no report; does it call trimtab.edge.worker.{call}?"
            stages.end_round(plan, ctx, "Failed", report.reason, message)


def _from_worker(plan: Plan, report: Report, ctx: Context) -> None:
    if report.outcome == "failed":
        message = report.message or f"{report.worker} reported a failure"
        stages.end_round(plan, ctx, "Failed", "WorkerFailed", message)
    elif report.outcome != "completed":
        return
    elif plan.status.stage == "Train":
        if problem := _escape(plan, report.models) or plan.unmatched(report.models):
            stages.end_round(plan, ctx, "Failed", "NoUsableModel", problem)
        else:
            stages.complete_training(plan, ctx, report.models, report.message)
    elif len(report.models) == 2:
        stages.complete_evaluation(plan, ctx, report.models, report.message)
    else:
        count = len(report.models)
        message = f"the worker reported {count} results, not the new and the old model's"
        stages.end_round(plan, ctx, "Failed", "UnusableMetrics", message)


def _from_server(plan: Plan, report: Report, ctx: Context) -> None:
    round = plan.status.round
    if not plan.awaits_reload or report.details.get("round", round) != round:
        return
    if report.outcome == "completed":
        stages.complete_deployment(plan, ctx)
    elif report.outcome == "failed":
        stages.roll_back(plan, ctx, f"the server cannot load the new model: {report.message}")


def _escape(plan: Plan, models: Sequence[ModelInfo]) -> str | None:
    """Refuse a URL outside the worker's own output, since the URLs are mounted and copied later."""
    directory = plan.model_directory.url
    for model in models:
        if ".." in model.url.split("/") or not urls.is_within(model.url, [directory]):
            return f"the worker reported {urls.shown(model.url)}, which is not in {directory}"
    return None
