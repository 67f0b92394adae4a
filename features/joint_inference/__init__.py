"""Runs JointInferenceServices: an edge and a cloud Deployment, Services, and autoscalers."""

from functools import partial

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.core.v1 import Secret
from trimtab.apis.edge.v1alpha1 import JointInferenceService
from trimtab.controller import Uncached, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Rendering, Shared
from trimtab.features.edge.controllers import edge_controllers, edge_feature
from trimtab.features.edge.groups import Group
from trimtab.features.edge.names import MANAGED
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.workers.hindrances import MOUNT_FAILURES
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import DEPLOYMENTS, PODS, SECRETS, SERVICES, unbuffered
from trimtab.features.joint_inference import messages
from trimtab.features.joint_inference.children import children, edge_service
from trimtab.features.joint_inference.reconciler import reconcile
from trimtab.features.joint_inference.summary import summarize

_AUTOSCALERS = Watch(HorizontalPodAutoscaler, labels=MANAGED)


def _parts(shared: Shared, group: Group) -> list[Part]:
    return edge_controllers(
        shared.hub,
        group.joint_inference,
        f"{group.name}-joint-inference",
        reconcile=partial(reconcile, shared.edge),
        owns=[DEPLOYMENTS, SERVICES, SECRETS, _AUTOSCALERS],
        reads=[group.model, Uncached(Secret), PODS, MOUNT_FAILURES],
        send=partial(messages.send, shared.edge),
        receive=messages.receive,
        link_reads=[PODS, SECRETS],
    )


def _render(service: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(service, JointInferenceService)
    made = children(service, rendering.objects, ANYWHERE, Tokens(service))
    made.append(edge_service(service, made))
    return [unbuffered(each) if isinstance(each, Deployment) else each for each in made]


feature = edge_feature(
    _parts, lambda group: [group.joint_inference], render=_render, summarize=summarize
)
