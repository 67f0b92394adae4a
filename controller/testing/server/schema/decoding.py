"""Turns what a client sent into what a server holds: pruned, defaulted and respelled."""

import base64
import re
from datetime import datetime
from typing import Any

from trimtab.apis import Quantity
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.schema import schemas
from trimtab.controller.testing.server.schema.built_in_defaults import fill_defaults

# Go leaves out an empty value unless it holds the field by pointer, which OpenAPI does not show.
# Most strings are plain, and most numbers and booleans are pointers. These sets are the exceptions.
_KEPT_WHEN_EMPTY = {"storageClassName", "holderIdentity", "apiGroup"}
_DROPPED_WHEN_ZERO = {
    *("hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly", "paused"),
    *("publishNotReadyAddresses", "unschedulable", "hostPort", "nodePort", "minReadySeconds"),
    *("initialDelaySeconds", "active", "succeeded", "failed", "generation", "observedGeneration"),
    *("readyReplicas", "updatedReplicas", "unavailableReplicas", "preserveUnknownFields"),
    *("DeploymentStatus.replicas", "DeploymentStatus.availableReplicas"),
}
_NEVER_LEFT_OUT = {("StatefulSetSpec", "serviceName")}
_ZEROS = {"string": "", "integer": 0, "boolean": False}


class Undecodable(Exception):
    """A value does not fit the Go type of its field."""


class Decoder:
    """With `defaults` off the result is the bare Go struct. `unknown` gathers the pruned fields.

    With `nulls` a custom resource keeps the null fields that have no default, as after an apply.
    """

    def __init__(self, *, defaults: bool = True, nulls: bool = False) -> None:
        self._defaults, self._nulls = defaults, nulls
        self.unknown: list[str] = []

    def decode(self, value: Any, schema: Json, path: str = "") -> Any:
        """A value of a custom resource with the wrong type is left for validation to report."""
        if schemas.STRUCT in schema:
            return self._typed(value, schema, path)
        if isinstance(value, list) and schema is not schemas.ANYTHING:
            items = schemas.item_schema(schema)
            return [self.decode(item, items, f"{path}[{i}]") for i, item in enumerate(value)]
        if isinstance(value, dict) and schema is not schemas.ANYTHING:
            return self._custom_object(value, schema, path)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _custom_object(self, value: Json, schema: Json, path: str) -> Json:
        decoded = {}
        for name, item in value.items():
            inner = schemas.field_schema(schema, name)
            if inner is None:
                self.unknown.append(f"{path}.{name}"[1:])
            elif item is not None or inner is schemas.ANYTHING or inner.get("nullable"):
                decoded[name] = self.decode(item, inner, f"{path}.{name}")
            elif self._nulls and "default" not in inner:
                decoded[name] = None
        for name, inner in schema.get("properties", {}).items():
            if "default" in inner and name not in decoded and self._defaults:
                decoded[name] = self.decode(inner["default"], inner, f"{path}.{name}")
        return decoded

    def _typed(self, value: Any, schema: Json, path: str) -> Any:
        if schema.get(schemas.OPEN):
            return value
        if value is None:
            value = {} if schemas.STRUCT in schema else _ZEROS.get(schema.get("type", ""))
        if not schemas.has_type(value, schema):
            expected = schema.get("type", "integer or string")
            raise Undecodable(f"{path[1:] or 'the body'} must be of type {expected}")
        if schemas.STRUCT in schema:
            return self._struct(value, schema, path)
        if "items" in schema:
            return [self._typed(v, schema["items"], f"{path}[{i}]") for i, v in enumerate(value)]
        if values := schema.get("additionalProperties"):
            return {k: self._typed(v, values, f"{path}.{k}") for k, v in value.items()}
        try:
            return _respelled(value, schema.get("format"))
        except ValueError:
            raise Undecodable(f"{path[1:]} is not in the format {schema['format']}") from None

    def _struct(self, value: Json, schema: Json, path: str) -> Json:
        struct, fields = schema[schemas.STRUCT], schema["properties"]
        self.unknown += [f"{path}.{name}"[1:] for name in value if name not in fields]
        given = {name: item for name, item in value.items() if item is not None}
        decoded = {}
        for name, inner in fields.items():
            is_always = inner[schemas.ALWAYS] or (struct, name) in _NEVER_LEFT_OUT
            if name in given:
                item = self._typed(given[name], inner, f"{path}.{name}")
                if is_always or not _is_left_out(struct, name, item, inner):
                    decoded[name] = item
            elif is_always:
                has_zero = "format" not in inner and inner.get("type") in _ZEROS
                is_plain = schemas.STRUCT in inner or has_zero
                decoded[name] = self._typed(None, inner, f"{path}.{name}") if is_plain else None
            if self._defaults and "default" in inner and not decoded.get(name):
                decoded[name] = inner["default"]
        if self._defaults:
            fill_defaults(struct, decoded)
        return decoded


def _is_left_out(struct: str, name: str, value: Any, schema: Json) -> bool:
    if value or schemas.STRUCT in schema or schema.get(schemas.OPEN):
        return False
    if isinstance(value, str):
        return name not in _KEPT_WHEN_EMPTY
    spellings = {name, f"{struct}.{name}"}
    return isinstance(value, list | dict) or not spellings.isdisjoint(_DROPPED_WHEN_ZERO)


def _respelled(value: Any, format: str | None) -> Any:
    if format == "byte":
        return base64.b64encode(base64.b64decode(value.replace("\n", ""), validate=True)).decode()
    if format == "date-time":
        datetime.fromisoformat(value)
    # The server keeps the notation of an amount with an exponent.
    if format == "quantity" and not re.search(r"[eE][-+]?\d", str(Quantity(value or 0))):
        return str(Quantity(value or 0) * 1)
    return value
