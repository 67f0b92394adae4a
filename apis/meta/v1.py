"""Kubernetes 1.34, meta/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated, Any

from pydantic import Field

from trimtab.apis.markers import ListMap, ListSet, Required
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class LabelSelectorRequirement(Schema):
    key: Annotated[str, Required()] = ""
    operator: Annotated[str, Required()] = ""
    values: list[str] = Field(default_factory=list)


class LabelSelector(Schema, atomic=True):
    match_expressions: list[LabelSelectorRequirement] = Field(default_factory=list)
    match_labels: dict[str, str] = Field(default_factory=dict)


class Condition(Schema):
    last_transition_time: Annotated[Time | None, Required()] = None
    message: Annotated[str, Required()] = ""
    observed_generation: int | None = None
    reason: Annotated[str, Required()] = ""
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class ManagedFieldsEntry(Schema):
    api_version: str | None = None
    fields_type: str | None = None
    fields_v1: dict[str, Any] | None = None
    manager: str | None = None
    operation: str | None = None
    subresource: str | None = None
    time: Time | None = None


class OwnerReference(Schema, atomic=True):
    api_version: Annotated[str, Required()] = ""
    block_owner_deletion: bool | None = None
    controller: bool | None = None
    kind: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    uid: Annotated[str, Required()] = ""


class ObjectMeta(Schema):
    annotations: dict[str, str] = Field(default_factory=dict)
    creation_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    deletion_timestamp: Time | None = None
    finalizers: Annotated[list[str], ListSet()] = Field(default_factory=list)
    generate_name: str | None = None
    generation: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    managed_fields: list[ManagedFieldsEntry] = Field(default_factory=list)
    name: str | None = None
    namespace: str | None = None
    owner_references: Annotated[list[OwnerReference], ListMap("uid")] = Field(default_factory=list)
    resource_version: str | None = None
    self_link: str | None = None
    uid: str | None = None


class FieldSelectorRequirement(Schema):
    key: Annotated[str, Required()] = ""
    operator: Annotated[str, Required()] = ""
    values: list[str] = Field(default_factory=list)


class Preconditions(Schema):
    resource_version: str | None = None
    uid: str | None = None


class DeleteOptions(Schema):
    api_version: str | None = None
    dry_run: list[str] = Field(default_factory=list)
    grace_period_seconds: int | None = None
    ignore_store_read_error_with_cluster_breaking_potential: bool | None = None
    kind: str | None = None
    orphan_dependents: bool | None = None
    preconditions: Preconditions | None = None
    propagation_policy: str | None = None
