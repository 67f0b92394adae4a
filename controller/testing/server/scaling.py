"""The scale subresource: a view of an object's replica counts."""

from collections.abc import Iterator
from typing import Any

from trimtab.apis import LabelSelector, Selector
from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json, dig, with_metadata
from trimtab.controller.testing.server.patching.patches import merge_patch
from trimtab.controller.testing.server.refusals import Problem, bad_value, invalid

_SHARED = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def scale_of(kind: Kind, obj: Json) -> Json:
    paths = kind.scale or {}
    wanted = dig(obj, paths["specReplicasPath"])
    if kind.built_in:
        selector = str(Selector(LabelSelector.from_dict(obj["spec"]["selector"])))
    else:
        selector = dig(obj, paths.get("labelSelectorPath", ""))
    status = {"replicas": dig(obj, paths["statusReplicasPath"]) or 0}
    return {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {name: obj["metadata"][name] for name in _SHARED if name in obj["metadata"]},
        "spec": {"replicas": wanted} if wanted else {},
        "status": status | ({"selector": selector} if selector else {}),
    }


def count_problems(kind: Kind, obj: Json) -> Iterator[Problem]:
    for name in ("specReplicasPath", "statusReplicasPath") if kind.scale else ():
        path = (kind.scale or {})[name]
        if (count := dig(obj, path)) is not None and (type(count) is not int or count < 0):
            yield bad_value(path, count, "should be a non-negative integer")


def scaled(kind: Kind, obj: Json, scale: Json) -> Json:
    patch: Any = dig(scale, "spec.replicas") or 0
    if not isinstance(patch, int) or patch < 0:
        problem = bad_value("spec.replicas", patch, "must be greater than or equal to 0")
        raise invalid("Scale", obj["metadata"]["name"], [problem])
    for step in reversed((kind.scale or {})["specReplicasPath"].strip(".").split(".")):
        patch = {step: patch}
    version = dig(scale, "metadata.resourceVersion") or obj["metadata"]["resourceVersion"]
    return with_metadata(merge_patch(obj, patch), resourceVersion=version)
