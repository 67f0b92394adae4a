"""Checks a custom resource against the schema in its CRD."""

import base64
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

from trimtab.controller.testing.server import refusals
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Problem, bad_value
from trimtab.controller.testing.server.schema import schemas
from trimtab.controller.testing.server.validation.cel_rules import broken_rules

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_KEYWORDS = (*_BOUNDS, *_SIZES, "pattern", "format", "allOf", "anyOf", "oneOf", "not")
_RULES = "x-kubernetes-validations"
_ABSENT: Any = object()


def custom_problems(new: Json, old: Json | None, schema: Json) -> list[Problem]:
    """As on a real server, an update may keep a value that a newer schema would refuse."""
    nodes = list(_nodes(new, old or _ABSENT, schema, ""))
    problems = [
        problem
        for path, value, before, inner in nodes
        if value != before
        for problem in _value_problems(path, value, inner)
    ]
    # CEL rules assume the right types and the required fields, so they run only if those hold.
    if all(problem.reason in ("FieldValueInvalid", "FieldValueDuplicate") for problem in problems):
        for path, value, before, inner in nodes:
            if value is not None and _RULES in inner:
                previous = None if before is _ABSENT else before
                problems += broken_rules(path, value, previous, inner[_RULES])
    return problems


def _nodes(value: Any, old: Any, schema: Json, path: str) -> Iterator[tuple[str, Any, Any, Json]]:
    """Each part with its path, what it was before, and its schema."""
    yield path, value, old, schema
    if isinstance(value, dict):
        before = old if isinstance(old, dict) else {}
        for name, part in value.items():
            if (inner := schemas.field_schema(schema, name)) and inner is not schemas.ANYTHING:
                yield from _nodes(part, before.get(name, _ABSENT), inner, _join(path, name))
    elif isinstance(value, list) and "items" in schema:
        is_keyed = schemas.has_keyed_items(schema) and isinstance(old, list)
        before = {schemas.item_key(schema, item): item for item in old} if is_keyed else {}
        if is_keyed or value != old:
            for index, item in enumerate(value):
                was = before.get(schemas.item_key(schema, item), _ABSENT) if is_keyed else _ABSENT
                yield from _nodes(item, was, schemas.item_schema(schema), f"{path}[{index}]")


def _value_problems(path: str, value: Any, schema: Json) -> Iterator[Problem]:
    if value is None and schema.get("nullable"):
        return
    if not schemas.has_type(value, schema):
        expected = "integer or string" if schema.get(schemas.INT_OR_STRING) else schema["type"]
        problem = bad_value(path, value, f"{path} in body must be of type {expected}")
        yield problem._replace(reason="FieldValueTypeInvalid")
        return
    if isinstance(value, dict):
        missing = [name for name in schema.get("required", ()) if name not in value]
        yield from (refusals.required(_join(path, name)) for name in missing)
    if "enum" in schema and value not in schema["enum"]:
        yield refusals.unsupported(path, value, schema["enum"])
    if schemas.has_keyed_items(schema):
        keys = [schemas.item_key(schema, item) for item in value]
        repeats = [index for index, key in enumerate(keys) if key in keys[:index]]
        yield from (refusals.duplicate(f"{path}[{index}]", value[index]) for index in repeats)
    if constraints := {keyword: schema[keyword] for keyword in _KEYWORDS if keyword in schema}:
        validator, formats = _json_schema()
        for error in validator(constraints, format_checker=formats).iter_errors(value):
            yield bad_value(path, value, error.message)


@cache
def _json_schema() -> tuple[Any, Any]:
    # Imported on use, because the import takes a tenth of a second and only some schemas need it.
    import jsonschema

    formats = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])

    @formats.checks("date-time", raises=ValueError)
    def is_time(value: object) -> bool:
        return not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None

    @formats.checks("byte", raises=ValueError)
    def is_base64(value: object) -> bool:
        return not isinstance(value, str) or base64.b64decode(value, validate=True) is not None

    return jsonschema.Draft4Validator, formats


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
