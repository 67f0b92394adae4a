"""How a job with rounds shows in `trimtab status` and `trimtab ui`."""

import re

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.edge.v1alpha1 import RoundRecord
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.edge.rounds.plan import Status
from trimtab.features.edge.rounds.records import history_of, rounds_of
from trimtab.features.summary import Cell, Summary, Table, from_conditions, trouble, with_columns
from trimtab.plugins.history import curves_of

_SAMPLES = re.compile(r"num_of_samples is (\d+), and the trigger needs (?:>=?|g[te]) (\d+)")


def summarize(job: Resource) -> Summary | None:
    status = getattr(job, "status", None)
    if not (isinstance(status, Status) and status.conditions):
        return from_conditions(job)
    why = trouble(job, (BLOCKED, DEGRADED))
    if not why and status.state in ("Waiting", "Failed"):
        message = status.conditions[-1].message or ""
        why = _SAMPLES.sub(r"the trigger is at \1 of \2 samples", message)
    progress = f"round {status.round}"
    if status.last_round:
        progress += f", the last was {status.last_round.reason}"
    state = BLOCKED if first_true(job, BLOCKED) else f"{status.stage}{status.state}"
    curves, rows = curves_of(history_of(status)), [*map(_row, reversed(rounds_of(status)))]
    return Summary(
        state=state,
        progress=progress,
        why=why,
        metrics={name: [value for _, value in points] for name, points in curves.items()},
        history=curves,
        axis="round",
        tables=[Table(title="Rounds", rows=rows)] if rows else [],
        is_ready=status.deployed_round > 0,
    )


def _row(record: RoundRecord) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"Round": record.round, "Deployed": record.reason == "Deployed"}
    cells["Why"] = ": ".join(
        filter(None, [record.reason * (not cells["Deployed"]), record.message])
    )
    return with_columns(cells, record.metrics.items())
