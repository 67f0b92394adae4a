"""What the nodes of a job are to do in each stage, and what follows from their reports."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.edge.rounds import Batch
from trimtab.controller import Context
from trimtab.edge import protocol
from trimtab.edge.protocol import Assignment, Duty, Report
from trimtab.features.edge import names
from trimtab.features.edge.rounds import stages
from trimtab.features.edge.rounds.plan import INFERENCE, RoundPlan, role_in
from trimtab.features.edge.workers import observing
from trimtab.features.edge.workers.tokens import Tokens

_UNDER_WAY = ("Ready", "Starting", "Running")


async def assignments(plan: RoundPlan, ctx: Context) -> dict[str, Assignment]:
    job, tokens = plan.job, await Tokens.find(plan.job, ctx)
    if plan.status.start_time is None:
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


def _duties(
    plan: RoundPlan, jobs: Sequence[Job], pods: Sequence[Pod]
) -> Iterator[tuple[str, Duty]]:
    status, role = plan.status, role_in(plan.status.stage, plan.status.round)
    if (status.stage, status.state) == ("Train", "Waiting"):
        yield plan.data_node, plan.preparation()
    elif status.stage != "Deploy" and status.state in _UNDER_WAY:
        if any(observing.role_of(each) == role and each.has_condition("Complete") for each in jobs):
            ended = observing.in_role((p for p in pods if p.status.phase == "Succeeded"), role)
            nodes = observing.nodes_of(ended, plan.worker_nodes[status.stage], plan.data_node)
            yield nodes[0], protocol.Expire(about=role)
    elif (status.stage, status.state) == ("Deploy", "Waiting"):
        if not plan.unmatched(status.trained_models):
            yield plan.server_node, plan.deployment()
    elif status.rollback:
        targets = [each.location for each in plan.targets]
        yield plan.server_node, protocol.RestoreModel(targets=targets)


def is_at_work(plan: RoundPlan, source: Duty | str) -> bool:
    """Whether `source` is the worker of the stage that is under way."""
    status = plan.status
    return source == role_in(status.stage, status.round) and status.state in _UNDER_WAY


def receive(
    plan: RoundPlan,
    source: Duty | str,
    report: Report,
    ctx: Context,
    on_results: Callable[[], None],
) -> None:
    """`on_results` makes the move that follows when the stage's worker has completed."""
    if isinstance(source, str):
        if is_at_work(plan, source) and report.outcome == "failed":
            message = report.message or f"{report.worker} reported a failure"
            stages.end_round(plan, ctx, "Failed", "WorkerFailed", message)
        elif is_at_work(plan, source) and report.outcome == "completed":
            on_results()
    elif report.outcome == "waiting":
        stages.explain(plan.status, ctx, report.reason, report.message)
    else:
        _from_agent(plan, source, report, ctx)


def _from_agent(plan: RoundPlan, duty: Duty, report: Report, ctx: Context) -> None:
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
            message = f"the worker ended with no report; does it call {plan.library}.{call}?"
            stages.end_round(plan, ctx, "Failed", report.reason, message)
