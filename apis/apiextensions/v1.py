"""Kubernetes 1.34, apiextensions/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated, Any

from pydantic import Field

from trimtab.apis.markers import ListMap, Required
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Base64, Time
from trimtab.apis.schema import Schema


class ServiceReference(Schema):
    name: Annotated[str, Required()] = ""
    namespace: Annotated[str, Required()] = ""
    path: str | None = None
    port: int | None = None


class WebhookClientConfig(Schema):
    ca_bundle: Base64 | None = None
    service: ServiceReference | None = None
    url: str | None = None


class WebhookConversion(Schema):
    client_config: WebhookClientConfig | None = None
    conversion_review_versions: Annotated[list[str], Required()] = Field(default_factory=list)


class CustomResourceConversion(Schema):
    strategy: Annotated[str, Required()] = ""
    webhook: WebhookConversion | None = None


class CustomResourceDefinitionNames(Schema):
    categories: list[str] = Field(default_factory=list)
    kind: Annotated[str, Required()] = ""
    list_kind: str | None = None
    plural: Annotated[str, Required()] = ""
    short_names: list[str] = Field(default_factory=list)
    singular: str | None = None


class CustomResourceColumnDefinition(Schema):
    description: str | None = None
    format: str | None = None
    json_path: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""
    priority: int | None = None
    type: Annotated[str, Required()] = ""


class CustomResourceValidation(Schema):
    open_api_v3_schema: Annotated[dict[str, Any] | None, Field(alias="openAPIV3Schema")] = None


class SelectableField(Schema):
    json_path: Annotated[str, Required()] = ""


class CustomResourceSubresourceScale(Schema):
    label_selector_path: str | None = None
    spec_replicas_path: Annotated[str, Required()] = ""
    status_replicas_path: Annotated[str, Required()] = ""


class CustomResourceSubresources(Schema):
    scale: CustomResourceSubresourceScale | None = None
    status: dict[str, Any] | None = None


class CustomResourceDefinitionVersion(Schema):
    additional_printer_columns: list[CustomResourceColumnDefinition] = Field(default_factory=list)
    deprecated: bool | None = None
    deprecation_warning: str | None = None
    name: Annotated[str, Required()] = ""
    schema_: CustomResourceValidation | None = None
    selectable_fields: list[SelectableField] = Field(default_factory=list)
    served: Annotated[bool, Required()] = False
    storage: Annotated[bool, Required()] = False
    subresources: CustomResourceSubresources | None = None


class CustomResourceDefinitionSpec(Schema):
    conversion: CustomResourceConversion | None = None
    group: Annotated[str, Required()] = ""
    names: Annotated[CustomResourceDefinitionNames, Required()] = Field(
        default_factory=CustomResourceDefinitionNames
    )
    preserve_unknown_fields: bool | None = None
    scope: Annotated[str, Required()] = ""
    versions: Annotated[list[CustomResourceDefinitionVersion], Required()] = Field(
        default_factory=list
    )


class CustomResourceDefinitionCondition(Schema):
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class CustomResourceDefinitionStatus(Schema):
    accepted_names: CustomResourceDefinitionNames = Field(
        default_factory=CustomResourceDefinitionNames
    )
    conditions: Annotated[list[CustomResourceDefinitionCondition], ListMap("type")] = Field(
        default_factory=list
    )
    stored_versions: list[str] = Field(default_factory=list)


class CustomResourceDefinition(
    Resource,
    group="apiextensions.k8s.io",
    version="v1",
    plural="customresourcedefinitions",
    namespaced=False,
):
    spec: Annotated[CustomResourceDefinitionSpec, Required()] = Field(
        default_factory=CustomResourceDefinitionSpec
    )
    status: CustomResourceDefinitionStatus = Field(default_factory=CustomResourceDefinitionStatus)
