"""Sets of fields, and the operations on objects that server-side apply is made of."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.schema import schemas

# Steps are spelled as in `fieldsV1`: `f:spec`, `k:{"name":"a"}`, `v:"a"`.
Path: TypeAlias = tuple[str, ...]
_Parts: TypeAlias = dict[str, tuple[Any, Json]]


class Unfit(Exception):
    """An applied object does not fit its schema."""


def to_tree(paths: Iterable[Path]) -> Json:
    tree: Json = {}
    members = set(paths)
    for path in sorted(members):
        node = tree
        for depth, step in enumerate(path):
            if path[:depth] in members:
                node.setdefault(".", {})
            node = node.setdefault(step, {})
    return tree


def from_tree(tree: Json, path: Path = ()) -> Iterator[Path]:
    for step, below in tree.items():
        here = path if step == "." else (*path, step)
        yield from from_tree(below, here) if below else [here]


def spell(path: Path) -> str:
    """As a conflict names a field: `.spec.containers[name="a"].image`."""
    text = ""
    for step in path:
        if step[0] == "k":
            text += "[" + step[4:-1].replace('":', "=").replace(',"', ",") + "]"
        else:
            text += f".{step[2:]}" if step[0] == "f" else f"[={step[2:]}]"
    return text


def stated_fields(value: Any, schema: Json, path: Path = ()) -> Iterator[Path]:
    """The fields that applying `value` claims. Raises `Unfit`."""
    if value is not None and not schemas.has_type(value, schema):
        raise Unfit(f"{spell(path)}: expected {schema.get('type', 'integer or string')}")
    parts = _parts(value, schema)
    if parts is None or value == {}:
        _check_whole(value, schema, path)
        yield path
        return
    if len(parts) < len(value):
        raise Unfit(f"{spell(path)}: duplicate entries for a key")
    for step, (part, inner) in parts.items():
        if step == "k:{}":
            raise Unfit(f"{spell(path)}: an item omits its key")
        if step[0] != "f" or step[2:] not in schema.get("properties", ()):
            if step[0] == "f" and schemas.field_schema(schema, step[2:]) is None:
                raise Unfit(f"{spell((*path, step))}: field not declared in schema")
            yield (*path, step)
        yield from stated_fields(part, inner, (*path, step))


def compare(old: Any, new: Any, schema: Json) -> tuple[set[Path], set[Path]]:
    """The fields that were added or changed, and those that were removed."""
    changed: set[Path] = set()
    removed: set[Path] = set()

    def visit(old: Any, new: Any, schema: Json, path: Path) -> None:
        before, after = _parts(old, schema), _parts(new, schema)
        if (before is None and old is not None) or (after is None and new is not None):
            changed.add(path)
        before, after = before or {}, after or {}
        for step, (part, inner) in after.items():
            if step not in before:
                changed.update(_everything(part, inner, (*path, step)))
            elif before[step][0] != part:
                visit(before[step][0], part, inner, (*path, step))
        for step in before.keys() - after.keys():
            removed.update(_everything(*before[step], (*path, step)))

    visit(old, new, schema, ())
    return changed, removed


def merge(live: Any, applied: Any, schema: Json) -> Any:
    ours, theirs = _parts(applied, schema), _parts(live, schema)
    if not theirs or (ours is None and applied is not None):
        return applied
    ours = ours or {}
    merged = {step: part for step, (part, _) in theirs.items()}
    for step, (part, inner) in ours.items():
        merged[step] = merge(merged.get(step), part, inner)
    if isinstance(live, dict):
        return {step[2:]: part for step, part in merged.items()}
    return [merged[step] for step in _interleave(list(theirs), list(ours))]


def remove(value: Any, schema: Json, unwanted: set[Path], path: Path = ()) -> Any:
    parts = _parts(value, schema)
    if not parts or not any(each[: len(path)] == path for each in unwanted):
        return value
    kept = {
        step: remove(part, inner, unwanted, (*path, step))
        for step, (part, inner) in parts.items()
        if (*path, step) not in unwanted
    }
    if isinstance(value, list):
        return list(kept.values()) or None
    return {step[2:]: part for step, part in kept.items()} or None


def with_parents(paths: Iterable[Path], schema: Json) -> set[Path]:
    """`paths`, and the declared fields that they lie under. No manager states such a parent, so
    it is removed with the last field under it.
    """
    found = set(paths)
    for path in list(found):
        inner = schema
        for depth, step in enumerate(path, 1):
            if step[0] != "f":
                inner = schemas.item_schema(inner)
                continue
            if step[2:] in inner.get("properties", ()):
                found.add(path[:depth])
            inner = schemas.field_schema(inner, step[2:]) or schemas.ANYTHING
    return found


def _parts(value: Any, schema: Json) -> _Parts | None:
    """The parts that can have owners of their own. `None` for a value that is owned whole."""
    if isinstance(value, dict) and schema.get("x-kubernetes-map-type") != "atomic":
        inners = {name: schemas.field_schema(schema, name) or schemas.ANYTHING for name in value}
        return {f"f:{name}": (value[name], inner) for name, inner in inners.items()}
    if isinstance(value, list) and schemas.has_keyed_items(schema):
        inner = schemas.item_schema(schema)
        return {schemas.item_key(schema, item): (item, inner) for item in value}
    return None


def _everything(value: Any, schema: Json, path: Path) -> Iterator[Path]:
    yield path
    for step, (part, inner) in (_parts(value, schema) or {}).items():
        yield from _everything(part, inner, (*path, step))


def _check_whole(value: Any, schema: Json, path: Path) -> None:
    """A value with one owner must fit its schema all the way down too."""
    if isinstance(value, list) and "items" in schema:
        for item in value:
            list(stated_fields(item, schema["items"], path))
    elif value and isinstance(value, dict):
        list(stated_fields(value, schema | {"x-kubernetes-map-type": "granular"}, path))


def _interleave(live: list[str], applied: list[str]) -> list[str]:
    """The applied order, with the items of other managers near where they were."""
    order, waiting = [], list(applied)
    for step in live:
        if step not in applied:
            order.append(step)
        elif step == next((each for each in waiting if each in live), None):
            through = waiting.index(step) + 1
            order += waiting[:through]
            del waiting[:through]
    return order + waiting
