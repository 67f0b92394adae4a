"""Works out an Experiment's progress from its Trials alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from trimtab.apis.conditions import first_true
from trimtab.apis.katib.v1beta1 import ExperimentSpec, ExperimentStatus, OptimalTrial, Trial
from trimtab.plugins.history import extended, thinned
from trimtab.plugins.trials.experiment import grid_size
from trimtab.plugins.trials.observation import badness, result_of

MAX_TRIALS_REACHED = "ExperimentMaxTrialsReached"
# The name of the curve in an Experiment's history.
BEST = "best"
# For each state of a Trial, the fields of its count and its list.
_FIELDS = {
    "Pending": ("trials_pending", "pending_trial_list"),
    "Running": ("trials_running", "running_trial_list"),
    "Succeeded": ("trials_succeeded", "succeeded_trial_list"),
    "Failed": ("trials_failed", "failed_trial_list"),
    "Killed": ("trials_killed", "killed_trial_list"),
    "EarlyStopped": ("trials_early_stopped", "early_stopped_trial_list"),
    "MetricsUnavailable": ("trial_metrics_unavailable", "metrics_unavailable_trial_list"),
}
_POINTS_OF_THE_CURVE = 30


@dataclass(frozen=True)
class Verdict:
    type: str
    reason: str
    message: str


def state_of(trial: Trial) -> str:
    condition = trial.end or first_true(trial, "Running")
    return condition.type if condition else "Pending"


class Progress:
    """`trials` are in the order in which they were made."""

    def __init__(self, spec: ExperimentSpec, trials: Sequence[Trial]) -> None:
        self._spec, self.trials = spec, list(trials)
        self._by_state: dict[str, list[Trial]] = defaultdict(list)
        self.active: list[Trial] = []
        for trial in trials:
            self._by_state[state := state_of(trial)].append(trial)
            if state in ("Pending", "Running"):
                self.active.append(trial)
        self._results = [(value, trial) for trial in trials if (value := result_of(trial))]
        self._best = min(self._results, key=lambda each: self._badness(each[0]), default=None)

    @property
    def wanted(self) -> int:
        """How many Trials should be active."""
        limits = [each for each in (self._spec.max_trial_count, grid_size(self._spec)) if each]
        left = [max(each - self._finished, 0) for each in limits]
        return min([self._spec.parallel_trial_count, *left])

    @property
    def verdict(self) -> Verdict | None:
        spec, goal = self._spec, self._spec.objective.goal
        failed = [*self._by_state["Failed"], *self._by_state["MetricsUnavailable"]]
        if self._best and goal is not None and self._badness(self._best[0]) <= self._badness(goal):
            why = f"{self._best[0]} reaches the goal"
            return Verdict("Succeeded", "ExperimentGoalReached", why)
        allowed = spec.max_failed_trial_count
        if failed and allowed is not None and len(failed) >= allowed and (end := failed[0].end):
            why = f"{len(failed)} Trials gave no result, such as {failed[0].name}: {end.message}"
            return Verdict("Failed", "ExperimentFailed", why)
        if spec.max_trial_count and self._finished >= spec.max_trial_count:
            return Verdict("Succeeded", MAX_TRIALS_REACHED, f"{self._finished} Trials have ended")
        if not self.wanted:
            return Verdict("Succeeded", "ExperimentSuggestionEndReached", "the grid has run out")
        return None

    def write_to(self, status: ExperimentStatus) -> None:
        status.trials = len(self.trials) or None
        for state, (count, names) in _FIELDS.items():
            setattr(status, count, len(self._by_state[state]) or None)
            setattr(status, names, [each.name for each in self._by_state[state]])
        if self._best and (best := self._best[1]).status:
            status.current_optimal_trial = OptimalTrial(
                best_trial_name=best.name,
                parameter_assignments=best.spec.parameter_assignments,
                observation=best.status.observation,
            )
        values = (value for value, _ in self._results)
        curve = list(accumulate(values, lambda *both: min(both, key=self._badness)))
        floats = [*map(float, curve)]
        kept = thinned([*enumerate(floats)], _POINTS_OF_THE_CURVE)
        status.best_so_far = [curve[index] for index, _ in kept]
        places = (place for place, trial in enumerate(self.trials, 1) if result_of(trial))
        points = zip(places, floats, strict=True)
        # Trials end in any order and may be deleted, so the curve is made anew each time.
        status.history = extended(None, {BEST: points})

    @property
    def _finished(self) -> int:
        return len(self.trials) - len(self.active)

    def _badness(self, value: str | float) -> float:
        return badness(self._spec.objective, value)
