"""Kubernetes 1.34, autoscaling/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import Required
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class CrossVersionObjectReference(Schema, atomic=True):
    api_version: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class HorizontalPodAutoscalerSpec(Schema):
    max_replicas: Annotated[int, Required()] = 0
    min_replicas: int | None = None
    scale_target_ref: Annotated[CrossVersionObjectReference, Required()] = Field(
        default_factory=CrossVersionObjectReference
    )
    target_cpu_utilization_percentage: Annotated[
        int | None, Field(alias="targetCPUUtilizationPercentage")
    ] = None


class HorizontalPodAutoscalerStatus(Schema):
    current_cpu_utilization_percentage: Annotated[
        int | None, Field(alias="currentCPUUtilizationPercentage")
    ] = None
    current_replicas: Annotated[int, Required()] = 0
    desired_replicas: Annotated[int, Required()] = 0
    last_scale_time: Time | None = None
    observed_generation: int | None = None


class HorizontalPodAutoscaler(
    Resource, group="autoscaling", version="v1", plural="horizontalpodautoscalers"
):
    spec: HorizontalPodAutoscalerSpec = Field(default_factory=HorizontalPodAutoscalerSpec)
    status: HorizontalPodAutoscalerStatus = Field(default_factory=HorizontalPodAutoscalerStatus)


class ScaleSpec(Schema):
    replicas: int = 0


class ScaleStatus(Schema):
    replicas: Annotated[int, Required()] = 0
    selector: str | None = None


class Scale(Resource, group="autoscaling", version="v1"):
    spec: ScaleSpec = Field(default_factory=ScaleSpec)
    status: ScaleStatus = Field(default_factory=ScaleStatus)
