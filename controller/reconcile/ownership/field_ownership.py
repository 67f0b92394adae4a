"""Tells whether a field manager still owns all that it applied.

Values cannot be compared, as the server rewrites them. But whoever changes or removes a field
takes it out of the manager's entry in `managedFields`.
"""

from collections import defaultdict
from typing import Any

import msgspec

from trimtab.apis import Quantity

_UNTRACKED = ("apiVersion", "kind")
_UNTRACKED_METADATA = ("name", "namespace")
_text = msgspec.json.Encoder(order="sorted").encode


def is_covered(body: dict[str, Any], fields_v1: bytes, live: dict[str, Any]) -> bool:
    wanted = {name: value for name, value in body.items() if name not in _UNTRACKED}
    wanted["metadata"] = {k: v for k, v in body["metadata"].items() if k not in _UNTRACKED_METADATA}
    # The server never rewrites these, and comparing them is far cheaper than looking each one up.
    if body["metadata"].get("ownerReferences") == live.get("metadata", {}).get("ownerReferences"):
        wanted["metadata"].pop("ownerReferences", None)
    return _covers(msgspec.json.decode(fields_v1), wanted, live)


def _covers(owned: dict[str, Any], wanted: Any, live: Any) -> bool:
    if not isinstance(wanted, dict | list):
        return True
    if not owned and wanted and isinstance(wanted, list) and live:
        # A list that is owned without its items is atomic. Any difference comes from admission.
        return True
    if not owned:
        # The value is either atomic and untouched, or others took all its members.
        return _looks_same(wanted, live)
    if isinstance(wanted, list):
        return len(owned.keys() - {"."}) >= len(wanted) and _covers_items(owned, wanted, live or [])
    live = live if isinstance(live, dict) else {}
    return all(
        _covers(owned[f"f:{name}"], value, live.get(name))
        if f"f:{name}" in owned
        # An empty list that merges by key has no member to own. Once another manager fills it, it
        # looks the same as an atomic list that was taken over.
        else value is None or (value == [] and not live.get(name))
        for name, value in wanted.items()
    )


def _covers_items(owned: dict[str, Any], wanted: list[Any], live: list[Any]) -> bool:
    """Items are looked up by their keys, as a list may have thousands."""
    values = {_text(msgspec.json.decode(each[2:])) for each in owned if each.startswith("v:")}
    keys = [(msgspec.json.decode(each[2:]), owned[each]) for each in owned if each.startswith("k:")]
    names = {name for key, _ in keys for name in key}
    # The server fills in a part of a key that has a default, such as a port's protocol. So there is
    # an index for each set of a key's names that some item gives.
    members: dict[tuple[str, ...], dict[bytes, list[tuple[dict[str, Any], Any]]]] = {}
    twins = {
        whole: {_part(each, whole): each for each in reversed(live)}
        for whole in {tuple(key) for key, _ in keys}
    }

    def covers(item: Any) -> bool:
        if not (keys and isinstance(item, dict)):
            return _text(item) in values
        given = tuple(name for name in names if name in item)
        if given not in members:
            members[given] = defaultdict(list)
            for key, fields in keys:
                members[given][_part(key, given)].append((key, fields))
        return any(
            _covers(fields, item, twins[tuple(key)].get(_part(key, tuple(key))))
            for key, fields in members[given].get(_part(item, given), ())
        )

    return all(map(covers, wanted))


def _part(item: dict[str, Any], names: tuple[str, ...]) -> bytes:
    return _text([item.get(name) for name in names])


def _looks_same(wanted: Any, live: Any) -> bool:
    """A false negative is harmless: it costs only a write that changes nothing."""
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
