"""Keeps a job's server and workers, and makes the moves that follow from them."""

from collections.abc import Sequence

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.controller import Context, Result
from trimtab.features.edge.blocked import DEGRADED, show
from trimtab.features.edge.rounds import stages
from trimtab.features.edge.rounds.plan import INFERENCE, MODEL_ROUND, RoundPlan, role_in
from trimtab.features.edge.workers import observing
from trimtab.features.edge.workers.hindrances import hindrance, unmounted
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import offer, run_job, run_server, service_for
from trimtab.plugins.pod_problems import first_problem, is_rolled_out

_FIRST_PAUSE, _LONGEST_PAUSE = 10, 360
_SERVER_RESTARTS = 2


async def reconcile(plan: RoundPlan, ctx: Context) -> Result | None:
    """Children follow from the stored status. A move is stored, and its write brings a next run."""
    plan.check_workers()
    tokens = await Tokens.issue(plan.job, [INFERENCE, *plan.stage_roles], ctx)
    pods = await observing.pods_of(plan.job, ctx)
    server = await _keep_server(plan, tokens, pods, ctx)
    for each in await ctx.children(Job):
        if observing.role_of(each) not in plan.stage_roles and not each.metadata.deletion_timestamp:
            await ctx.client.delete(each, missing_ok=True)

    status = plan.status
    if status.state == "Failed" or (status.stage, status.state) == ("Deploy", "Completed"):
        if status.deployed_round == status.round:
            await plan.announce(ctx)
        return _next_round(plan, ctx)
    is_swapped = status.stage == "Deploy" and status.state != "Waiting"
    # A Model's format may have been edited since the training.
    needs_trained = status.stage != "Train" and not is_swapped
    if needs_trained and (problem := plan.unmatched(status.trained_models)):
        stages.end_round(plan, ctx, "Failed", "NoUsableModel", problem)
    elif (status.stage, status.state) == ("Train", "Completed"):
        stages.enter(status, ctx, "Eval", "Waiting")
        stages.make_ready(plan, ctx, "Eval", "Trained", None)
    elif (status.stage, status.state) == ("Eval", "Completed"):
        message = f"waiting for the agent on node {plan.server_node}"
        stages.enter(status, ctx, "Deploy", "Waiting", "Pending", message)
    elif is_swapped:
        _follow_server(plan, server, pods, ctx)
    elif status.state != "Waiting":
        await _follow_worker(plan, tokens, pods, ctx)
    return None


async def _keep_server(
    plan: RoundPlan, tokens: Tokens, pods: Sequence[Pod], ctx: Context
) -> Deployment | None:
    if (wanted := plan.server(tokens)) is None:
        for each in await ctx.children(Deployment):
            await ctx.client.delete(each, missing_ok=True)
        plan.job.remove_condition(DEGRADED)
        return None
    server = await run_server(wanted, ctx)
    trouble = observing.deployment_trouble(server, pods)
    trouble = trouble or await unmounted(observing.in_role(pods, INFERENCE), ctx)
    reason, message = (not trouble and plan.degradation) or ("ServerFailing", trouble)
    show(plan.job, DEGRADED, reason, message, ctx)
    await offer(service_for(plan.job, server), ctx)
    return server


def _next_round(plan: RoundPlan, ctx: Context) -> Result | None:
    """Pause after a failed training, whose unused samples would trigger the next round at once."""
    status = plan.status
    if status.stage == "Train" and status.failed_generation == plan.job.metadata.generation:
        since = status.conditions[-1].last_transition_time or ctx.now()
        pause = min(_FIRST_PAUSE * 2 ** min(status.failed_rounds - 1, 10), _LONGEST_PAUSE)
        if (left := pause - (ctx.now() - since).total_seconds()) > 0:
            return Result(requeue_after=left)
    status.round += 1
    stages.begin_round(status, ctx)
    return None


async def _follow_worker(
    plan: RoundPlan, tokens: Tokens, pods: Sequence[Pod], ctx: Context
) -> None:
    """Success is the worker's to report, since only it knows the output."""
    status = plan.status

    def build(each: RoundPlan) -> Job:
        return each.train_job(tokens) if status.stage == "Train" else each.eval_job(tokens)

    job = await run_job(plan, build, ctx)
    pods = observing.in_role(pods, role_in(status.stage, status.round))
    has_started = any(pod.status.phase not in (None, "Pending") for pod in pods)
    if status.state == "Ready":
        stages.enter(status, ctx, status.stage, "Starting")
    if status.state == "Starting" and has_started:
        stages.enter(status, ctx, status.stage, "Running")
    if job and (failure := observing.failure(job, pods)):
        stages.end_round(plan, ctx, "Failed", "WorkerFailed", failure)
    elif job and job.has_condition("Complete"):
        stages.explain(status, ctx, "AwaitingReport", "the worker has ended; waiting for its agent")
    else:
        trouble = first_problem(pods) or await hindrance([job] if job else [], pods, ctx)
        stages.explain(status, ctx, trouble and "WorkerFailing", trouble)


def _follow_server(
    plan: RoundPlan, server: Deployment | None, pods: Sequence[Pod], ctx: Context
) -> None:
    status = plan.status
    if status.rollback:
        return
    if status.state == "Ready":
        status.serving_round = status.round
        stages.enter(status, ctx, "Deploy", "Starting")
    elif server is None:
        return
    elif plan.is_hot:
        if status.state == "Starting" and server.status.available_replicas:
            stages.enter(status, ctx, "Deploy", "Running")
    elif is_rolled_out(server):
        stages.complete_deployment(plan, ctx)
    elif observing.is_stalled(server) or any(_keeps_crashing(pod, status.round) for pod in pods):
        cause = observing.deployment_trouble(server, pods)
        stages.roll_back(plan, ctx, f"the server does not start with the new model: {cause}")


def _keeps_crashing(pod: Pod, round: int) -> bool:
    if pod.metadata.labels.get(MODEL_ROUND) != str(round) or pod.has_condition("Ready"):
        return False
    return any(each.restart_count >= _SERVER_RESTARTS for each in pod.status.container_statuses)
