"""The CRDs that a manager brings along."""

from collections.abc import Iterable
from typing import Any

from trimtab.apis import Resource, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.kinds import is_custom, is_schemaless
from trimtab.controller.errors import ConfigError
from trimtab.controller.manifests.settings import ManifestSettings
from trimtab.controller.webhooks.configuration import conversion
from trimtab.controller.webhooks.conversion import Converter


def definitions(settings: ManifestSettings, namespace: str) -> list[CustomResourceDefinition]:
    wanted = _own_kinds(settings) if settings.crds is None else settings.crds
    converters = {c.definition: c for c in settings.webhooks if isinstance(c, Converter)}
    made: dict[str, CustomResourceDefinition] = {}
    for each in wanted:
        if isinstance(each, Resource):
            made[each.name] = CustomResourceDefinition.from_dict(each.to_dict())
        elif each.resource_type.external:
            raise ConfigError(
                f"crds: {each.resource_type.kind} is external, so another project installs its CRD"
            )
        elif (name := each.resource_type.crd_name) not in made:
            same = [k for k in wanted if isinstance(k, type) and k.resource_type.crd_name == name]
            made[name] = crd(*_versions(same, converters.get(name)))
    for name in made.keys() & converters.keys():
        made[name].spec.conversion = conversion(settings, namespace, converters[name])
    return list(made.values())


def _own_kinds(settings: ManifestSettings) -> list[type[Resource]]:
    """The custom kinds in the API groups that the manager serves. Others install the rest."""
    served = [each.kind for each in settings.controllers] + [w.kind for w in settings.webhooks]
    groups = {kind.resource_type.group for kind in served if _is_definable(kind)}
    declared = [kind for each in settings.controllers for kind in each.kinds]
    return [k for k in served + declared if _is_definable(k) and k.resource_type.group in groups]


def _is_definable(kind: type[Resource]) -> bool:
    # trimtab's models, such as TrainJob, describe CRDs that trimtab or their own project installs.
    declaring = next(each for each in kind.__mro__ if "resource_type" in vars(each))
    is_others = kind.resource_type.external or declaring.__module__.startswith("trimtab.apis.")
    return is_custom(kind) and not (is_schemaless(kind) or is_others)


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
