"""Recognises the models of the `kubernetes` and `kubernetes-asyncio` packages, by their shape."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Protocol


class Foreign(Protocol):
    """A model of either package, such as `V1ConfigMap`."""

    def to_str(self) -> str: ...


def is_foreign(model: type) -> bool:
    return hasattr(model, "attribute_map") and hasattr(model, "openapi_types")


def without_foreign(value: Any) -> Any:
    """`value`, with the wire form in place of each foreign model in it."""
    if is_foreign(type(value)):
        fields = {wire: getattr(value, name) for name, wire in value.attribute_map.items()}
        return {wire: _wire_form(field) for wire, field in fields.items() if field is not None}
    if isinstance(value, list | tuple):
        return [without_foreign(item) for item in value]
    if isinstance(value, Mapping):
        return {key: without_foreign(item) for key, item in value.items()}
    return value


def _wire_form(field: Any) -> Any:
    if isinstance(field, datetime):
        return (field if field.tzinfo else field.replace(tzinfo=UTC)).isoformat()
    return without_foreign(field)
