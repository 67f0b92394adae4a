"""Sums up a Trial's reports in constant space, and judges the Trial by that summary."""

import operator
import re
import statistics
from collections.abc import Sequence

from trimtab.apis.conditions import first_true
from trimtab.apis.katib.v1beta1 import (
    UNAVAILABLE,
    Collection,
    EarlyStoppingRule,
    ExperimentSpec,
    Metric,
    Objective,
    Observation,
    Tally,
    Trial,
    TrialStatus,
)
from trimtab.plugins import history
from trimtab.plugins.metrics.lines import is_number
from trimtab.runtimes.annotations import number

# An annotation of a Trial: how many of its first reports go into the average for early stopping.
START_STEP = "trimtab.dev/start-step"
# Annotations of a Trial: the report that is its first rung, and how far apart its rungs are.
FIRST_RUNG, FACTOR = "trimtab.dev/min-resource", "trimtab.dev/reduction-factor"
MEDIAN_STOP = {"min_trials_required": 3, "start_step": 4}
_COMPARISONS = {"equal": operator.eq, "less": operator.lt, "greater": operator.gt}
_LONGEST_PREFIX = 128
# These parts of a prefix only count ranks or runs: PyTorch's default folder, a word such as `rank`
# with its number, a date or time, and a number that stands alone.
_COUNTER = re.compile(
    r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^/]*"
    r"|(?:rank|worker|node|run|version|attempt)[-_]?\d[\d_-]*"
    r"|\d{4}-?\d\d[\dT_.:-]*"
    r"|\b\d+\b"
)


class Observer:
    """Adds reports to the Trial's status. They reach its history with the next `keep_history`."""

    def __init__(self, trial: Trial) -> None:
        status = self._status = trial.status = trial.status or TrialStatus()
        status.observation = status.observation or Observation()
        self.collection = status.collection = status.collection or Collection()
        self._early = number(trial.metadata.annotations.get(START_STEP)) or 0
        self._first_rung = number(trial.metadata.annotations.get(FIRST_RUNG)) or 0
        self._factor = number(trial.metadata.annotations.get(FACTOR)) or 0
        self._objective = trial.spec.objective.objective_metric_name
        names = dict.fromkeys(trial.spec.objective.metric_names)
        metrics = {each.name: each for each in status.observation.metrics}
        tallies = {each.name: each for each in self.collection.tallies}
        status.observation.metrics = [metrics.get(name) or _unreported(name) for name in names]
        self.collection.tallies = [tallies.get(name) or Tally(name=name) for name in names]
        pairs = zip(status.observation.metrics, self.collection.tallies, strict=True)
        self._by_name = dict(zip(names, pairs, strict=True))
        self._points: dict[str, history.Points] = {name: [] for name in names}

    def add(self, name: str, text: str, at: float, prefix: str = "") -> None:
        (metric, tally), value = self._by_name[name], float(text)
        is_admitted = _admit(metric, tally, prefix[-_LONGEST_PREFIX:])
        if not tally.reports:
            self._drop_curve(name)
        if not is_admitted:
            return
        if not is_number(metric.min) or value < float(metric.min):
            metric.min = text
        if not is_number(metric.max) or value > float(metric.max):
            metric.max = text
        if at >= tally.latest_at or not tally.reports:
            metric.latest, tally.latest_at = text, at
        if tally.reports < self._early:
            tally.early_mean += value / (tally.reports + 1) - tally.early_mean / (tally.reports + 1)
        tally.reports += 1
        self._points[name].append((tally.reports, value))
        next_rung = self._first_rung * self._factor ** len(tally.rungs)
        if name == self._objective and tally.reports == next_rung:
            tally.rungs = [*tally.rungs, value]

    def keep_history(self) -> None:
        self._status.history = history.extended(self._status.history, self._points)
        self._points = {name: [] for name in self._points}

    def _drop_curve(self, name: str) -> None:
        """A metric that counts its reports anew is another series."""
        self._points[name] = []
        if kept := self._status.history:
            kept.curves = [each for each in kept.curves if each.name != name]


def _admit(metric: Metric, tally: Tally, prefix: str) -> bool:
    """Whether a report counts. A metric holds one series, so this may drop what it has so far.

    The bare name wins over any prefix. Between two prefixes, only the user can choose.
    """
    if tally.prefix is None:
        tally.prefix = prefix
    if prefix == tally.prefix or _series(prefix) == _series(tally.prefix):
        return tally.rival_prefix is None
    if not _series(tally.prefix):
        return False
    metric.min = metric.max = metric.latest = UNAVAILABLE
    tally.reports, tally.early_mean, tally.rungs = 0, 0, []
    if _series(prefix):
        tally.rival_prefix = prefix
        return False
    tally.prefix, tally.rival_prefix = prefix, None
    return True


