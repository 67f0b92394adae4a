"""Label selectors, from any of their three spellings."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from trimtab.apis.meta.v1 import LabelSelector, LabelSelectorRequirement

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}", re.ASCII)
_VALUE = re.compile(rf"(?:{_NAME})?", re.ASCII)
_TERM = re.compile(
    r"""\s*(?:
        !\s*(?P<absent>[^\s,]+)
      | (?P<key>[^\s,=!<>()]+)
        (?: \s*(?P<sign>==|=|!=|<|>)\s*(?P<value>[^\s,]*)
          | \s+(?P<word>in|notin)\s*\((?P<values>[^)]*)\)
        )?
    )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE,
)
_OPERATORS = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}


class _Term(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def check(self) -> None:
        if not _KEY.fullmatch(self.key):
            raise ValueError(f"{self.key!r} is not a label key")
        for value in self.values:
            if not isinstance(value, str) or not _VALUE.fullmatch(value):
                raise ValueError(f"{value!r} is not a label value")
        takes_values = self.operator in _OPERATORS.values()
        if not takes_values and self.operator not in ("Exists", "DoesNotExist"):
            raise ValueError(f"{self.operator!r} is not a selector's operator")
        if takes_values != bool(self.values):
            raise ValueError(f"{self.operator} takes {'some' if takes_values else 'no'} values")
        if self.operator in ("Gt", "Lt") and not all(value.isdigit() for value in self.values):
            raise ValueError(f"label {self.key} can be compared only with a whole number")

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
        if value is None or not value.isdigit():
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def __str__(self) -> str:
        match self.operator, self.values:
            case "Exists" | "DoesNotExist", _:
                return self.key if self.operator == "Exists" else f"!{self.key}"
            case _, (value,):
                sign = next(sign for sign, name in _OPERATORS.items() if name == self.operator)
                return f"{self.key}{sign}{value}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector:
    """Selects by labels. It is made from kubectl's text (`"app=web,tier in (a,b),!canary"`), a
    mapping of required labels, or a `LabelSelector`. With no terms it selects everything.
    """

    def __init__(self, source: "Labels" = None) -> None:
        terms = list(_terms(source))
        for term in terms:
            term.check()
        self._terms = tuple(sorted(set(terms)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.matches(labels) for term in self._terms)

    def equalities(self) -> dict[str, str]:
        """The labels that must have one exact value."""
        return {t.key: t.values[0] for t in self._terms if t.operator == "In" and not t.values[1:]}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selector) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(self._terms)

    def __str__(self) -> str:
        return ",".join(map(str, self._terms))

    def __repr__(self) -> str:
        return f"Selector({str(self)!r})"


Labels: TypeAlias = str | Mapping[str, str] | LabelSelector | Selector | None


def as_label_selector(selector: Selector) -> LabelSelector:
    model = LabelSelector()
    for key, operator, values in _terms(selector):
        if operator in ("Gt", "Lt"):
            raise ValueError(f"{selector} compares numbers, which only a list or a watch can do")
        term = LabelSelectorRequirement(key=key, operator=operator)
        term.values.extend(values)
        model.match_expressions.append(term)
    return model


def _terms(source: Labels) -> Iterator[_Term]:
    if isinstance(source, Selector):
        yield from source._terms  # noqa: SLF001 (in the module of its class)
    elif isinstance(source, str):
        yield from _parse(source.strip())
    elif isinstance(source, LabelSelector):
        yield from _terms(source.match_labels)
        for each in source.match_expressions:
            yield _Term(each.key, each.operator, tuple(sorted(set(each.values))))
    elif source is not None:
        yield from (_Term(key, "In", (value,)) for key, value in source.items())


def _parse(text: str) -> Iterator[_Term]:
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise ValueError(f"cannot read the label selector {text!r} from {text[position:]!r} on")
        position = term.end()
        if term["absent"]:
            yield _Term(term["absent"], "DoesNotExist")
        elif term["sign"]:
            yield _Term(term["key"], _OPERATORS[term["sign"]], (term["value"],))
        elif term["word"]:
            values = {value.strip() for value in term["values"].split(",")}
            yield _Term(term["key"], _OPERATORS[term["word"]], tuple(sorted(values)))
        else:
            yield _Term(term["key"], "Exists")
