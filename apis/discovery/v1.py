"""Kubernetes 1.34, discovery/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import ObjectReference
from trimtab.apis.markers import ListSet, Required
from trimtab.apis.resource import Resource
from trimtab.apis.schema import Schema


class EndpointConditions(Schema):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


class ForNode(Schema):
    name: Annotated[str, Required()] = ""


class ForZone(Schema):
    name: Annotated[str, Required()] = ""


class EndpointHints(Schema):
    for_nodes: list[ForNode] = Field(default_factory=list)
    for_zones: list[ForZone] = Field(default_factory=list)


class Endpoint(Schema):
    addresses: Annotated[list[str], ListSet(), Required()] = Field(default_factory=list)
    conditions: EndpointConditions = Field(default_factory=EndpointConditions)
    deprecated_topology: dict[str, str] = Field(default_factory=dict)
    hints: EndpointHints | None = None
    hostname: str | None = None
    node_name: str | None = None
    target_ref: ObjectReference | None = None
    zone: str | None = None


class EndpointPort(Schema, atomic=True):
    app_protocol: str | None = None
    name: str | None = None
    port: int | None = None
    protocol: str | None = None


class EndpointSlice(Resource, group="discovery.k8s.io", version="v1", plural="endpointslices"):
    address_type: Annotated[str, Required()] = ""
    endpoints: Annotated[list[Endpoint], Required()] = Field(default_factory=list)
    ports: list[EndpointPort] = Field(default_factory=list)
