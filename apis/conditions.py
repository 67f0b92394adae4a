"""Reads and edits `status.conditions`, whichever model its entries have."""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, get_args, get_origin

from trimtab.apis.json_text import printable
from trimtab.apis.meta.v1 import Condition
from trimtab.apis.schema import Schema

_STATUSES = {True: "True", False: "False", None: "Unknown"}
# Schemas commonly allow 32,768 bytes. A status refused for its length would hide the cause.
_LONGEST_MESSAGE = 8192

# Gives the time for conditions. `FakeCluster` sets it to its own clock.
current_time: ContextVar[Callable[[], datetime]] = ContextVar(
    "current_time", default=lambda: datetime.now(UTC)
)


def find(obj: Schema, type: str) -> Condition | None:
    for entry in _entries(obj):
        if _type_of(entry) == type:
            if isinstance(entry, Condition):
                return entry
            return Condition.from_dict(entry if isinstance(entry, dict) else entry.to_dict())
    return None


def first_true(obj: Schema, *types: str) -> Condition | None:
    found = (find(obj, type) for type in types)
    return next((each for each in found if each and each.status == "True"), None)


def put(
    obj: Any, type: str, status: bool | str | None, reason: str, message: str, now: datetime | None
) -> None:
    status = status if isinstance(status, str) else _STATUSES[status]
    if status not in _STATUSES.values():
        raise ValueError(f"a condition's status is True, False or Unknown, not {status!r}")
    old = find(obj, type)
    since = old.last_transition_time if old and old.status == status else None
    condition = Condition(
        type=type,
        status=status,
        reason=reason,
        message=printable(message)[:_LONGEST_MESSAGE],
        observed_generation=obj.metadata.generation,
        last_transition_time=since or now or current_time.get()(),
    )
    entry = _as_entry(obj, condition)
    entries = [entry if _type_of(each) == type else each for each in _entries(obj)]
    _store(obj, entries if old else [*entries, entry])


def remove(obj: Schema, type: str) -> None:
    if find(obj, type):
        _store(obj, [entry for entry in _entries(obj) if _type_of(entry) != type])


def _entries(obj: Schema) -> list[Any]:
    status = getattr(obj, "status", None)
    if isinstance(status, dict):
        return status.get("conditions") or []
    return getattr(status, "conditions", None) or []


def _type_of(entry: Any) -> object:
    return entry.get("type") if isinstance(entry, dict) else entry.type


def _store(obj: Any, entries: list[Any]) -> None:
    status = getattr(obj, "status", None)
    if isinstance(status, Schema):
        obj.status.conditions = entries
    else:
        obj.status = (status or {}) | {"conditions": entries}


def _as_entry(obj: Schema, condition: Condition) -> Any:
    """`condition` as the model that the object's list holds, with the fields that model has."""
    status_model = _model_of(type(obj), "status")
    if status_model is None:
        return condition.to_dict()
    model = _model_of(status_model, "conditions")
    if model is None:
        raise TypeError(f"{status_model.__name__} needs a field `conditions: list[Condition] = []`")
    return model(**{name: value for name, value in condition if name in model.model_fields})


def _model_of(owner: type[Schema], field: str) -> type[Schema] | None:
    pending = [owner.model_fields[field].annotation] if field in owner.model_fields else []
    for kind in pending:
        if not get_origin(kind) and isinstance(kind, type) and issubclass(kind, Schema):
            return kind
        pending.extend(get_args(kind))
    return None
