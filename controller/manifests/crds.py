"""The CRDs that a manager brings along."""

from collections.abc import Iterable, Sequence
from typing import Any

from trimtab.apis import Resource, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.kinds import is_custom, is_schemaless
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.webhooks.configuration import conversion
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.settings import Webhook, WebhookSettings


def definitions(
    wanted: Sequence[type[Resource] | Resource], webhooks: WebhookSettings, namespace: str
) -> list[CustomResourceDefinition]:
    converters = {c.definition: c for c in webhooks.hooks if isinstance(c, Converter)}
    made: dict[str, CustomResourceDefinition] = {}
    for each in wanted:
        if isinstance(each, Resource):
            made[each.name] = CustomResourceDefinition.from_dict(each.to_dict())
        elif (name := each.resource_type.crd_name) not in made:
            same = [k for k in wanted if isinstance(k, type) and k.resource_type.crd_name == name]
            made[name] = crd(*_versions(same, converters.get(name)))
    for name in made.keys() & converters.keys():
        made[name].spec.conversion = conversion(webhooks, namespace, converters[name])
    return list(made.values())


def own_kinds(
    controllers: Sequence[Controller[Any]], hooks: Sequence[Webhook]
) -> list[type[Resource]]:
    """A kind of another group is somebody else's to install."""
    served = [each.kind for each in controllers] + [w.kind for w in hooks]
    groups = {kind.resource_type.group for kind in served if _is_definable(kind)}
    declared = [kind for each in controllers for kind in each.kinds]
    return [k for k in served + declared if _is_definable(k) and k.resource_type.group in groups]


def _is_definable(kind: type[Resource]) -> bool:
    return is_custom(kind) and not is_schemaless(kind)


def _versions(
    kinds: Iterable[type[Resource]], converter: Converter[Any] | None
) -> list[type[Resource]]:
    """One model for each version, the stored one first."""
    if converter:
        return [version.kind for version in converter.versions.values()]
    by_version: dict[str, type[Resource]] = {}
    for kind in kinds:
        by_version.setdefault(kind.resource_type.version, kind)
    return list(by_version.values())
