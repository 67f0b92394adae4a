"""Kubernetes 1.34, rbac/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import Required
from trimtab.apis.meta.v1 import LabelSelector
from trimtab.apis.resource import Resource
from trimtab.apis.schema import Schema


class AggregationRule(Schema):
    cluster_role_selectors: list[LabelSelector] = Field(default_factory=list)


class PolicyRule(Schema):
    api_groups: list[str] = Field(default_factory=list)
    non_resource_urls: Annotated[list[str], Field(alias="nonResourceURLs")] = Field(
        default_factory=list
    )
    resource_names: list[str] = Field(default_factory=list)
    resources: list[str] = Field(default_factory=list)
    verbs: Annotated[list[str], Required()] = Field(default_factory=list)


class ClusterRole(
    Resource,
    group="rbac.authorization.k8s.io",
    version="v1",
    plural="clusterroles",
    namespaced=False,
):
    aggregation_rule: AggregationRule | None = None
    rules: list[PolicyRule] = Field(default_factory=list)


class RoleRef(Schema, atomic=True):
    api_group: Annotated[str, Required()] = ""
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class Subject(Schema, atomic=True):
    api_group: str | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    namespace: str | None = None


class ClusterRoleBinding(
    Resource,
    group="rbac.authorization.k8s.io",
    version="v1",
    plural="clusterrolebindings",
    namespaced=False,
):
    role_ref: Annotated[RoleRef, Required()] = Field(default_factory=RoleRef)
    subjects: list[Subject] = Field(default_factory=list)


class Role(Resource, group="rbac.authorization.k8s.io", version="v1", plural="roles"):
    rules: list[PolicyRule] = Field(default_factory=list)


class RoleBinding(Resource, group="rbac.authorization.k8s.io", version="v1", plural="rolebindings"):
    role_ref: Annotated[RoleRef, Required()] = Field(default_factory=RoleRef)
    subjects: list[Subject] = Field(default_factory=list)
