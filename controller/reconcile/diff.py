"""Differences between JSON values."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Path: TypeAlias = tuple[str | int, ...]


def changed_paths(old: Any, new: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths that differ. An absent map equals an empty map."""
    if old == new:
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for name in old | new:
            yield from changed_paths(old.get(name), new.get(name), (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changed_paths(*pair, (*path, index))
    elif old not in (None, []) or new not in (None, []):
        yield path


def dotted(path: Path) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")


def merge_patch(old: Any, new: Any) -> Any:
    """The JSON Merge Patch that turns `old` into `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return {name: merge_patch(old.get(name), new.get(name)) for name in changed}
