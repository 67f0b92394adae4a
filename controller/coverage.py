"""Tells whether a field manager still owns all that it applied.

Values cannot be compared, as the server rewrites them. But whoever changes or removes a field
takes it out of the manager's entry in `managedFields`.
"""

from typing import Any

import msgspec

from trimtab.apis import Quantity

_UNTRACKED = ("apiVersion", "kind")
_UNTRACKED_METADATA = ("name", "namespace")


def is_covered(body: dict[str, Any], fields_v1: bytes, live: dict[str, Any]) -> bool:
    wanted = {name: value for name, value in body.items() if name not in _UNTRACKED}
    wanted["metadata"] = {k: v for k, v in body["metadata"].items() if k not in _UNTRACKED_METADATA}
    return _covers(msgspec.json.decode(fields_v1), wanted, live)


def _covers(owned: dict[str, Any], wanted: Any, live: Any) -> bool:
    if not isinstance(wanted, dict | list):
        return True
    if not owned:
        # It is either atomic and so untouched, or all its members were taken.
        return _looks_same(wanted, live)
    if isinstance(wanted, list):
        return all(_covers_item(owned, item, live or []) for item in wanted) and (
            len(owned.keys() - {"."}) >= len(wanted)
        )
    live = live if isinstance(live, dict) else {}
    return all(
        _covers(owned[f"f:{name}"], value, live.get(name))
        if f"f:{name}" in owned
        # An empty list that merges by key has no member to own. Once another fills it, nothing
        # tells it from an atomic one that was taken over.
        else value is None or (value == [] and not live.get(name))
        for name, value in wanted.items()
    )


def _covers_item(owned: dict[str, Any], item: Any, live: list[Any]) -> bool:
    for member, fields in owned.items():
        if member.startswith("v:") and msgspec.json.decode(member[2:]) == item:
            return True
        if member.startswith("k:") and isinstance(item, dict):
            key = msgspec.json.decode(member[2:])
            # The server fills in a part of the key that has a default, such as a port's protocol.
            if all(item.get(name, value) == value for name, value in key.items()):
                twin = next((each for each in live if key.items() <= each.items()), None)
                if _covers(fields, item, twin):
                    return True
    return False


def _looks_same(wanted: Any, live: Any) -> bool:
    """A wrong no costs only a write that changes nothing."""
    if live is None:
        return not wanted or (isinstance(wanted, dict) and not any(wanted.values()))
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_looks_same(value, live.get(name)) for name, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(_looks_same, wanted, live))
    return bool(wanted == live) or _same_quantity(wanted, live)


def _same_quantity(wanted: Any, live: Any) -> bool:
    try:
        return isinstance(live, str) and Quantity(str(wanted)) == Quantity(live)
    except ValueError:
        return False
