"""Finds trimtab's model for a kind, given its name or a model of the `kubernetes` packages."""

import importlib
import re
from functools import cache
from typing import Any, TypeAlias, cast

from typing_extensions import TypeVar

from trimtab.apis.interop import Foreign, is_foreign, without_foreign
from trimtab.apis.resource import Resource, resource_type
from trimtab.apis.unstructured import PartialObjectMetadata, Unstructured

# The default is what a call returns when it is given a foreign model.
R = TypeVar("R", bound=Resource, default=Any)
Kind: TypeAlias = type[Resource] | type[Foreign]

BUILT_IN_VERSIONS = (
    "v1",
    "apps/v1",
    "batch/v1",
    "rbac.authorization.k8s.io/v1",
    "coordination.k8s.io/v1",
    "networking.k8s.io/v1",
    "discovery.k8s.io/v1",
    "policy/v1",
    "autoscaling/v1",
    "autoscaling/v2",
    "storage.k8s.io/v1",
    "scheduling.k8s.io/v1",
    "node.k8s.io/v1",
    "events.k8s.io/v1",
    "certificates.k8s.io/v1",
    "authentication.k8s.io/v1",
    "authorization.k8s.io/v1",
    "admissionregistration.k8s.io/v1",
    "apiextensions.k8s.io/v1",
)
_FOREIGN_NAME = re.compile(r"([A-Z][a-z]+)?(V\d+(?:(?:alpha|beta)\d+)?)([A-Z]\w+)")


@cache
def built_in_kinds(api_version: str) -> dict[str, type[Resource]]:
    if api_version not in BUILT_IN_VERSIONS:
        return {}
    module = importlib.import_module(".".join(["trimtab.apis", *_module_of(api_version)]))
    return {
        name: model
        for name, model in vars(module).items()
        if hasattr(model, "resource_type") and model.resource_type.api_version == api_version
    }


def is_custom(kind: type[Resource]) -> bool:
    """Whether the kind has a dotted group and lies outside `BUILT_IN_VERSIONS`, so needs a CRD."""
    own = kind.resource_type
    return "." in own.group and own.api_version not in BUILT_IN_VERSIONS


def is_schemaless(kind: type[Resource]) -> bool:
    return issubclass(kind, Unstructured | PartialObjectMetadata)


def is_partial(kind: type[Resource]) -> bool:
    # A model's metaclass makes `issubclass` several times slower.
    return PartialObjectMetadata in kind.__mro__


def as_kind(kind: type[R] | type[Foreign]) -> type[R]:
    """`kind` itself, or our model in place of a foreign one."""
    if isinstance(kind, type) and is_foreign(kind):
        return cast("type[R]", _ours(kind))
    resource_type(cast("type[R]", kind))
    return cast("type[R]", kind)


def as_resource(obj: R | Foreign) -> R:
    """`obj` itself, or a copy in our model in place of a foreign one."""
    if isinstance(obj, Resource):
        return obj
    if not is_foreign(type(obj)):
        hint = "; `Unstructured.from_dict` reads one" if isinstance(obj, dict) else ""
        raise TypeError(f"expected a Kubernetes object, not {type(obj).__name__}{hint}")
    data = without_foreign(obj)
    if data.get("apiVersion") and data.get("kind"):
        model = built_in_kinds(data["apiVersion"]).get(data["kind"], Unstructured)
    else:
        model = _ours(type(obj))
    return cast("R", model.from_dict(data))


def _module_of(api_version: str) -> tuple[str, str]:
    group, _, version = api_version.rpartition("/")
    return group.partition(".")[0] or "core", version


@cache
def _ours(foreign: type) -> type[Resource]:
    if name := _FOREIGN_NAME.fullmatch(foreign.__name__):
        for api_version in BUILT_IN_VERSIONS:
            group, version = _module_of(api_version)
            fits = (name[1] or group).lower() == group and name[2].lower() == version
            if fits and (model := built_in_kinds(api_version).get(name[3])):
                return model
    fix = "give the object its api_version and kind, or use `Unstructured.of`"
    raise TypeError(f"cannot tell which kind {foreign.__name__} is: {fix}")
