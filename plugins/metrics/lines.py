"""Finds reports of metrics in lines of text or JSON."""

import json
import math
import re
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

# Katib's default filter, except that a name may also have a dot or a slash.
_DEFAULT_FILTER = r"([\w|./-]+)\s*=\s*([+-]?\d*(?:\.\d+)?(?:[Ee][+-]?\d+)?)"
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([Ee][+-]?[0-9]+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_LONGEST_VALUE, _LONGEST_FILTER = 64, 1024
# The key under which the sidecar logs a report's prefix.
PREFIX_KEY = "trimtab.dev/prefix"
_MOST_FILTERS, _LARGEST_PROGRAM, _SECONDS_FOR_A_LINE = 16, 2000, 5


class Report(NamedTuple):
    name: str
    value: str
    time: float | None = None
    """In seconds since 1970, if the line has a timestamp."""
    prefix: str = ""
    """What stood before the name, such as `train/`: a part of a longer name, or a folder."""


class TooSlow(Exception):
    """A line took too long. RE2 takes linear time for one match, but a line can hold very many."""


def is_number(text: str) -> bool:
    """Whether `text` is a finite number. A `nan` or an empty text must never become the optimum."""
    fits = len(text) <= _LONGEST_VALUE and _NUMBER.fullmatch(text)
    return bool(fits) and math.isfinite(float(text))


def seconds(text: str) -> float | None:
    """The RFC 3339 time with which `text` starts, in seconds since 1970."""
    found = _TIME.match(text)
    try:
        return datetime.fromisoformat(found[0]).timestamp() if found else None
    except (ValueError, OverflowError):
        return None


class TextLines:
    """Finds reports by regular expressions. Raises `ValueError` for filters that cannot be used."""

    def __init__(self, names: Collection[str], filters: Sequence[str] = ()) -> None:
        if len(filters) > _MOST_FILTERS:
            raise ValueError(f"must have at most {_MOST_FILTERS} expressions")
        if any(len(each) > _LONGEST_FILTER for each in filters):
            raise ValueError(f"an expression has at most {_LONGEST_FILTER} characters")
        self._names, self._is_default = names, not filters
        self._filters = [_compiled(each) for each in filters or [_DEFAULT_FILTER]]

    def read(self, line: str) -> Iterator[Report]:
        if not any(name in line for name in self._names):
            return
        at, deadline = seconds(line), time.thread_time() + _SECONDS_FOR_A_LINE
        for each in self._filters:
            for found in each.finditer(line):
                whole, value = (found[1] or "").strip(), (found[2] or "").strip()
                if (name := self._declared(whole)) and is_number(value):
                    yield Report(name, value, at, whole.removesuffix(name))
                if time.thread_time() > deadline:
                    why = f"{each.pattern!r} took over {_SECONDS_FOR_A_LINE} s for one line"
                    raise TooSlow(why)

    def _declared(self, name: str) -> str | None:
        if name not in self._names and self._is_default:
            # Katib's default filter sees only what follows the last dot or slash.
            name = re.split("[./]", name)[-1]
        return name if name in self._names else None


class JsonLines:
    """Reads one JSON object from each line, and skips any line that holds something else."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def read(self, line: str) -> Iterator[Report]:
        try:
            fields = json.loads(line, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            return
        if not isinstance(fields, dict):
            return
        stamp = str(fields.get("timestamp"))
        at = float(stamp) if is_number(stamp) else seconds(stamp)
        prefix = str(fields.get(PREFIX_KEY, ""))
        for name in self._names:
            if isinstance(value := fields.get(name), str) and is_number(value.strip()):
                yield Report(name, value.strip(), at, prefix)


def _compiled(pattern: str) -> Any:
    """Compile with RE2, which has Go's syntax, does not backtrack, and lets other threads run."""
    try:
        import re2
    except ImportError:
        raise ValueError("reading metrics needs google-re2: install trimtab[tuning]") from None
    options = re2.Options()
    options.log_errors, options.max_mem = False, 2**20
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"{pattern!r} is no RE2 expression: {why}") from None
    if compiled.groups < 2:
        raise ValueError(f"{pattern!r} needs two groups: the name, then the value")
    if compiled.programsize > _LARGEST_PROGRAM:
        raise ValueError(f"{pattern!r} is too large")
    return compiled
