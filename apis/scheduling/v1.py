"""Kubernetes 1.34, scheduling/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from trimtab.apis.markers import Required
from trimtab.apis.resource import Resource


class PriorityClass(
    Resource, group="scheduling.k8s.io", version="v1", plural="priorityclasses", namespaced=False
):
    description: str | None = None
    global_default: bool | None = None
    preemption_policy: str | None = None
    value: Annotated[int, Required()] = 0
