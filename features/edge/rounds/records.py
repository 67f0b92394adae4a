"""What is kept of a job's rounds, after their conditions have left the status."""

from contextlib import suppress

from trimtab.apis.edge.v1alpha1 import RoundRecord
from trimtab.apis.history.v1 import History
from trimtab.features.edge.history import MOST_ENTRIES, scores
from trimtab.features.edge.rounds.plan import Status
from trimtab.plugins.history import MOST_CURVES, Points, extended

_MOST_COLUMNS, _LONGEST_MESSAGE = 8, 300


def keep(status: Status) -> None:
    status.history, status.rounds = history_of(status), rounds_of(status)


def history_of(status: Status) -> History | None:
    """The stored history with what the conditions tell, which is all that an older job has."""
    curves: dict[str, Points] = {}
    for round, metrics in _evaluations(status).items():
        for name, value in metrics.items():
            curves.setdefault(name, []).append((round, value))
    return extended(status.history, curves)


def rounds_of(status: Status) -> list[RoundRecord]:
    """The latest rounds that have ended, oldest first, from the same two sources."""
    records, evaluations = {each.round: each for each in status.rounds}, _evaluations(status)
    for each in status.conditions:
        is_end = each.type == "Failed" or (each.stage, each.type) == ("Deploy", "Completed")
        if is_end and each.round and each.round not in records:
            records[each.round] = RoundRecord(
                round=each.round,
                reason=each.reason or each.type,
                message=(each.message or "")[:_LONGEST_MESSAGE],
                metrics=dict([*evaluations.get(each.round, {}).items()][:_MOST_COLUMNS]),
            )
    return [records[round] for round in sorted(records)[-MOST_ENTRIES:]]


def _evaluations(status: Status) -> dict[int, dict[str, float]]:
    """By round, the metrics that its new model has reached."""
    found = {}
    for each in status.conditions:
        if each.round and (each.stage, each.type) == ("Eval", "Completed"):
            with suppress(ValueError):
                output = each.stage_data.output
                for model in output.all_models[:1] if output else ():
                    found[each.round] = scores(model.metrics, MOST_CURVES)
    return found
