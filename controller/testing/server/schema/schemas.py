"""Finds the way through a structural schema, and makes one for a built-in model."""

from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from trimtab.apis import Quantity, Schema
from trimtab.apis.markers import Marker, Required
from trimtab.apis.schema import markers_of
from trimtab.controller.testing.server.documents import Json, compact

OPEN = "x-kubernetes-preserve-unknown-fields"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
INT_OR_STRING = "x-kubernetes-int-or-string"
# A keyword of the fake's own: the name of the Go struct in which a real server holds the value.
STRUCT = "x-struct"
# A keyword of the fake's own: whether Go writes the field even when it is empty.
ALWAYS = "x-always"

ANYTHING: Json = {OPEN: True}
_SCALARS: dict[Any, Json] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
    Quantity: {"format": "quantity"},
    Any: ANYTHING,
}


def field_schema(schema: Json, name: str) -> Json | None:
    """`None` for a field that the schema does not allow."""
    found = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    if isinstance(found, dict):
        return found
    embedded = schema.get("x-kubernetes-embedded-resource")
    if found or schema.get(OPEN) or (embedded and name in ("apiVersion", "kind", "metadata")):
        return ANYTHING
    return None


def item_schema(schema: Json) -> Json:
    return schema.get("items") or ANYTHING


def item_key(schema: Json, item: Any) -> str:
    """What tells an item of a map-like or set-like list from the others, as `fieldsV1` has it."""
    if schema[LIST_TYPE] == "set" or not isinstance(item, dict):
        return f"v:{compact(item)}"
    fields = item_schema(schema).get("properties", {})
    key = {name: item.get(name, fields.get(name, {}).get("default")) for name in schema[LIST_KEYS]}
    return f"k:{compact({name: value for name, value in key.items() if value is not None})}"


def has_keyed_items(schema: Json) -> bool:
    return schema.get(LIST_TYPE) in ("map", "set")


def has_type(value: Any, schema: Json) -> bool:
    if schema.get(INT_OR_STRING):
        return type(value) in (int, str)
    match schema.get("type"):
        case "object":
            return isinstance(value, dict)
        case "array":
            return isinstance(value, list)
        case "string":
            return isinstance(value, str)
        case "boolean":
            return isinstance(value, bool)
        case "integer":
            return type(value) is int
        case "number":
            return type(value) in (int, float)
    return True


@cache
def model_schema(model: type[Schema]) -> Json:
    """Unlike `structural_schema`, this keeps what shows how Go holds each field."""
    properties = {}
    for name, field in model.model_fields.items():
        schema = dict(_type_schema(field.annotation))
        for marker in field.metadata:
            if isinstance(marker, Marker):
                marker.mark(schema)
        is_struct = STRUCT in schema and field.default_factory is not None
        schema[ALWAYS] = is_struct or schema.pop(Required.KEYWORD, False)
        if field.default_factory is None and field.default:
            schema["default"] = field.default
        properties[field.alias or name] = schema
    schema = {"type": "object", "properties": properties, STRUCT: model.__name__}
    for marker in markers_of(model):
        marker.mark(schema)
    return schema


def _type_schema(annotation: Any) -> Json:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_schema(arguments[0])
    if origin in (Union, UnionType):
        options = [each for each in arguments if each is not NoneType]
        return {INT_OR_STRING: True} if options[1:] else _type_schema(options[0])
    if origin is list:
        return {"type": "array", "items": _type_schema(arguments[0])}
    if origin is dict and arguments[1] is Any:
        return ANYTHING
    if origin is dict:
        return {"type": "object", "additionalProperties": _type_schema(arguments[1])}
    return _SCALARS.get(annotation) or model_schema(annotation)
