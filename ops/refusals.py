"""What a server refuses although our models, which also read its replies, accept it."""

import re
from collections.abc import Iterator
from typing import Any

from trimtab.apis import ListMap, ObjectMeta, Resource, Schema, Selector
from trimtab.apis.markers import Required
from trimtab.controller.checks import check_name

SUBDOMAIN_RULE = "must be at most 253 lower-case letters, digits, hyphens and dots"
_PART = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def is_subdomain(name: str) -> bool:
    return len(name) <= 253 and all(re.fullmatch(_PART, part) for part in name.split("."))


def refusals(obj: Resource, written: dict[str, Any]) -> Iterator[str]:
    """Yield problems, each starting with a field's path. `obj` was read from `written`."""
    is_custom = not obj.resource_type.built_in
    for path, value, markers in _fields(obj, ""):
        if value is None and any(isinstance(each, Required) for each in markers):
            yield f"{path}: Field required"
        if isinstance(value, ObjectMeta):
            yield from _metadata_problems(value, path)
        if value and is_custom:
            for marker in markers:
                if isinstance(marker, ListMap):
                    yield from _repeats(value, marker, path)
    if is_custom:
        yield from _fractions(written, obj.to_dict(), "")


def _fields(value: Any, path: str) -> Iterator[tuple[str, Any, list[Any]]]:
    """Each field's path, its value or `None` if it was not given, and its markers."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(item, f"{path}[{index}]")
    elif isinstance(value, Schema):
        for name, field in type(value).model_fields.items():
            inner = f"{path}.{field.alias}".removeprefix(".")
            given = getattr(value, name) if name in value.model_fields_set else None
            yield inner, given, field.metadata
            yield from _fields(given, inner)


def _metadata_problems(metadata: ObjectMeta, path: str) -> Iterator[str]:
    try:
        check_name(metadata.namespace or "default")
    except ValueError as error:
        yield f"{path}.namespace: {error}"
    # An annotation's key follows the rule for a label's key, but may have capitals anywhere.
    keys = {key.lower(): "" for key in metadata.annotations}
    for field, labels in (("labels", metadata.labels), ("annotations", keys)):
        try:
            Selector(labels)
        except ValueError as error:
            yield f"{path}.{field}: {error}"


def _repeats(items: list[Schema], marker: ListMap, path: str) -> Iterator[str]:
    seen = set()
    for index, item in enumerate(each.to_dict() for each in items):
        identity = ", ".join(f"{key} {item[key]!r}" for key in marker.keys if key in item)
        if identity in seen:
            yield f"{path}[{index}]: an earlier item has the {identity} too"
        seen.add(identity)


def _fractions(written: Any, read: Any, path: str) -> Iterator[str]:
    """A Pod takes `cpu: 0.5`, but in a custom resource a quantity is a whole number or text."""
    if isinstance(written, dict) and isinstance(read, dict):
        for key, value in written.items():
            yield from _fractions(value, read.get(key), f"{path}.{key}".removeprefix("."))
    elif isinstance(written, list) and isinstance(read, list):
        for index, pair in enumerate(zip(written, read, strict=False)):
            yield from _fractions(*pair, f"{path}[{index}]")
    elif isinstance(written, float) and isinstance(read, str):
        yield f'{path}: the server takes this only in quotes, as "{written}"'
