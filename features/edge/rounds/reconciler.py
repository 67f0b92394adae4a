"""Keeps an incremental job's server and workers, and makes the moves that follow from them."""

from collections.abc import Sequence

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob, IncrementalLearningJobStatus
from trimtab.controller import Context, Result
from trimtab.controller.clock import timestamp
from trimtab.features.edge import observing
from trimtab.features.edge.blocked import DEGRADED, show
from trimtab.features.edge.hindrances import hindrance, unmounted
from trimtab.features.edge.metrics import as_pairs
from trimtab.features.edge.rounds import stages
from trimtab.features.edge.rounds.plan import INFERENCE, MODEL_ROUND, Plan, role_in
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import offer, run_job, run_server, service_for
from trimtab.plugins.pod_problems import first_problem, is_rolled_out

_FIRST_PAUSE, _LONGEST_PAUSE = 10, 360
_SERVER_RESTARTS = 2


async def reconcile(
    settings: EdgeSettings, job: IncrementalLearningJob, ctx: Context
) -> Result | None:
    """Children follow from the stored status. A move is stored, and its write brings a next run."""
    if job.status is None or job.status.start_time is None:
        job.status = IncrementalLearningJobStatus(round=1, start_time=ctx.now())
        stages.begin_round(job.status, ctx)
    plan = await Plan.read(job, settings, ctx)
    plan.check_workers()
    tokens = await Tokens.issue(job, [INFERENCE, *plan.stage_roles], ctx)
    server, pods = await run_server(plan.server(tokens), ctx), await observing.pods_of(job, ctx)
    trouble = observing.deployment_trouble(server, pods)
    trouble = trouble or await unmounted(observing.in_role(pods, INFERENCE), ctx)
    mining = job.spec.deploy_spec.hard_example_mining
    if not trouble and mining and mining.keep and (error := job.status.keep_error):
        show(job, DEGRADED, "ExamplesNotKept", f"cannot keep hard examples: {error}", ctx)
    else:
        show(job, DEGRADED, "ServerFailing", trouble, ctx)
    await offer(service_for(job, server), ctx)
    for each in await ctx.children(Job):
        if observing.role_of(each) not in plan.stage_roles and not each.metadata.deletion_timestamp:
            await ctx.client.delete(each, missing_ok=True)

    status = job.status
    if status.state == "Failed" or (status.stage, status.state) == ("Deploy", "Completed"):
        if status.deployed_round == status.round:
            await _announce(plan, ctx)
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


async def _announce(plan: Plan, ctx: Context) -> None:
    """Tell the Model's other servers, such as a joint inference service, that its file is new."""
    revision = f"{plan.job.metadata.uid}/{plan.status.round}"
    if not (plan.deployed.status and plan.deployed.status.revision == revision):
        metrics = as_pairs(plan.status.evaluation[0].metrics or {})
        status = {"revision": revision, "metrics": metrics, "updateTime": timestamp(ctx.now())}
        await ctx.client.patch(plan.deployed, {"status": status}, subresource="status")


def _next_round(plan: Plan, ctx: Context) -> Result | None:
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


async def _follow_worker(plan: Plan, tokens: Tokens, pods: Sequence[Pod], ctx: Context) -> None:
    """Success is the worker's to report, since only it knows the output."""
    status = plan.status
    build = Plan.train_job if status.stage == "Train" else Plan.eval_job
    job = await run_job(plan, lambda each: build(each, tokens), ctx)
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


def _follow_server(plan: Plan, server: Deployment, pods: Sequence[Pod], ctx: Context) -> None:
    status = plan.status
    if status.rollback:
        return
    if status.state == "Ready":
        status.serving_round = status.round
        stages.enter(status, ctx, "Deploy", "Starting")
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
