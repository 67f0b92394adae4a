"""Runs FederatedLearningJobs: an aggregator, its Service, and a trainer beside each dataset."""

from functools import partial

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import FederatedLearningJob
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Uncached
from trimtab.controller.manager.settings import Part
from trimtab.features import Rendering, Shared
from trimtab.features.edge.controllers import edge_controllers, edge_feature
from trimtab.features.edge.groups import Group
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.workers.hindrances import HINDRANCES
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import JOBS, PODS, SECRETS, SERVICES
from trimtab.features.federated import messages
from trimtab.features.federated.plan import Plan
from trimtab.features.federated.reconciler import reconcile
from trimtab.features.federated.summary import summarize


def _parts(shared: Shared, group: Group) -> list[Part]:
    api_group = group.model.resource_type.group
    reads = (group.dataset, group.model, Uncached(Secret), PODS)
    metrics = PolicyRule(api_groups=[api_group], resources=["models/status"], verbs=["patch"])
    return edge_controllers(
        shared.hub,
        group.federated,
        f"{group.name}-federated",
        reconcile=partial(reconcile, shared.edge),
        owns=[JOBS, SERVICES, SECRETS],
        reads=[*reads, *HINDRANCES],
        send=partial(messages.send, shared.edge),
        receive=partial(messages.receive, shared.edge),
        link_reads=[*reads, JOBS, SECRETS],
        link_rules=[metrics],
    )


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(job, FederatedLearningJob)
    plan, tokens = Plan(job, rendering.objects, ANYWHERE), Tokens(job)
    trainers = [plan.trainer(index, tokens) for index in range(len(job.spec.training_workers))]
    return [plan.service, plan.aggregator(tokens), *trainers]


feature = edge_feature(_parts, lambda group: [group.federated], render=_render, summarize=summarize)
