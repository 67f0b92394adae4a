"""Writes objects as Go templates of YAML, in which their own text stays text."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from trimtab.apis import yaml_text


@dataclass(frozen=True)
class Value:
    """Stands for the result of a pipeline. It is written as JSON, which is YAML at any depth."""

    pipeline: str


@dataclass(frozen=True)
class Action:
    """An item of a list that is a line of its own, such as `if .Values.x` or `end`."""

    text: str


@dataclass(frozen=True)
class Compact:
    """Plain data that is written as one line of JSON."""

    data: Any


def when(condition: str, items: Iterable[Any]) -> list[Any]:
    """Items for a list that are there only if `condition` holds. An empty one always does."""
    return [Action(f"if {condition}"), *items, Action("end")] if condition else list(items)


def each_of(pipeline: str) -> list[Any]:
    return [Action(f"range {pipeline}"), Value("."), Action("end")]


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def template(document: Any, placeholders: Mapping[str, str]) -> str:
    """`placeholders` maps words that may occur in any text to the expressions that replace them."""
    special = re.compile(f"({'|'.join(map(re.escape, placeholders))})")
    pieces: list[str] = []

    def token(piece: str) -> str:
        pieces.append(piece)
        return f"GO-TEMPLATE-{len(pieces) - 1}-"

    def plain(value: Any) -> Any:
        match value:
            case dict():
                return {plain(key): plain(item) for key, item in value.items()}
            case list():
                return list(map(plain, value))
            case Action(text):
                return token(f"{{{{- {text} }}}}")
            case Value(pipeline):
                return token(f"{{{{ {pipeline} | toJson }}}}")
            case Compact(data):
                # In JSON, two opening braces can meet only inside a string.
                text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
                return token(re.sub(r"(?<={){", r"\\u007b", text))
            case str() if special.search(value) or "{{" in value or "GO-TEMPLATE-" in value:
                parts = [placeholders.get(e) or quoted(e) for e in special.split(value) if e]
                return plain(Value(f"print {' '.join(parts)}"))
        return value

    def restored(found: re.Match[str]) -> str:
        piece = pieces[int(found[2])]
        return piece if piece.startswith("{{-") else (found[1] or "") + piece

    return re.sub(r"(- )?GO-TEMPLATE-(\d+)-", restored, yaml_text.dump([plain(document)]))
