"""How an object fares, as `trimtab status` and `trimtab ui` show it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true

_TROUBLES = ("Failed", "Blocked", "Degraded")
WELL_ENDED = ("Complete", "Completed", "Succeeded")
_STATES = ("Failed", *WELL_ENDED, "Blocked", "Suspended", "Restarting")


Cell: TypeAlias = str | float | bool | None


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, Cell]]
    """The keys are the columns' headings."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    state: str
    progress: str = ""
    why: str = ""
    """Why the object waits or has failed. If this is empty, its children are asked."""
    metrics: Mapping[str, list[float]] = field(default_factory=dict)
    """Each metric's values, oldest first."""
    rank: float | None = None
    """An owner's children that have a rank are numbered by it, lowest first."""
    done: float | None = None
    """The share of the work that is done, from 0 to 1, if that is known."""
    history: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    """Each metric's curve, as pairs of a place on `axis` and a value, oldest first."""
    axis: str = "step"
    """What the first number of each pair in `history` counts."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The values by which the object differs from its owner's other children."""
    tables: Sequence[Table] = ()
    """Further facts, for the object's page."""
    is_ready: bool = False
    """Whether an object that never ends does what it is for. `trimtab wait` returns then."""


def from_conditions(obj: Resource) -> Summary | None:
    """Summarize an object by the usual conditions. A kind that has no status is not a job."""
    if "status" not in type(obj).model_fields:
        return None
    state = first_true(obj, *_STATES, "Running", "Ready")
    word = state.type if state else "Pending"
    done = 1 if word in WELL_ENDED else None
    return Summary(state=word, why=trouble(obj), done=done, is_ready=word == "Ready")


def trouble(obj: Resource, types: Iterable[str] = _TROUBLES) -> str:
    if getattr(obj, "status", None) is None:
        return "no manager has looked at it yet; does one run, with this feature and namespace?"
    found = first_true(obj, *types)
    return found.message or found.reason if found else ""


def with_columns(row: Mapping[str, Cell], more: Iterable[tuple[str, Cell]]) -> dict[str, Cell]:
    """`row` and then `more`, whose headings are users' names and must not replace a column."""
    cells = dict(row)
    for heading, value in more:
        cells[f"{heading} (2)" if heading in cells else heading] = value
    return cells


def numbers(metrics: Iterable[tuple[str, object]]) -> dict[str, float]:
    """The metrics whose values are finite numbers, or text that spells a finite number."""
    found = {}
    for name, value in metrics:
        try:
            number = float(value) if isinstance(value, str | int | float) else math.nan
        except (ValueError, OverflowError):
            continue
        if math.isfinite(number):
            found[name] = number
    return found
