"""Kubernetes 1.34, authorization/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import Required
from trimtab.apis.meta.v1 import FieldSelectorRequirement, LabelSelectorRequirement
from trimtab.apis.resource import Resource
from trimtab.apis.schema import Schema


class NonResourceAttributes(Schema):
    path: str | None = None
    verb: str | None = None


class FieldSelectorAttributes(Schema):
    raw_selector: str | None = None
    requirements: list[FieldSelectorRequirement] = Field(default_factory=list)


class LabelSelectorAttributes(Schema):
    raw_selector: str | None = None
    requirements: list[LabelSelectorRequirement] = Field(default_factory=list)


class ResourceAttributes(Schema):
    field_selector: FieldSelectorAttributes | None = None
    group: str | None = None
    label_selector: LabelSelectorAttributes | None = None
    name: str | None = None
    namespace: str | None = None
    resource: str | None = None
    subresource: str | None = None
    verb: str | None = None
    version: str | None = None


class SubjectAccessReviewSpec(Schema):
    extra: dict[str, list[str]] = Field(default_factory=dict)
    groups: list[str] = Field(default_factory=list)
    non_resource_attributes: NonResourceAttributes | None = None
    resource_attributes: ResourceAttributes | None = None
    uid: str | None = None
    user: str | None = None


class SubjectAccessReviewStatus(Schema):
    allowed: Annotated[bool, Required()] = False
    denied: bool | None = None
    evaluation_error: str | None = None
    reason: str | None = None


class LocalSubjectAccessReview(
    Resource, group="authorization.k8s.io", version="v1", plural="localsubjectaccessreviews"
):
    spec: Annotated[SubjectAccessReviewSpec, Required()] = Field(
        default_factory=SubjectAccessReviewSpec
    )
    status: SubjectAccessReviewStatus = Field(default_factory=SubjectAccessReviewStatus)


class SelfSubjectAccessReviewSpec(Schema):
    non_resource_attributes: NonResourceAttributes | None = None
    resource_attributes: ResourceAttributes | None = None


class SelfSubjectAccessReview(
    Resource,
    group="authorization.k8s.io",
    version="v1",
    plural="selfsubjectaccessreviews",
    namespaced=False,
):
    spec: Annotated[SelfSubjectAccessReviewSpec, Required()] = Field(
        default_factory=SelfSubjectAccessReviewSpec
    )
    status: SubjectAccessReviewStatus = Field(default_factory=SubjectAccessReviewStatus)


class SelfSubjectRulesReviewSpec(Schema):
    namespace: str | None = None


class NonResourceRule(Schema):
    non_resource_urls: Annotated[list[str], Field(alias="nonResourceURLs")] = Field(
        default_factory=list
    )
    verbs: Annotated[list[str], Required()] = Field(default_factory=list)


class ResourceRule(Schema):
    api_groups: list[str] = Field(default_factory=list)
    resource_names: list[str] = Field(default_factory=list)
    resources: list[str] = Field(default_factory=list)
    verbs: Annotated[list[str], Required()] = Field(default_factory=list)


class SubjectRulesReviewStatus(Schema):
    evaluation_error: str | None = None
    incomplete: Annotated[bool, Required()] = False
    non_resource_rules: Annotated[list[NonResourceRule], Required()] = Field(default_factory=list)
    resource_rules: Annotated[list[ResourceRule], Required()] = Field(default_factory=list)


class SelfSubjectRulesReview(
    Resource,
    group="authorization.k8s.io",
    version="v1",
    plural="selfsubjectrulesreviews",
    namespaced=False,
):
    spec: Annotated[SelfSubjectRulesReviewSpec, Required()] = Field(
        default_factory=SelfSubjectRulesReviewSpec
    )
    status: SubjectRulesReviewStatus = Field(default_factory=SubjectRulesReviewStatus)


class SubjectAccessReview(
    Resource,
    group="authorization.k8s.io",
    version="v1",
    plural="subjectaccessreviews",
    namespaced=False,
):
    spec: Annotated[SubjectAccessReviewSpec, Required()] = Field(
        default_factory=SubjectAccessReviewSpec
    )
    status: SubjectAccessReviewStatus = Field(default_factory=SubjectAccessReviewStatus)
