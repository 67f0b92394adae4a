"""The part of GJSON in which Katib's success and failure conditions are written."""

import fnmatch
import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_TEXT = r'"(?:[^"\\]|\\.)*"'
_KEY = r"(?:[\w/ -]|\\.)+"
_PATH = rf"{_KEY}(?:\.{_KEY})*"
_QUERY = re.compile(
    rf"#\((?P<path>{_PATH})?\s*(?P<test>==|!=|<=|>=|!%|[=<>%])\s*"
    rf"(?P<value>{_TEXT}|true|false|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)\s*\)(?P<all>#?)"
)
_STEP = re.compile(rf"(?:{_QUERY.pattern}|@this|\[@this\]|{_KEY})(?=[.|]|\Z)")
_LACKED = {
    r"#\(": "this query; one compares a path with a quoted text, a number, true or false",
    r"#": "a count or projection with #",
    r"@": "this modifier",
    r"[\[{]": "a multipath other than [@this]",
    r"!": "a literal",
    r"[^.|]*[*?]": "a wildcard in a key",
    r"[.|]|\Z": "an empty step",
}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LONGEST, _MOST_STEPS = 1024, 32
_MISSING = object()


@dataclass(frozen=True)
class _Step:
    is_piped: bool
    apply: Callable[[Any], Any]
    gives_all: bool = False


class Expression:
    """A parsed GJSON path. Raises `ValueError`, which names any syntax that is not supported."""

    def __init__(self, text: str) -> None:
        text, self._steps, at = text.strip(), list[_Step](), 0
        if len(text) > _LONGEST:
            raise ValueError(f"must be at most {_LONGEST} characters")
        while at <= len(text):
            if not (found := _STEP.match(text, at)):
                rest = text[at:]
                what = next((v for k, v in _LACKED.items() if re.match(k, rest)), "this syntax")
                raise ValueError(f"at {rest[:40]!r}: trimtab's GJSON lacks {what}")
            self._steps.append(_Step(text[at - 1 : at] == "|", _action(found), bool(found["all"])))
            at = found.end() + 1
        if len(self._steps) > _MOST_STEPS:
            raise ValueError(f"must have at most {_MOST_STEPS} steps")

    def result(self, document: Any) -> Any:
        """The value that the path selects, or `None` if it selects nothing."""
        value = _walk(self._steps, document)
        return None if value is _MISSING else value

    def match(self, document: Any) -> dict[str, Any] | None:
        """The matched object. As in Katib, only an object or a non-empty list holds, not `true`."""
        value = self.result(document)
        if isinstance(value, list) and value:
            return value[0] if isinstance(value[0], dict) else {}
        return value if isinstance(value, dict) else None


def _walk(steps: list[_Step], value: Any) -> Any:
    for index, step in enumerate(steps):
        if (value := step.apply(value)) is _MISSING:
            break
        if step.gives_all:
            # Up to the next `|`, what follows applies to each match.
            rest = steps[index + 1 :]
            pipe = next((i for i, each in enumerate(rest) if each.is_piped), len(rest))
            mapped = (_walk(rest[:pipe], item) for item in value)
            return _walk(rest[pipe:], [item for item in mapped if item is not _MISSING])
    return value


def _action(found: re.Match[str]) -> Callable[[Any], Any]:
    if found[0] == "@this":
        return lambda value: value
    if found[0] == "[@this]":
        return lambda value: [value]
    if not found["test"]:
        return lambda value: _child(value, found[0])
    keys, given = re.findall(_KEY, (found["path"] or "").strip()), found["value"]
    wanted = json.loads(given) if given.startswith('"') else given

    def passes(item: Any) -> bool:
        for key in keys:
            item = _child(item, key)
        return _compares(item, found["test"], wanted)

    def query(value: Any) -> Any:
        if not isinstance(value, list):
            return _MISSING
        matches = filter(passes, value)
        return list(matches) if found["all"] else next(matches, _MISSING)

    return query


def _child(value: Any, key: str) -> Any:
    key = re.sub(r"\\(.)", r"\1", key)
    if isinstance(value, list) and key.isascii() and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return value.get(key, _MISSING) if isinstance(value, dict) else _MISSING


def _compares(own: Any, test: str, wanted: str) -> bool:
    """The document's value decides whether texts or numbers are compared."""
    if test in ("%", "!%"):
        pattern = wanted.replace("[", "[[]")
        return isinstance(own, str) and fnmatch.fnmatchcase(own, pattern) == (test == "%")
    if isinstance(own, bool):
        return _ORDERS[test](str(own).lower(), wanted)
    if isinstance(own, int | float):
        try:
            return _ORDERS[test](own, float(wanted))
        except ValueError:
            return False
    return isinstance(own, str) and _ORDERS[test](own, wanted)
