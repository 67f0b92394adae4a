"""Prunes running Trials by asynchronous successive halving, with the rule of Optuna's pruner.

A Trial keeps the objective's value at each rung in its status, and its Experiment compares them.
"""

from collections.abc import Iterator, Sequence

from trimtab.apis.katib.v1beta1 import ExperimentSpec
from trimtab.plugins.trials.observation import FACTOR, FIRST_RUNG, badness
from trimtab.plugins.trials.record import Record
from trimtab.runtimes.annotations import number

# This annotation asks that a Trial be stopped early. Its value says why.
PRUNE = "trimtab.dev/prune"


def annotations(spec: ExperimentSpec) -> dict[str, str]:
    """What tells a new Trial where its rungs are."""
    if not spec.early_stopping or spec.early_stopping.algorithm_name != "successivehalving":
        return {}
    given = spec.early_stopping.settings
    return {FIRST_RUNG: given.get("min_resource", "1"), FACTOR: given.get("reduction_factor", "4")}


def laggards(spec: ExperimentSpec, trials: Sequence[Record]) -> Iterator[tuple[Record, str]]:
    """The active Trials that are not among the best at their latest rung, each with the reason."""
    if not (factor := number(annotations(spec).get(FACTOR))):
        return
    curves = [[badness(spec.objective, value) for value in each.rungs] for each in trials]
    for trial, curve in zip(trials, curves, strict=True):
        if curve and trial.is_active:
            rivals = [each[len(curve) - 1] for each in curves if len(each) >= len(curve)]
            place, kept = 1 + sum(e < curve[-1] for e in rivals), max(len(rivals) // factor, 1)
            if place > kept:
                yield trial, f"at rung {len(curve)} it has place {place} of {len(rivals)}"
