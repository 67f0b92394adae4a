"""The moves of a job's status from stage to stage."""

from itertools import takewhile

from trimtab.apis.edge.rounds import ModelInfo, Stage, StageData, StageInput, StageOutput, State
from trimtab.apis.edge.v1alpha1 import RoundResult, StageCondition
from trimtab.controller import Context
from trimtab.features.edge.blocked import shortened
from trimtab.features.edge.history import appended
from trimtab.features.edge.rounds import records
from trimtab.features.edge.rounds.plan import RoundPlan, Status

# A round evaluates on its own held-out samples, and on those of this many earlier rounds.
_KEPT_BATCHES = 5


def enter(
    status: Status,
    ctx: Context,
    stage: Stage,
    state: State,
    reason: str | None = None,
    message: str | None = None,
    data: StageData | None = None,
) -> None:
    status.stage, status.state, message = stage, state, message and shortened(message)
    entry = StageCondition.new(
        stage, state, reason, message, round=status.round, data=data, now=ctx.now()
    )
    status.conditions = appended(status.conditions, entry)


def explain(status: Status, ctx: Context, reason: str | None, message: str | None) -> None:
    """Say more about the present state, with no new entry."""
    last, message = status.conditions[-1], message and shortened(message)
    if (last.reason, last.message) != (reason, message):
        last.reason, last.message, last.last_heartbeat_time = reason, message, ctx.now()


def begin_round(status: Status, ctx: Context) -> None:
    status.batch = None
    enter(status, ctx, "Train", "Waiting", "Pending", "waiting for the dataset's agent")


def make_ready(
    plan: RoundPlan, ctx: Context, stage: Stage, reason: str, message: str | None
) -> None:
    given = StageInput(models=plan.inputs(stage))
    if stage != "Deploy":
        given.data_url = plan.data_file(stage).url
        given.data_index_url = None if plan.samples.is_on_host else plan.data_index(stage).url
    if stage == "Train":
        given.output_dir = plan.model_directory.url
    enter(plan.status, ctx, stage, "Ready", reason, message, StageData(input=given))


def complete_training(plan: RoundPlan, ctx: Context, models: list[ModelInfo], remark: str) -> None:
    """Only now do the round's samples count as used."""
    status = plan.status
    if batch := status.batch:
        earlier = status.trained_batches if batch.start.offset else []
        status.trained_batches = [*earlier, batch][-_KEPT_BATCHES:]
    status.trained_models, status.failed_rounds = models, 0
    enter(status, ctx, "Train", "Completed", "Trained", remark or None, _output(models))


def complete_evaluation(
    plan: RoundPlan, ctx: Context, models: list[ModelInfo], remark: str
) -> None:
    plan.status.evaluation = models
    enter(plan.status, ctx, "Eval", "Completed", "Evaluated", remark or None, _output(models))
    records.keep(plan.status)


def complete_deployment(plan: RoundPlan, ctx: Context) -> None:
    status = plan.status
    ready = [each for each in status.conditions if (each.stage, each.type) == ("Deploy", "Ready")]
    status.deployed_round = status.round
    end_round(plan, ctx, "Completed", "Deployed", ready[-1].message or "" if ready else "")


def end_round(plan: RoundPlan, ctx: Context, state: State, reason: str, message: str) -> None:
    status = plan.status
    # What a worker remarked, such as a sample that it left out, would soon leave the conditions.
    steps = takewhile(
        lambda each: (each.stage, each.type) != ("Train", "Waiting"), status.conditions[::-1]
    )
    remarks = [f"{e.stage}: {e.message}" for e in steps if e.type == "Completed" and e.message]
    message = "; ".join([message, *reversed(remarks)])
    status.last_round = RoundResult(round=status.round, reason=reason, message=shortened(message))
    status.serving_round, status.rollback = status.deployed_round, None
    if status.stage == "Train":
        status.failed_rounds += 1
        status.failed_generation = plan.job.metadata.generation
    enter(status, ctx, status.stage, state, reason, message)
    records.keep(status)
    ctx.event(reason, f"round {status.round}: {message}", warning=state == "Failed", about=plan.job)


def roll_back(plan: RoundPlan, ctx: Context, cause: str) -> None:
    plan.status.rollback = shortened(cause)
    enter(plan.status, ctx, "Deploy", "Running", "RollingBack", cause)


def _output(models: list[ModelInfo]) -> StageData:
    return StageData(output=StageOutput(models=models))
