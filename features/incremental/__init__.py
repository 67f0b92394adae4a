"""Runs IncrementalLearningJobs, which retrain one model, and deploy it when it is better."""

from trimtab.apis import Resource
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob, IncrementalLearningJobStatus
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller.manager.settings import Part
from trimtab.features import Rendering, Shared
from trimtab.features.edge.controllers import edge_feature
from trimtab.features.edge.groups import Group
from trimtab.features.edge.rounds.controllers import round_controllers
from trimtab.features.edge.rounds.summary import summarize
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import service_for, unbuffered
from trimtab.features.incremental import messages
from trimtab.features.incremental.plan import Plan


def _parts(shared: Shared, group: Group) -> list[Part]:
    api_group = group.model.resource_type.group
    revisions = PolicyRule(api_groups=[api_group], resources=["models/status"], verbs=["patch"])
    return round_controllers(
        shared,
        group.incremental,
        f"{group.name}-incremental",
        status=IncrementalLearningJobStatus,
        refers_to=[group.dataset, group.model],
        read_plan=Plan.read,
        send=messages.send,
        receive=messages.receive,
        rules=[revisions],
    )


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(job, IncrementalLearningJob)
    plan = Plan(job, rendering.objects, ANYWHERE)
    server = unbuffered(plan.server(Tokens(job)))
    return [server, service_for(job, server), plan.train_job(Tokens(job))]


feature = edge_feature(
    _parts, lambda group: [group.incremental], render=_render, summarize=summarize
)
