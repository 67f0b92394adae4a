"""Runs JointInferenceServices: an edge and a cloud Deployment, a Service, and autoscalers."""

from functools import partial
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import JointInferenceService
from trimtab.controller import Controller, Uncached, Watch
from trimtab.features import Feature, Rendering, Shared
from trimtab.features.edge import AGENTS, summaries
from trimtab.features.edge.controllers import edge_controllers
from trimtab.features.edge.groups import GROUPS
from trimtab.features.edge.hindrances import MOUNT_FAILURES
from trimtab.features.edge.names import MANAGED
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import DEPLOYMENTS, PODS, SECRETS, SERVICES, unbuffered
from trimtab.features.joint_inference import messages
from trimtab.features.joint_inference.children import children
from trimtab.features.joint_inference.reconciler import reconcile


def _controllers(shared: Shared) -> list[Controller[Any]]:
    controllers: list[Controller[Any]] = []
    autoscalers = Watch(HorizontalPodAutoscaler, labels=MANAGED)
    for group in GROUPS:
        controllers += edge_controllers(
            shared.hub,
            group.joint_inference,
            f"{group.name}-joint-inference",
            reconcile=partial(reconcile, shared.edge),
            owns=[DEPLOYMENTS, SERVICES, SECRETS, autoscalers],
            reads=[group.model, Uncached(Secret), PODS, MOUNT_FAILURES],
            send=messages.send,
            receive=messages.receive,
            link_reads=[PODS, SECRETS],
        )
    return controllers


def _render(service: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(service, JointInferenceService)
    made = children(service, rendering.objects, ANYWHERE, Tokens(service))
    return [unbuffered(each) if isinstance(each, Deployment) else each for each in made]


feature = Feature(
    factory=_controllers,
    kinds=[g.joint_inference for g in GROUPS],
    render=_render,
    requires=[AGENTS],
    summarize=summaries.joint_inference,
)
