"""The conditions of Trials and Experiments. Katib's clients take the last one for the state."""

from datetime import datetime

from trimtab.apis.katib.v1beta1 import Status
from trimtab.apis.kubeflow.v1 import JobCondition
from trimtab.features.causes.refused_children import BLOCKED

_LONGEST_MESSAGE = 2048


def mark(
    status: Status, type: str, reason: str, message: str, now: datetime, *, true: bool = True
) -> None:
    old = next((each for each in status.conditions if each.type == type), None)
    holds, message = str(true), message[:_LONGEST_MESSAGE]
    if old is None and not true:
        return
    if old and old.status == holds:
        if (old.reason, old.message) != (reason, message):
            old.reason, old.message, old.last_update_time = reason, message, now
        return
    new = JobCondition(type=type, status=holds, last_transition_time=now, last_update_time=now)
    new.reason, new.message = reason, message
    status.conditions = [*(each for each in status.conditions if each is not old), new]


def begin(status: Status, kind: str, now: datetime) -> None:
    status.start_time = status.start_time or now
    mark(status, "Created", f"{kind}Created", f"the {kind} is created", now)


def finish(status: Status, kind: str, type: str, reason: str, message: str, now: datetime) -> None:
    status.conditions = [each for each in status.conditions if each.type != BLOCKED]
    mark(status, "Running", f"{kind}Running", f"the {kind} has ended", now, true=False)
    mark(status, type, reason, message, now)
    status.completion_time = now
