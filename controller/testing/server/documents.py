"""Small helpers for objects in their wire form."""

from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = dict[str, Any]


def dig(value: Any, path: str) -> Any:
    """What lies at a dotted path, or `None`."""
    for step in path.strip(".").split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def with_metadata(obj: Json, **changes: Any) -> Json:
    """A copy of `obj` with `changes` made to its metadata. `None` or `[]` removes a field."""
    metadata = obj.get("metadata", {}) | changes
    return obj | {"metadata": {k: v for k, v in metadata.items() if v not in (None, [])}}


def without(obj: Json, *fields: str) -> Json:
    return {name: value for name, value in obj.items() if name not in fields}


def compact(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