def _series(prefix: str) -> list[str]:
    return re.findall(r"[^\W_]+", _COUNTER.sub("", prefix))


def ambiguities(trial: Trial) -> list[str]:
    """Why metrics that were reported have no value."""
    return [
        f"{each.name} is ambiguous: name {each.prefix}{each.name} or {rival}{each.name}"
        for each in _tallies(trial)
        if (rival := each.rival_prefix)
    ]


def _unreported(name: str) -> Metric:
    return Metric(name=name, min=UNAVAILABLE, max=UNAVAILABLE, latest=UNAVAILABLE)


def value_of(trial: Trial, name: str | None = None) -> str | None:
    """The value of the metric `name`, or else of the objective, by that metric's strategy."""
    objective, observation = (
        trial.spec.objective,
        trial.status.observation if trial.status else None,
    )
    return value_in(observation, objective, name or objective.objective_metric_name)


def value_in(observation: Observation | None, objective: Objective, name: str) -> str | None:
    chosen = {each.name: each.value for each in objective.metric_strategies}
    strategy = chosen.get(name, "min" if objective.type == "minimize" else "max")
    metrics = observation.metrics if observation else []
    texts = [text for e in metrics if e.name == name for text in (getattr(e, strategy), e.latest)]
    return next(filter(is_number, texts), None)


def state_of(trial: Trial) -> str:
    condition = trial.end or first_true(trial, "Running")
    return condition.type if condition else "Pending"


def result_of(trial: Trial) -> str | None:
    """The objective's value, once it is final."""
    return value_of(trial) if state_of(trial) in ("Succeeded", "EarlyStopped") else None


def badness(objective: Objective, value: str | float) -> float:
    """The value with its sign chosen so that lower is better."""
    return float(value) if objective.type == "minimize" else -float(value)


def should_stop(trial: Trial) -> bool:
    """Whether all stopping rules hold. The objective's best value counts, and others' latest."""

    def is_met(rule: EarlyStoppingRule) -> bool:
        assert trial.status and trial.status.observation
        objective, tally = trial.spec.objective, _tally(trial, rule.name)
        if not tally or tally.reports < max(rule.start_step or 0, 1):
            return False
        [metric] = [each for each in trial.status.observation.metrics if each.name == rule.name]
        best = metric.min if objective.type == "minimize" else metric.max
        own = best if rule.name == objective.objective_metric_name else metric.latest
        return bool(_COMPARISONS[rule.comparison](float(own), float(rule.value)))

    return bool(rules := trial.spec.early_stopping_rules) and all(map(is_met, rules))


def rungs_of(trial: Trial) -> list[float]:
    """The objective's value at each rung that the Trial has reached."""
    tally = _tally(trial, trial.spec.objective.objective_metric_name)
    return tally.rungs if tally else []


def median_stop(spec: ExperimentSpec) -> dict[str, int]:
    """The settings of `medianstop`, or none if the Experiment does not use it."""
    if not spec.early_stopping or spec.early_stopping.algorithm_name != "medianstop":
        return {}
    given = spec.early_stopping.settings
    return {name: number(given.get(name)) or default for name, default in MEDIAN_STOP.items()}


def early_mean_of(trial: Trial) -> float | None:
    """The average of the objective's first reports, if the Trial has succeeded."""
    tally = _tally(trial, trial.spec.objective.objective_metric_name)
    return tally.early_mean if tally and state_of(trial) == "Succeeded" else None


def stopping_rules(spec: ExperimentSpec, means: Sequence[float]) -> list[EarlyStoppingRule]:
    """The rules for a new Trial: it must beat the median of successful Trials' early averages."""
    name, settings = spec.objective.objective_metric_name, median_stop(spec)
    if not settings or len(means) < settings["min_trials_required"]:
        return []
    rule = EarlyStoppingRule(
        name=name,
        value=repr(statistics.median(means)),
        comparison="greater" if spec.objective.type == "minimize" else "less",
        start_step=settings["start_step"],
    )
    return [rule]


def _tally(trial: Trial, name: str) -> Tally | None:
    return next((each for each in _tallies(trial) if each.name == name and each.reports), None)


def _tallies(trial: Trial) -> list[Tally]:
    return trial.status.collection.tallies if trial.status and trial.status.collection else []
