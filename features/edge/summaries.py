"""The edge kinds for `trimtab status`."""

import re
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.edge.v1alpha1 import (
    Dataset,
    FederatedLearningJob,
    IncrementalLearningJob,
    JointInferenceService,
    StageCondition,
)
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.summary import Summary, from_conditions, numbers, trouble

_SAMPLES = re.compile(r"num_of_samples is (\d+), and the trigger needs (?:>=?|g[te]) (\d+)")


def dataset(obj: Resource) -> Summary | None:
    if not isinstance(obj, Dataset):
        return None
    if obj.status is None or first_true(obj, BLOCKED) or not (ready := obj.condition("Ready")):
        return from_conditions(obj)
    if ready.status == "True":
        return Summary(state="Ready", progress=ready.message)
    return Summary(state="Pending", why=ready.message)


def incremental(job: Resource) -> Summary | None:
    if not (isinstance(job, IncrementalLearningJob) and job.status and job.status.conditions):
        return from_conditions(job)
    status, why = job.status, trouble(job, (BLOCKED, DEGRADED))
    if not why and status.state in ("Waiting", "Failed"):
        why = _SAMPLES.sub(
            r"the trigger is at \1 of \2 samples", status.conditions[-1].message or ""
        )
    progress = f"round {status.round}"
    if status.last_round:
        progress += f", the last was {status.last_round.reason}"
    state = BLOCKED if first_true(job, BLOCKED) else f"{status.stage}{status.state}"
    return Summary(state=state, progress=progress, why=why, metrics=_scores(status.conditions))


def _scores(conditions: list[StageCondition]) -> dict[str, list[float]]:
    """Of each round's new model."""
    series: dict[str, list[float]] = {}
    for each in conditions:
        if (each.stage, each.type) == ("Eval", "Completed"):
            with suppress(ValueError):
                for model in (
                    each.stage_data.output.all_models[:1] if each.stage_data.output else ()
                ):
                    for name, value in numbers((model.metrics or {}).items()).items():
                        series.setdefault(name, []).append(value)
    return series


def federated(job: Resource) -> Summary | None:
    if not (isinstance(job, FederatedLearningJob) and job.status):
        return from_conditions(job)
    status, why = job.status, trouble(job)
    last = status.conditions[-1] if status.conditions else None
    if not why and last and (status.phase == "Pending" or last.reason == "NoQuorum"):
        why = last.message or ""
    # The aggregator alone gets nowhere.
    state = BLOCKED if first_true(job, BLOCKED) and (status.active or 0) < 2 else status.phase
    progress = f"round {status.round}" if status.round else ""
    return Summary(state=state, progress=progress, why=why, metrics=status.metric_history)


def joint_inference(service: Resource) -> Summary | None:
    if not (isinstance(service, JointInferenceService) and service.status):
        return from_conditions(service)
    status = service.status
    values = numbers((each.key, each.value) for each in status.metrics)
    return Summary(
        state=BLOCKED if first_true(service, BLOCKED) else status.phase,
        progress=f"{values['inferenceNumber']:.0f} answers" if "inferenceNumber" in values else "",
        why=trouble(service, (BLOCKED, "Failed", "Pending")),
        metrics={name: [value] for name, value in values.items() if name == "uploadCloudRatio"},
    )
