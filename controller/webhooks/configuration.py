"""The objects that tell the API server when and where to call a manager's webhooks."""

from typing import Any

from trimtab.apis import Resource
from trimtab.apis.admissionregistration.v1 import (
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
)
from trimtab.apis.apiextensions.v1 import CustomResourceConversion
from trimtab.controller.webhooks.admission import AdmissionHook, Json, Mutator, Validator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.settings import WebhookSettings

CONFIGURATIONS: dict[type[AdmissionHook[Any]], type[Resource]] = {
    Mutator: MutatingWebhookConfiguration,
    Validator: ValidatingWebhookConfiguration,
}
SERVICE_PORT = 443
_NAMESPACE_LABEL = "kubernetes.io/metadata.name"


def configurations(settings: WebhookSettings, namespace: str) -> list[Resource]:
    made = []
    for hook_type, kind in CONFIGURATIONS.items():
        hooks = [hook for hook in settings.webhooks if isinstance(hook, hook_type)]
        if entries := [_entry(settings, namespace, hook) for hook in hooks]:
            made.append(kind.from_dict({"metadata": {"name": settings.name}, "webhooks": entries}))
    return made


def conversion(
    settings: WebhookSettings, namespace: str, converter: Converter[Any]
) -> CustomResourceConversion:
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": _address(settings, namespace, converter.path),
    }
    return CustomResourceConversion.from_dict({"strategy": "Webhook", "webhook": webhook})


def _entry(settings: WebhookSettings, namespace: str, hook: AdmissionHook[Any]) -> Json:
    own = hook.kind.resource_type
    rule = {
        "apiGroups": [own.group],
        "apiVersions": [own.version],
        "resources": [own.plural],
        "operations": hook.operations,
    }
    entry: Json = {
        "name": f"{hook.name}.{hook.domain}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore" if hook.fail_open else "Fail",
        "clientConfig": _address(settings, namespace, hook.path),
        "rules": [rule],
    }
    if isinstance(hook, Mutator):
        entry["reinvocationPolicy"] = "IfNeeded" if hook.reinvoke else "Never"
    if hook.timeout:
        entry["timeoutSeconds"] = hook.timeout
    if conditions := hook.match_conditions.items():
        entry["matchConditions"] = [{"name": name, "expression": text} for name, text in conditions]
    if hook.labels.match_expressions:
        entry["objectSelector"] = hook.labels.to_dict()
    limits = []
    if settings.namespaces:
        limits.append({"operator": "In", "values": sorted(settings.namespaces)})
    if own.built_in and not settings.webhook_url:
        # Otherwise a webhook that is down could refuse the pods and Leases that bring it back.
        limits.append({"operator": "NotIn", "values": sorted({namespace, "kube-system"})})
    expressions = [{"key": _NAMESPACE_LABEL} | limit for limit in limits]
    if expressions := expressions + hook.namespace_labels.to_dict().get("matchExpressions", []):
        entry["namespaceSelector"] = {"matchExpressions": expressions}
    return entry


def _address(settings: WebhookSettings, namespace: str, path: str) -> Json:
    if settings.webhook_url:
        return {"url": settings.webhook_url.rstrip("/") + path}
    service = {"name": settings.webhook_service, "namespace": namespace, "port": SERVICE_PORT}
    return {"service": service | {"path": path}}
