"""Kubernetes 1.34, networking/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import TypedLocalObjectReference
from trimtab.apis.markers import ListMap, Required
from trimtab.apis.meta.v1 import Condition, LabelSelector
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import IntOrString
from trimtab.apis.schema import Schema


class ParentReference(Schema):
    group: str | None = None
    name: Annotated[str | None, Required()] = None
    namespace: str | None = None
    resource: Annotated[str | None, Required()] = None


class IPAddressSpec(Schema):
    parent_ref: Annotated[ParentReference | None, Required()] = None


class IPAddress(
    Resource, group="networking.k8s.io", version="v1", plural="ipaddresses", namespaced=False
):
    spec: IPAddressSpec = Field(default_factory=IPAddressSpec)


class ServiceBackendPort(Schema, atomic=True):
    name: str | None = None
    number: int | None = None


class IngressServiceBackend(Schema):
    name: Annotated[str, Required()] = ""
    port: ServiceBackendPort = Field(default_factory=ServiceBackendPort)


class IngressBackend(Schema):
    resource: TypedLocalObjectReference | None = None
    service: IngressServiceBackend | None = None


class HTTPIngressPath(Schema):
    backend: Annotated[IngressBackend, Required()] = Field(default_factory=IngressBackend)
    path: str | None = None
    path_type: Annotated[str | None, Required()] = None


class HTTPIngressRuleValue(Schema):
    paths: Annotated[list[HTTPIngressPath], Required()] = Field(default_factory=list)


class IngressRule(Schema):
    host: str | None = None
    http: HTTPIngressRuleValue | None = None


class IngressTLS(Schema):
    hosts: list[str] = Field(default_factory=list)
    secret_name: str | None = None


class IngressSpec(Schema):
    default_backend: IngressBackend | None = None
    ingress_class_name: str | None = None
    rules: list[IngressRule] = Field(default_factory=list)
    tls: list[IngressTLS] = Field(default_factory=list)


class IngressPortStatus(Schema):
    error: str | None = None
    port: Annotated[int, Required()] = 0
    protocol: Annotated[str, Required()] = ""


class IngressLoadBalancerIngress(Schema):
    hostname: str | None = None
    ip: str | None = None
    ports: list[IngressPortStatus] = Field(default_factory=list)


class IngressLoadBalancerStatus(Schema):
    ingress: list[IngressLoadBalancerIngress] = Field(default_factory=list)


class IngressStatus(Schema):
    load_balancer: IngressLoadBalancerStatus = Field(default_factory=IngressLoadBalancerStatus)


class Ingress(Resource, group="networking.k8s.io", version="v1", plural="ingresses"):
    spec: IngressSpec = Field(default_factory=IngressSpec)
    status: IngressStatus = Field(default_factory=IngressStatus)


class IngressClassParametersReference(Schema):
    api_group: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    namespace: str | None = None
    scope: str | None = None


class IngressClassSpec(Schema):
    controller: str | None = None
    parameters: IngressClassParametersReference | None = None


class IngressClass(
    Resource, group="networking.k8s.io", version="v1", plural="ingressclasses", namespaced=False
):
    spec: IngressClassSpec = Field(default_factory=IngressClassSpec)


class NetworkPolicyPort(Schema):
    end_port: int | None = None
    port: IntOrString | None = None
    protocol: str | None = None


class IPBlock(Schema):
    cidr: Annotated[str, Required()] = ""
    except_: list[str] = Field(default_factory=list)


class NetworkPolicyPeer(Schema):
    ip_block: IPBlock | None = None
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None


class NetworkPolicyEgressRule(Schema):
    ports: list[NetworkPolicyPort] = Field(default_factory=list)
    to: list[NetworkPolicyPeer] = Field(default_factory=list)


class NetworkPolicyIngressRule(Schema):
    from_: list[NetworkPolicyPeer] = Field(default_factory=list)
    ports: list[NetworkPolicyPort] = Field(default_factory=list)


class NetworkPolicySpec(Schema):
    egress: list[NetworkPolicyEgressRule] = Field(default_factory=list)
    ingress: list[NetworkPolicyIngressRule] = Field(default_factory=list)
    pod_selector: LabelSelector = Field(default_factory=LabelSelector)
    policy_types: list[str] = Field(default_factory=list)


class NetworkPolicy(Resource, group="networking.k8s.io", version="v1", plural="networkpolicies"):
    spec: NetworkPolicySpec = Field(default_factory=NetworkPolicySpec)


class ServiceCIDRSpec(Schema):
    cidrs: list[str] = Field(default_factory=list)


class ServiceCIDRStatus(Schema):
    conditions: Annotated[list[Condition], ListMap("type")] = Field(default_factory=list)


class ServiceCIDR(
    Resource, group="networking.k8s.io", version="v1", plural="servicecidrs", namespaced=False
):
    spec: ServiceCIDRSpec = Field(default_factory=ServiceCIDRSpec)
    status: ServiceCIDRStatus = Field(default_factory=ServiceCIDRStatus)
