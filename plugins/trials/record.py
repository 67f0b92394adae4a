"""What an Experiment needs to know of one Trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from trimtab.apis.katib.v1beta1 import Trial
from trimtab.plugins.trials.observation import early_mean_of, result_of, rungs_of, state_of
from trimtab.runtimes.annotations import number

# An annotation of a Trial: its place in the order in which its Experiment made the Trials.
NUMBER = "trimtab.dev/trial-number"


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    index: int
    state: str
    is_active: bool
    why_it_ended: str
    point: Mapping[str, str]
    result: str | None
    rungs: Sequence[float]
    early_mean: float | None

    @classmethod
    def of(cls, trial: Trial) -> Self:
        end = trial.end
        return cls(
            name=trial.name,
            index=index_of(trial),
            state=state_of(trial),
            is_active=end is None,
            why_it_ended=end.message if end else "",
            point={each.name: each.value for each in trial.spec.parameter_assignments},
            result=result_of(trial),
            rungs=rungs_of(trial),
            early_mean=early_mean_of(trial),
        )


def index_of(trial: Trial) -> int:
    return number(trial.metadata.annotations.get(NUMBER)) or 0
