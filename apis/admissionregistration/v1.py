"""Kubernetes 1.34, admissionregistration/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.markers import ListMap, ListSet, Required
from trimtab.apis.meta.v1 import Condition, LabelSelector
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Base64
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


class MatchCondition(Schema):
    expression: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class RuleWithOperations(Schema):
    api_groups: list[str] = Field(default_factory=list)
    api_versions: list[str] = Field(default_factory=list)
    operations: list[str] = Field(default_factory=list)
    resources: list[str] = Field(default_factory=list)
    scope: str | None = None


class MutatingWebhook(Schema):
    admission_review_versions: Annotated[list[str], Required()] = Field(default_factory=list)
    client_config: Annotated[WebhookClientConfig, Required()] = Field(
        default_factory=WebhookClientConfig
    )
    failure_policy: str | None = None
    match_conditions: Annotated[list[MatchCondition], ListMap("name")] = Field(default_factory=list)
    match_policy: str | None = None
    name: Annotated[str, Required()] = ""
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    reinvocation_policy: str | None = None
    rules: list[RuleWithOperations] = Field(default_factory=list)
    side_effects: Annotated[str | None, Required()] = None
    timeout_seconds: int | None = None


class MutatingWebhookConfiguration(
    Resource,
    group="admissionregistration.k8s.io",
    version="v1",
    plural="mutatingwebhookconfigurations",
    namespaced=False,
):
    webhooks: Annotated[list[MutatingWebhook], ListMap("name")] = Field(default_factory=list)


class AuditAnnotation(Schema):
    key: Annotated[str, Required()] = ""
    value_expression: Annotated[str, Required()] = ""


class NamedRuleWithOperations(Schema, atomic=True):
    api_groups: list[str] = Field(default_factory=list)
    api_versions: list[str] = Field(default_factory=list)
    operations: list[str] = Field(default_factory=list)
    resource_names: list[str] = Field(default_factory=list)
    resources: list[str] = Field(default_factory=list)
    scope: str | None = None


class MatchResources(Schema, atomic=True):
    exclude_resource_rules: list[NamedRuleWithOperations] = Field(default_factory=list)
    match_policy: str | None = None
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    resource_rules: list[NamedRuleWithOperations] = Field(default_factory=list)


class ParamKind(Schema, atomic=True):
    api_version: str | None = None
    kind: str | None = None


class Validation(Schema):
    expression: Annotated[str, Required()] = ""
    message: str | None = None
    message_expression: str | None = None
    reason: str | None = None


class Variable(Schema, atomic=True):
    expression: Annotated[str, Required()] = ""
    name: Annotated[str, Required()] = ""


class ValidatingAdmissionPolicySpec(Schema):
    audit_annotations: list[AuditAnnotation] = Field(default_factory=list)
    failure_policy: str | None = None
    match_conditions: Annotated[list[MatchCondition], ListMap("name")] = Field(default_factory=list)
    match_constraints: MatchResources | None = None
    param_kind: ParamKind | None = None
    validations: list[Validation] = Field(default_factory=list)
    variables: Annotated[list[Variable], ListMap("name")] = Field(default_factory=list)


class ExpressionWarning(Schema):
    field_ref: Annotated[str, Required()] = ""
    warning: Annotated[str, Required()] = ""


class TypeChecking(Schema):
    expression_warnings: list[ExpressionWarning] = Field(default_factory=list)


class ValidatingAdmissionPolicyStatus(Schema):
    conditions: Annotated[list[Condition], ListMap("type")] = Field(default_factory=list)
    observed_generation: int | None = None
    type_checking: TypeChecking | None = None


class ValidatingAdmissionPolicy(
    Resource,
    group="admissionregistration.k8s.io",
    version="v1",
    plural="validatingadmissionpolicies",
    namespaced=False,
):
    spec: ValidatingAdmissionPolicySpec = Field(default_factory=ValidatingAdmissionPolicySpec)
    status: ValidatingAdmissionPolicyStatus = Field(default_factory=ValidatingAdmissionPolicyStatus)


class ParamRef(Schema, atomic=True):
    name: str | None = None
    namespace: str | None = None
    parameter_not_found_action: str | None = None
    selector: LabelSelector | None = None


class ValidatingAdmissionPolicyBindingSpec(Schema):
    match_resources: MatchResources | None = None
    param_ref: ParamRef | None = None
    policy_name: str | None = None
    validation_actions: Annotated[list[str], ListSet()] = Field(default_factory=list)


class ValidatingAdmissionPolicyBinding(
    Resource,
    group="admissionregistration.k8s.io",
    version="v1",
    plural="validatingadmissionpolicybindings",
    namespaced=False,
):
    spec: ValidatingAdmissionPolicyBindingSpec = Field(
        default_factory=ValidatingAdmissionPolicyBindingSpec
    )


class ValidatingWebhook(Schema):
    admission_review_versions: Annotated[list[str], Required()] = Field(default_factory=list)
    client_config: Annotated[WebhookClientConfig, Required()] = Field(
        default_factory=WebhookClientConfig
    )
    failure_policy: str | None = None
    match_conditions: Annotated[list[MatchCondition], ListMap("name")] = Field(default_factory=list)
    match_policy: str | None = None
    name: Annotated[str, Required()] = ""
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    rules: list[RuleWithOperations] = Field(default_factory=list)
    side_effects: Annotated[str | None, Required()] = None
    timeout_seconds: int | None = None


class ValidatingWebhookConfiguration(
    Resource,
    group="admissionregistration.k8s.io",
    version="v1",
    plural="validatingwebhookconfigurations",
    namespaced=False,
):
    webhooks: Annotated[list[ValidatingWebhook], ListMap("name")] = Field(default_factory=list)
