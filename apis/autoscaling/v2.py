"""Kubernetes 1.34, autoscaling/v2. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import ListMap, Required
from trimtab.apis.meta.v1 import LabelSelector
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class HPAScalingPolicy(Schema):
    period_seconds: Annotated[int, Required()] = 0
    type: Annotated[str, Required()] = ""
    value: Annotated[int, Required()] = 0


class HPAScalingRules(Schema):
    policies: list[HPAScalingPolicy] = Field(default_factory=list)
    select_policy: str | None = None
    stabilization_window_seconds: int | None = None
    tolerance: Quantity | None = None


class HorizontalPodAutoscalerBehavior(Schema):
    scale_down: HPAScalingRules | None = None
    scale_up: HPAScalingRules | None = None


class MetricTarget(Schema):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    type: Annotated[str, Required()] = ""
    value: Quantity | None = None


class ContainerResourceMetricSource(Schema):
    container: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    target: Annotated[MetricTarget, Required()] = Field(default_factory=MetricTarget)


class MetricIdentifier(Schema):
    name: Annotated[str, Required()] = ""
    selector: LabelSelector | None = None


class ExternalMetricSource(Schema):
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)
    target: Annotated[MetricTarget, Required()] = Field(default_factory=MetricTarget)


class CrossVersionObjectReference(Schema):
    api_version: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class ObjectMetricSource(Schema):
    described_object: Annotated[CrossVersionObjectReference, Required()] = Field(
        default_factory=CrossVersionObjectReference
    )
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)
    target: Annotated[MetricTarget, Required()] = Field(default_factory=MetricTarget)


class PodsMetricSource(Schema):
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)
    target: Annotated[MetricTarget, Required()] = Field(default_factory=MetricTarget)


class ResourceMetricSource(Schema):
    name: Annotated[str, Required()] = ""
    target: Annotated[MetricTarget, Required()] = Field(default_factory=MetricTarget)


class MetricSpec(Schema):
    container_resource: ContainerResourceMetricSource | None = None
    external: ExternalMetricSource | None = None
    object: ObjectMetricSource | None = None
    pods: PodsMetricSource | None = None
    resource: ResourceMetricSource | None = None
    type: Annotated[str, Required()] = ""


class HorizontalPodAutoscalerSpec(Schema):
    behavior: HorizontalPodAutoscalerBehavior | None = None
    max_replicas: Annotated[int, Required()] = 0
    metrics: list[MetricSpec] = Field(default_factory=list)
    min_replicas: int | None = None
    scale_target_ref: Annotated[CrossVersionObjectReference, Required()] = Field(
        default_factory=CrossVersionObjectReference
    )


class HorizontalPodAutoscalerCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class MetricValueStatus(Schema):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class ContainerResourceMetricStatus(Schema):
    container: Annotated[str, Required()] = ""
    current: Annotated[MetricValueStatus, Required()] = Field(default_factory=MetricValueStatus)
    name: Annotated[str, Required()] = ""


class ExternalMetricStatus(Schema):
    current: Annotated[MetricValueStatus, Required()] = Field(default_factory=MetricValueStatus)
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)


class ObjectMetricStatus(Schema):
    current: Annotated[MetricValueStatus, Required()] = Field(default_factory=MetricValueStatus)
    described_object: Annotated[CrossVersionObjectReference, Required()] = Field(
        default_factory=CrossVersionObjectReference
    )
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)


class PodsMetricStatus(Schema):
    current: Annotated[MetricValueStatus, Required()] = Field(default_factory=MetricValueStatus)
    metric: Annotated[MetricIdentifier, Required()] = Field(default_factory=MetricIdentifier)


class ResourceMetricStatus(Schema):
    current: Annotated[MetricValueStatus, Required()] = Field(default_factory=MetricValueStatus)
    name: Annotated[str, Required()] = ""


class MetricStatus(Schema):
    container_resource: ContainerResourceMetricStatus | None = None
    external: ExternalMetricStatus | None = None
    object: ObjectMetricStatus | None = None
    pods: PodsMetricStatus | None = None
    resource: ResourceMetricStatus | None = None
    type: Annotated[str, Required()] = ""


class HorizontalPodAutoscalerStatus(Schema):
    conditions: Annotated[list[HorizontalPodAutoscalerCondition], ListMap("type")] = Field(
        default_factory=list
    )
    current_metrics: list[MetricStatus] = Field(default_factory=list)
    current_replicas: int | None = None
    desired_replicas: Annotated[int, Required()] = 0
    last_scale_time: Time | None = None
    observed_generation: int | None = None


class HorizontalPodAutoscaler(
    Resource, group="autoscaling", version="v2", plural="horizontalpodautoscalers"
):
    spec: HorizontalPodAutoscalerSpec = Field(default_factory=HorizontalPodAutoscalerSpec)
    status: HorizontalPodAutoscalerStatus = Field(default_factory=HorizontalPodAutoscalerStatus)
