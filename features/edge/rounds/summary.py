"""How a job with rounds shows in `trimtab status`."""

import re
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.edge.v1alpha1 import StageCondition
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.edge.rounds.plan import Status
from trimtab.features.summary import Summary, from_conditions, numbers, trouble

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
    return Summary(
        state=state,
        progress=progress,
        why=why,
        metrics=_scores(status.conditions),
        is_ready=status.deployed_round > 0,
    )


def _scores(conditions: list[StageCondition]) -> dict[str, list[float]]:
    """For each metric, the values that the rounds' new models have reached."""
    series: dict[str, list[float]] = {}
    for each in conditions:
        if (each.stage, each.type) == ("Eval", "Completed"):
            with suppress(ValueError):
                output = each.stage_data.output
                for model in output.all_models[:1] if output else ():
                    for name, value in numbers((model.metrics or {}).items()).items():
                        series.setdefault(name, []).append(value)
    return series
