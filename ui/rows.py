"""Turns the nodes of `trimtab status` into the plain values that the page draws."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trimtab.features.summary import numbers
from trimtab.ops.status.tree import Node
from trimtab.ui.board import address_of

_SPARK_POINTS = 24
_BAD = ("Failed", "Blocked", "Degraded", "Unknown", "MetricsUnavailable")
_BUSY = ("Running", "Starting", "Ready", "Bound", "Admitted")


def row(node: Node) -> dict[str, Any]:
    obj, summary = node.obj, node.summary
    metric, values = next(((k, v) for k, v in summary.metrics.items() if v), ("", []))
    course = [value for _, value in summary.history.get(metric, ())] or values
    return {
        "address": address_of(obj),
        "uid": obj.metadata.uid,
        "namespace": obj.namespace,
        "kind": obj.kind,
        "name": obj.name,
        "created": obj.metadata.creation_timestamp,
        "state": "Terminating" if obj.metadata.deletion_timestamp else summary.state,
        "tone": _tone(node),
        "progress": summary.progress,
        "done": summary.done,
        "why": node.cause,
        "metric": metric,
        # The steps are counted from the end, so that the latest value is among them.
        "spark": course[:: -(len(course) // _SPARK_POINTS + 1)][::-1],
        "value": values[-1] if values else None,
    }


def _tone(node: Node) -> str:
    """A job with stages has states such as TrainRunning, so only a state's end is compared."""
    state = node.summary.state
    if node.has_succeeded:
        return "good"
    if state.endswith(_BAD):
        return "bad"
    if node.has_ended or state == "Suspended":
        return "idle"
    return "busy" if state.endswith(_BUSY) and state != "PartlyRunning" else "waiting"


def curves(node: Node) -> Mapping[str, Sequence[tuple[float, float]]]:
    """A feature that keeps no history still gets curves, from the series in its metrics."""
    series = node.summary.metrics.items()
    return node.summary.history or {k: list(enumerate(v, 1)) for k, v in series if len(v) > 1}


def latest(node: Node) -> dict[str, float]:
    return {name: values[-1] for name, values in node.summary.metrics.items() if values}


def descendants(node: Node, depth: int = 0) -> Iterator[tuple[Node, int]]:
    """In the order of a drawn tree. Trials are left out, as they have a table of their own."""
    yield node, depth
    # Children in trouble come first, so that they are on a long tree's first page.
    for child in sorted(node.children, key=lambda each: not each.cause):
        if not child.summary.parameters:
            yield from descendants(child, depth + 1)


def trials(node: Node) -> list[Node]:
    """The children that differ in their parameters, with the best first."""
    return [each for each in node.children if each.summary.parameters]


def trials_as_csv(node: Node) -> str:
    found = trials(node)
    parameters = list(dict.fromkeys(name for each in found for name in each.summary.parameters))
    metrics = list(dict.fromkeys(name for each in found for name in latest(each)))
    table: list[list[Any]] = [["name", "state", *parameters, *metrics]]
    for each in found:
        values = [*map(each.summary.parameters.get, parameters), *map(latest(each).get, metrics)]
        table.append([each.obj.name, each.summary.state, *values])
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, cells) for cells in table)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet runs text that begins with one of these signs as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not numbers([("", cell)]) else cell
