"""YAML as kubectl reads it, which is not as PyYAML does.

To kubectl `02:00` and `2026-01-02` are strings, `1e-3` is a number and `y` is true. So PyYAML only
parses here, and the values are made from its events.
"""

import base64
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

# libyaml accepts the tabs that kubectl accepts; PyYAML's own scanner does not.
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in [("y yes true on", True), ("n no false off", False), ("null ~", None)]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAG = "tag:yaml.org,2002:"
_HINTS = [
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*//", "comments start with #, and JSON has none"),
    ("\xa0", "replace the no-break space with a plain one"),
]
# Each value counts for this many bytes beside its text, so that many small values are limited too.
_VALUE_BYTES = 16
_MAX_DEPTH = 200


class YamlError(ValueError):
    """The text is no YAML that kubectl would take. The message starts with the line."""


def load(text: str, *, most_mib: int = 32) -> Iterator[tuple[int, Any]]:
    """Each document's first line and its value, which is `None` for an empty one.

    `most_mib` is for all documents together, with their aliases expanded.
    """
    try:
        events = yaml.parse(text, _Parser)
        reader = _Reader(events, most_mib)
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(events)
                yield _line(first), reader.document(first)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, [error.problem, error.context]))
        nearby = "\n".join(text.split("\n")[max(line - 3, 0) : line])
        problem += "".join(f"; {hint}" for sign, hint in _HINTS if re.search(sign, nearby, re.M))
        raise YamlError(f"line {line}: invalid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise YamlError(f"line {line}: invalid YAML: {error.reason}") from None


def dump(documents: Iterable[Any]) -> str:
    """YAML that means the same to kubectl and to PyYAML."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


class _Reader:
    def __init__(self, events: Iterator[yaml.Event], most_mib: int) -> None:
        self._events, self._most_mib = events, most_mib
        # Each anchor's value, size and depth, so that an alias is counted without a second read.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = self._deepest = 0

    def document(self, first: yaml.Event) -> Any:
        self._anchors.clear()
        return self.value(first, depth=0)

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error(event, f"*{event.anchor} names no anchor above it")
            aliased, size, levels = self._anchors[event.anchor]
            self._count(event, size, depth + levels)
            return aliased
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._count(event, _VALUE_BYTES + len(getattr(event, "value", "")), depth)
        value: Any
        if isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        else:
            value = _scalar(event)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _count(self, event: yaml.Event, size: int, depth: int) -> None:
        self._size, self._deepest = self._size + size, max(self._deepest, depth)
        if depth > _MAX_DEPTH:
            raise _error(event, f"it is nested too deeply: at most {_MAX_DEPTH} levels are read")
        if self._size > self._most_mib * 2**20:
            raise _error(event, f"it expands to too much: at most {self._most_mib} MiB are read")

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key, value = self.value(event, depth), self.value(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _error(event, "<< takes a mapping or a list of mappings")
                    mapping.update(merged)
            elif key is None or isinstance(key, list | dict):
                raise _error(event, "a key must be text; is this a template not yet filled in?")
            else:
                mapping[str(key).lower() if isinstance(key, bool) else str(key)] = value
        return mapping

    def _until(self, end: type[yaml.Event]) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), end):
            yield event


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise _error(event, "!!binary takes base64") from None
    is_plain = event.tag is None and not event.style
    if not is_plain and event.tag not in {_TAG + tag for tag in ("int", "float", "bool", "null")}:
        return event.value
    if _NOT_FINITE.fullmatch(event.value):
        raise _error(event, f"{event.value} is no finite number; quote it if it is text")
    return _plain(event.value)


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl goes through JSON, where 2.0 becomes 2 and so passes for an integer.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _error(event: yaml.Event, problem: str) -> YamlError:
    return YamlError(f"line {_line(event)}: invalid YAML: {problem}")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if isinstance(_plain(text), str) else "'"
        if re.search("[\x85\u2028\u2029]", text):  # line breaks to YAML, unless escaped
            style = '"'
        return self.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
