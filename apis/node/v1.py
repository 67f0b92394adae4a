"""Kubernetes 1.34, node/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import Toleration
from trimtab.apis.markers import Atomic, Required
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Resource
from trimtab.apis.schema import Schema


class Overhead(Schema):
    pod_fixed: dict[str, Quantity] = Field(default_factory=dict)


class Scheduling(Schema):
    node_selector: Annotated[dict[str, str], Atomic()] = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)


class RuntimeClass(
    Resource, group="node.k8s.io", version="v1", plural="runtimeclasses", namespaced=False
):
    handler: Annotated[str, Required()] = ""
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None
