"""Runs IncrementalLearningJobs: Train, Eval and Deploy, round after round.

The status alone says where a job stands and which samples it has used. The reconciler makes the
moves that follow from pods, and `messages` those that follow from the nodes' reports.
"""

from functools import partial
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import IncrementalLearningJob
from trimtab.controller import Controller, Uncached
from trimtab.features import Feature, Rendering, Shared
from trimtab.features.edge import AGENTS, summaries
from trimtab.features.edge.controllers import edge_controllers
from trimtab.features.edge.groups import GROUPS
from trimtab.features.edge.hindrances import HINDRANCES
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import DEPLOYMENTS, JOBS, PODS, SECRETS, unbuffered
from trimtab.features.incremental import messages
from trimtab.features.incremental.plan import Plan
from trimtab.features.incremental.reconciler import reconcile


def _controllers(shared: Shared) -> list[Controller[Any]]:
    controllers: list[Controller[Any]] = []
    for group in GROUPS:
        reads: list[Any] = [group.dataset, group.model, Uncached(Secret), PODS]
        controllers += edge_controllers(
            shared.hub,
            group.incremental,
            f"{group.name}-incremental",
            reconcile=partial(reconcile, shared.edge),
            owns=[JOBS, DEPLOYMENTS, SECRETS],
            reads=[*reads, *HINDRANCES],
            send=partial(messages.send, shared.edge),
            receive=partial(messages.receive, shared.edge),
            link_reads=[*reads, JOBS, SECRETS],
        )
    return controllers


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(job, IncrementalLearningJob)
    plan = Plan(job, rendering.objects, ANYWHERE)
    return [unbuffered(plan.server(Tokens(job))), plan.train_job(Tokens(job))]


feature = Feature(
    factory=_controllers,
    kinds=[g.incremental for g in GROUPS],
    render=_render,
    requires=[AGENTS],
    summarize=summaries.incremental,
)
