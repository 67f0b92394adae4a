"""Runs IncrementalLearningJobs: Train, Eval and Deploy, round after round.

The status alone says where a job stands and which samples it has used. The reconciler makes the
moves that follow from pods, and `messages` those that follow from the nodes' reports.
"""

import re
from contextlib import suppress
from functools import partial

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob, StageCondition
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Uncached
from trimtab.controller.manager.settings import Part
from trimtab.features import Rendering, Shared
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.edge.controllers import edge_controllers, edge_feature
from trimtab.features.edge.groups import Group
from trimtab.features.edge.hindrances import HINDRANCES
from trimtab.features.edge.rounds import messages
from trimtab.features.edge.rounds.plan import Plan
from trimtab.features.edge.rounds.reconciler import reconcile
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import (
    DEPLOYMENTS,
    JOBS,
    PODS,
    SECRETS,
    SERVICES,
    service_for,
    unbuffered,
)
from trimtab.features.summary import Summary, from_conditions, numbers, trouble

_SAMPLES = re.compile(r"num_of_samples is (\d+), and the trigger needs (?:>=?|g[te]) (\d+)")


def _parts(shared: Shared, group: Group) -> list[Part]:
    reads = (group.dataset, group.model, Uncached(Secret), PODS)
    api_group = group.model.resource_type.group
    revisions = PolicyRule(api_groups=[api_group], resources=["models/status"], verbs=["patch"])
    return edge_controllers(
        shared.hub,
        group.incremental,
        f"{group.name}-incremental",
        reconcile=partial(reconcile, shared.edge),
        owns=[JOBS, DEPLOYMENTS, SERVICES, SECRETS],
        reads=[*reads, *HINDRANCES],
        rules=[revisions],
        send=partial(messages.send, shared.edge),
        receive=partial(messages.receive, shared.edge),
        link_reads=[*reads, JOBS, SECRETS],
    )


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(job, IncrementalLearningJob)
    plan = Plan(job, rendering.objects, ANYWHERE)
    server = unbuffered(plan.server(Tokens(job)))
    return [server, service_for(job, server), plan.train_job(Tokens(job))]


def _summarize(job: Resource) -> Summary | None:
    if not (isinstance(job, IncrementalLearningJob) and job.status and job.status.conditions):
        return from_conditions(job)
    status, why = job.status, trouble(job, (BLOCKED, DEGRADED))
    if not why and status.state in ("Waiting", "Failed"):
        message = status.conditions[-1].message or ""
        why = _SAMPLES.sub(r"the trigger is at \1 of \2 samples", message)
    progress = f"round {status.round}"
    if status.last_round:
        progress += f", the last was {status.last_round.reason}"
    state = BLOCKED if first_true(job, BLOCKED) else f"{status.stage}{status.state}"
    return Summary(state=state, progress=progress, why=why, metrics=_scores(status.conditions))


def _scores(conditions: list[StageCondition]) -> dict[str, list[float]]:
    """For each metric, the values that the rounds' new models have reached."""
    series: dict[str, list[float]] = {}
    for each in conditions:
        if (each.stage, each.type) == ("Eval", "Completed"):
            with suppress(ValueError):
                output = each.stage_data.output
                for model in output.all_models[:1] if output else ():
                    for name, value in numbers((model.metrics or {}).items()).items():
                        series.setdefault(name, []).append(value)
    return series


feature = edge_feature(
    _parts, lambda group: [group.incremental], render=_render, summarize=_summarize
)
