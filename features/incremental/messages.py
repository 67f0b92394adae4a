"""What an incremental job adds to the stages' duties and reports: its models and hot updates."""

from collections.abc import Iterator, Sequence

from trimtab.apis.edge.rounds import ModelInfo
from trimtab.controller import Context
from trimtab.edge import protocol
from trimtab.edge.protocol import Assignment, Duty, Report
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.rounds import messages, stages
from trimtab.features.edge.rounds.plan import INFERENCE, role_in
from trimtab.features.edge.workers import hard_examples
from trimtab.features.incremental.plan import Plan
from trimtab.jobtools.storage import urls

_RELOAD_SECONDS = 600


async def send(plan: Plan, ctx: Context) -> Assignments:
    nodes = await messages.assignments(plan, ctx)
    if nodes and (duties := [*_at_server(plan)]):
        nodes.setdefault(plan.server_node, Assignment()).duties[:0] = duties
    return nodes


def _at_server(plan: Plan) -> Iterator[Duty]:
    status = plan.status
    yield from plan.server_duties
    if plan.is_hot:
        yield protocol.PublishModel(round=status.serving_round, model=plan.deploy_target.location)
    if plan.awaits_reload:
        seconds = _RELOAD_SECONDS + plan.job.spec.deploy_spec.model.poll_period_seconds
        yield protocol.Expire(about=role_in(status.stage, status.round), seconds=seconds)


def receive(plan: Plan, source: Duty | str, report: Report, ctx: Context) -> None:
    status = plan.status
    if (problem := hard_examples.problem_in(source, report)) is not None:
        status.keep_error = problem or None
    elif source == INFERENCE:
        _from_server(plan, report, ctx)
    elif isinstance(source, protocol.PublishModel):
        if report.outcome == "waiting" and (status.stage, status.state) == ("Deploy", "Running"):
            stages.explain(status, ctx, report.reason, report.message)
    else:
        messages.receive(plan, source, report, ctx, lambda: _take_results(plan, report, ctx))


def _take_results(plan: Plan, report: Report, ctx: Context) -> None:
    if plan.status.stage == "Train":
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
