"""Kubernetes 1.34, policy/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import ListMap, Required
from trimtab.apis.meta.v1 import Condition, DeleteOptions, LabelSelector
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import IntOrString, Time
from trimtab.apis.schema import Schema


class Eviction(Resource, group="policy", version="v1"):
    delete_options: DeleteOptions | None = None


class PodDisruptionBudgetSpec(Schema):
    max_unavailable: IntOrString | None = None
    min_available: IntOrString | None = None
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str | None = None


class PodDisruptionBudgetStatus(Schema):
    conditions: Annotated[list[Condition], ListMap("type")] = Field(default_factory=list)
    current_healthy: Annotated[int, Required()] = 0
    desired_healthy: Annotated[int, Required()] = 0
    disrupted_pods: dict[str, Time] = Field(default_factory=dict)
    disruptions_allowed: Annotated[int, Required()] = 0
    expected_pods: Annotated[int, Required()] = 0
    observed_generation: int | None = None


class PodDisruptionBudget(Resource, group="policy", version="v1", plural="poddisruptionbudgets"):
    spec: PodDisruptionBudgetSpec = Field(default_factory=PodDisruptionBudgetSpec)
    status: PodDisruptionBudgetStatus = Field(default_factory=PodDisruptionBudgetStatus)
