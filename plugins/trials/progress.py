"""Works out an Experiment's progress from its Trials alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.apis.katib.v1beta1 import ExperimentSpec, ExperimentStatus
from trimtab.plugins.history import extended, thinned
from trimtab.plugins.trials.experiment import grid_size
from trimtab.plugins.trials.observation import badness
from trimtab.plugins.trials.record import Record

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


class Progress:
    """`trials` are in the order in which they were made."""

    def __init__(self, spec: ExperimentSpec, trials: Sequence[Record]) -> None:
        self._spec, self.trials = spec, list(trials)
        self._by_state: dict[str, list[Record]] = defaultdict(list)
        self.active = [each for each in trials if each.is_active]
        self.best: Record | None = None
        # For each Trial with a result: its place, and the best result up to there.
        self._curve: list[tuple[int, str]] = []
        least, so_far = math.inf, ""
        for place, trial in enumerate(trials, 1):
            self._by_state[trial.state].append(trial)
            if trial.result:
                if (own := self._badness(trial.result)) < least:
                    self.best, least, so_far = trial, own, trial.result
                self._curve.append((place, so_far))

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
        best = self.best.result if self.best else None
        if best and goal is not None and self._badness(best) <= self._badness(goal):
            return Verdict("Succeeded", "ExperimentGoalReached", f"{best} reaches the goal")
        allowed = spec.max_failed_trial_count
        if failed and allowed is not None and len(failed) >= allowed:
            example = f"{failed[0].name}: {failed[0].why_it_ended}"
            why = f"{len(failed)} Trials gave no result, such as {example}"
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
        points = [(place, float(value)) for place, value in self._curve]
        kept = thinned([*enumerate(value for _, value in points)], _POINTS_OF_THE_CURVE)
        status.best_so_far = [self._curve[index][1] for index, _ in kept]
        # Trials end in any order and may be deleted, so the curve is made anew each time.
        status.history = extended(None, {BEST: points})

    @property
    def _finished(self) -> int:
        return len(self.trials) - len(self.active)

    def _badness(self, value: str | float) -> float:
        return badness(self._spec.objective, value)
