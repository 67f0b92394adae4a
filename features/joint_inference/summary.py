"""A JointInferenceService for `trimtab status` and `trimtab ui`."""

from collections.abc import Mapping
from itertools import pairwise

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.edge.v1alpha1 import JointInferenceService
from trimtab.apis.history.v1 import History
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.joint_inference.messages import ANSWERS, HARD
from trimtab.features.summary import Cell, Summary, Table, from_conditions, numbers, trouble
from trimtab.plugins.history import Points, curves_of

_SHARE = "uploadCloudRatio"


def summarize(service: Resource) -> Summary | None:
    if not (isinstance(service, JointInferenceService) and service.status):
        return from_conditions(service)
    status = service.status
    values = numbers((each.key, each.value) for each in status.metrics)
    parts = [f"{values[ANSWERS]:.0f} answers"] if ANSWERS in values else []
    parts += [f"{values[_SHARE]:.0%} to the cloud"] if _SHARE in values else []
    return Summary(
        state=BLOCKED if first_true(service, BLOCKED) else status.phase,
        progress=", ".join(parts),
        why=trouble(service, (BLOCKED, "Failed", "Pending", DEGRADED)),
        metrics={name: [value] for name, value in values.items() if name == _SHARE},
        history=_shares(status.history),
        axis="second",
        tables=[_totals(values)] if _SHARE in values else [],
        is_ready=status.phase == "Running" and not first_true(service, BLOCKED),
    )


def _shares(history: History | None) -> dict[str, Points]:
    """The share sent to the cloud since the start, and since the point before."""
    curves = curves_of(history)
    hard = dict(curves.get(HARD, ()))
    counts = [
        (at, every, hard[at]) for at, every in curves.get(ANSWERS, ()) if every and at in hard
    ]
    recent = [
        (at, min(max((sent - sent_before) / (every - before), 0), 1))
        for (_, before, sent_before), (at, every, sent) in pairwise([(0, 0.0, 0.0), *counts])
        if every > before
    ]
    whole = [(at, sent / every) for at, every, sent in counts]
    return {_SHARE: whole, "recentCloudRatio": recent} if counts else {}


def _totals(values: Mapping[str, float]) -> Table:
    row: dict[str, Cell] = {
        "Answers": int(values.get(ANSWERS, 0)),
        "Sent to the cloud": int(values.get(HARD, 0)),
        "Share": f"{values[_SHARE]:.1%}",
        "Failed in the cloud": int(values.get("cloudFailureNumber", 0)),
    }
    return Table(title="Share sent to the cloud", rows=[row])
