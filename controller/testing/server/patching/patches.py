"""JSON Patch, merge patch and strategic merge patch."""

from typing import Any

import jsonpatch
import jsonpointer

from trimtab.controller.testing.server.documents import Json, without
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.schema import schemas


def json_patch(obj: Json, operations: Any) -> Any:
    if not isinstance(operations, list) or not all(isinstance(op, dict) for op in operations):
        raise Refusal(400, "a JSON Patch is a list of operations")
    try:
        for operation in operations:
            # Go's library differs from the RFC here: a missing key is null, and can be replaced.
            if operation.get("op") in ("replace", "test") and _lacks_only_the_key(obj, operation):
                if operation["op"] == "test" and operation.get("value") is None:
                    continue
                if operation["op"] == "replace":
                    operation = operation | {"op": "add"}
            obj = jsonpatch.apply_patch(obj, [operation])
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError) as error:
        raise Refusal(422, f"the JSON Patch cannot be applied: {error}") from None
    return obj


def _lacks_only_the_key(obj: Json, operation: Json) -> bool:
    parent, key = jsonpointer.JsonPointer(operation.get("path", "")).to_last(obj)
    return isinstance(parent, dict) and key is not None and key not in parent


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value)
    return merged


def strategic_patch(target: Any, patch: Any, schema: Json) -> Any:
    if isinstance(patch, list):
        return _merge_list(target or [], patch, schema) if _merges(schema) else patch
    if not isinstance(patch, dict):
        return patch
    if directive := patch.get("$patch"):
        if directive not in ("replace", "delete"):
            raise Refusal(400, f"unknown patch type: {directive}")
        return without(patch, "$patch") if directive == "replace" else {}
    merged = dict(target) if isinstance(target, dict) else {}
    if "$retainKeys" in patch:
        merged = {name: value for name, value in merged.items() if name in patch["$retainKeys"]}
    # Directives come last, as they act on the merged lists.
    for name, value in sorted(patch.items(), key=lambda item: item[0].startswith("$")):
        directive, _, field = name.rpartition("/") if name.startswith("$") else ("", "", name)
        inner = schemas.field_schema(schema, field) or schemas.ANYTHING
        if directive == "$deleteFromPrimitiveList":
            merged[field] = [item for item in merged.get(field, ()) if item not in value]
        elif directive == "$setElementOrder":
            merged[field] = _ordered(merged.get(field, []), value, merged.get(field, []), inner)
        elif value is None:
            merged.pop(name, None)
        elif name != "$retainKeys":
            merged[name] = strategic_patch(merged.get(name), value, inner)
    return merged


def _merge_key(schema: Json) -> str | None:
    # A patch goes by the first key alone, even where apply goes by several.
    is_condition = schemas.item_schema(schema).get(schemas.STRUCT) == "JobCondition"
    return "type" if is_condition else next(iter(schema.get(schemas.LIST_KEYS, ())), None)


def _merges(schema: Json) -> bool:
    return schema.get(schemas.LIST_TYPE) == "set" or _merge_key(schema) is not None


def _identity(item: Any, schema: Json) -> Any:
    if (key := _merge_key(schema)) is None:
        return item
    if not isinstance(item, dict) or key not in item:
        raise Refusal(500, f"an item does not contain declared merge key: {key}")
    return item[key]


def _merge_list(target: list[Any], patch: list[Any], schema: Json) -> list[Any]:
    if {"$patch": "replace"} in patch:
        return [item for item in patch if item != {"$patch": "replace"}]
    merged = {_identity(item, schema): item for item in target}
    inner = schemas.item_schema(schema)
    for item in patch:
        identity = _identity(item, schema)
        if isinstance(item, dict) and item.get("$patch") == "delete":
            merged.pop(identity, None)
        else:
            merged[identity] = strategic_patch(merged.get(identity), item, inner)
    return _ordered(list(merged.values()), patch, target, schema)


def _ordered(items: list[Any], named: list[Any], before: list[Any], schema: Json) -> list[Any]:
    """`items` in the order of `named`. Others precede a named item only if they did `before`."""
    left = {_identity(item, schema): item for item in items}
    places = {_identity(item, schema): place for place, item in enumerate(before)}
    wanted = dict.fromkeys(_identity(item, schema) for item in named)
    ordered = []
    for identity in [each for each in wanted if each in left]:
        for other in [each for each in left if each not in wanted]:
            if places.get(other, len(places)) < places.get(identity, -1):
                ordered.append(left.pop(other))
        ordered.append(left.pop(identity))
    return ordered + list(left.values())
