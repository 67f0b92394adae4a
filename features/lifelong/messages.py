"""What a lifelong job adds to the stages' duties and reports: its knowledge."""

from pydantic import Field, ValidationError

from trimtab.apis import Schema
from trimtab.apis.edge import lifelong as api
from trimtab.apis.edge.rounds import ModelInfo, Stage
from trimtab.apis.schema import describe
from trimtab.controller import Context
from trimtab.edge.protocol import DeployModel, Duty, KeepKnowledge, Report
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.rounds import messages, stages
from trimtab.features.edge.rounds.plan import role_in
from trimtab.features.lifelong.plan import Plan
from trimtab.jobtools.storage import urls

_NOT_OVER: dict[Stage, list[Stage]] = {"Train": ["Train", "Eval"], "Eval": ["Eval"], "Deploy": []}


class _Task(Schema):
    name: str
    round: int | None = None
    samples: int | None = Field(default=None, ge=0, lt=2**40)
    score: float | None = None
    message: str = ""


class _Findings(Schema):
    """What an eval worker tells in `ownerInfo`. For Sedna's library, the agent tells the tasks."""

    tasks: list[_Task] | None = None
    classes: list[str] = []
    is_changed: bool = True


async def send(plan: Plan, ctx: Context) -> Assignments:
    status, nodes = plan.status, await messages.assignments(plan, ctx)
    # A role may write before its stage begins, since its pod can be quicker than this message.
    writers = [role_in(stage, status.round) for stage in _NOT_OVER[status.stage]]
    for node, assignment in nodes.items():
        has_writer = any(role in assignment.workers for role in writers)
        if has_writer or (plan.output.is_on_host and node == plan.data_node):
            duty = KeepKnowledge(
                output=plan.output.location,
                round=status.round,
                served_round=status.deployed_round,
                writers=writers,
            )
            assignment.duties.append(duty)
    return nodes


def receive(plan: Plan, source: Duty | str, report: Report, ctx: Context) -> None:
    if isinstance(source, KeepKnowledge):
        return
    if isinstance(source, DeployModel) and report.reason == "Swapped":
        report = report.model_copy(update={"message": f"{plan.served.url} has the new knowledge"})
    is_evaluating = plan.status.stage == "Eval" and messages.is_at_work(plan, source)
    if is_evaluating and report.outcome == "running":
        _describe(plan.status, _Findings.from_dict(report.details))
    messages.receive(plan, source, report, ctx, lambda: _take_results(plan, report, ctx))


def _take_results(plan: Plan, report: Report, ctx: Context) -> None:
    status = plan.status
    directory = plan.result(status.stage).url
    # The reported URL only shows that the script used its directory. It is never opened.
    allowed, models = [plan.output_url(status.stage), directory], report.models[:1]
    if not (models and urls.is_within(models[0].url, allowed)):
        problem = f"the worker reported no file in its OUTPUT_URL, which is {directory}"
        stages.end_round(plan, ctx, "Failed", "NoUsableModel", problem)
        return
    result = [ModelInfo(url=directory, format="knowledge", metrics=models[0].metrics)]
    if status.stage == "Train":
        status.trained_round = status.round
        for task in _tasks(status):
            task.message = None
        stages.complete_training(plan, ctx, result, report.message)
        return
    try:
        findings = _Findings.from_dict(report.details)
    except ValidationError as error:
        stages.end_round(plan, ctx, "Failed", "UnusableMetrics", describe(error))
        return
    status.evaluated_round = status.round
    _describe(status, findings)
    remarks = [report.message, *(f"{e.model_id}: {e.message}" for e in _tasks(status) if e.message)]
    stages.complete_evaluation(plan, ctx, result, "; ".join(filter(None, remarks)))
    if status.deployed_round and not findings.is_changed:
        stages.enter(status, ctx, "Deploy", "Waiting")
        stages.end_round(plan, ctx, "Completed", "NotDeployed", "no task has a new model")


def _tasks(status: api.LifelongLearningJobStatus) -> list[api.AIModel]:
    return status.knowledge_base.ai_models.list_of_ai_models if status.knowledge_base else []


def _describe(status: api.LifelongLearningJobStatus, findings: _Findings) -> None:
    if (tasks := findings.tasks) is None:
        return
    models = [
        {
            "modelID": each.name,
            "averagePrecision": each.score,
            "numberOfTrainSamples": each.samples,
            "round": each.round,
            "message": each.message or None,
        }
        for each in tasks
    ]
    classes, samples = findings.classes, sum(each.samples or 0 for each in tasks)
    described = {
        "AIModels": {"numberOfAIModels": len(models), "listOfAIModels": models},
        "AIClasses": {"numberOfAIClasses": len(classes), "listOfAIClasses": classes},
        "samples": {"numberOfLabeledUnseenSample": samples, "numberOfUnseenSample": 0},
    }
    status.knowledge_base = api.KnowledgeBase.from_dict(described)
