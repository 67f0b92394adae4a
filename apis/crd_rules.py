"""Finds what a server would refuse in a CRD, so that the error can name the model's field."""

import re
from collections.abc import Iterator
from typing import Any

from trimtab.apis.resource import ResourceType

_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
# Lookarounds and backreferences, which Go's regular expressions lack.
_BEYOND_RE2 = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?(?:<?[=!]|P=)|\\[1-9](?![0-7]))")
_LIST_TYPE, _KEYS, _MAP_TYPE = (
    f"x-kubernetes-{e}" for e in ("list-type", "list-map-keys", "map-type")
)


def kind_problems(own: ResourceType) -> Iterator[str]:
    for name in (own.version, own.plural, *own.short_names, *own.categories):
        if not _LABEL.fullmatch(name):
            yield f"{own.kind}: {name!r} must be lower-case letters, digits and dashes"
    for column in own.columns:
        if not column.path.startswith("."):
            yield f"{own.kind}: the path of the column {column.name} must start with a dot"
    if scale := own.scale:
        selector = scale.selector or ".status."
        if not (
            scale.spec.startswith(".spec.")
            and scale.status.startswith(".status.")
            and selector.startswith((".spec.", ".status."))
        ):
            yield f"{own.kind}: the scale's paths must start with .spec. and .status."


def schema_problems(schema: dict[str, Any], path: str, has_past: bool = True) -> Iterator[str]:
    """`has_past` says whether the server can tell which old value belongs to a new one here."""
    yield from (f"{path}: {each}" for each in _own_problems(schema, has_past))
    for name, field in schema.get("properties", {}).items():
        yield from schema_problems(field, f"{path}.{name}", has_past)
    if values := schema.get("additionalProperties"):
        yield from schema_problems(values, f"{path}[*]", has_past)
    if items := schema.get("items"):
        yield from schema_problems(
            items, f"{path}[*]", has_past and schema.get(_LIST_TYPE) == "map"
        )


def _own_problems(schema: dict[str, Any], has_past: bool) -> Iterator[str]:
    if _BEYOND_RE2.search(schema.get("pattern", "")):
        yield "the server's patterns have no lookarounds or backreferences"
    if _MAP_TYPE in schema and schema.get("type") != "object":
        yield "Atomic is for a mapping or a model; a list is atomic by default"
    if _LIST_TYPE in schema:
        yield from _list_problems(schema)
    for rule in schema.get("x-kubernetes-validations", ()):
        if not rule["rule"].strip() or "\n" in rule.get("message", "").strip():
            yield "a Rule needs an expression, and its message must be one line"
        if not has_past and re.search(r"\boldSelf\b", rule["rule"]):
            yield "a Rule can use oldSelf inside a list only if the list is a ListMap"


def _list_problems(schema: dict[str, Any]) -> Iterator[str]:
    items, keys = schema.get("items", {}), schema.get(_KEYS, ())
    if schema.get("type") != "array" or items.get("nullable"):
        yield "ListMap and ListSet are for a list whose items cannot be None"
    elif schema[_LIST_TYPE] == "set":
        if items.get("type") == "object" and _MAP_TYPE not in items:
            yield "the items of a ListSet must be scalars, or be atomic"
    elif schema[_LIST_TYPE] == "map":
        if not keys or len(set(keys)) < len(keys):
            yield "a ListMap needs keys, and each only once"
        for key in keys:
            if (field := items.get("properties", {}).get(key)) is None:
                yield f"its items have no field {key!r}; spell a ListMap's keys as on the wire"
            elif field.get("type") in ("object", "array"):
                yield f"the ListMap's key {key!r} must be a scalar"
            elif "default" not in field and key not in items.get("required", ()):
                yield f"the ListMap's key {key!r} must be required or have a default"
