"""How large an Experiment may be."""

from collections.abc import Iterator
from typing import Any

from trimtab.apis.katib.v1beta1 import Experiment, ExperimentSpec
from trimtab.plugins.trials import template
from trimtab.runtimes.sizes import ONE_OBJECT, Room

MOST_METRICS = 100
_MOST_AT_ONCE, _MOST_PARAMETERS, _MOST_VALUES = 1000, 200, 20_000
# TPE weighs each candidate for each parameter. A hundred listed values cost as much as a parameter.
_MOST_CANDIDATES = 20_000
# The cache holds all Trials, and the first run of an Experiment decodes them all.
_ALL_TRIALS = Room(32, 500_000)
# A stand-in of about the size of a Trial's metadata and status.
_REST_OF_A_TRIAL = [{"text": "x" * 100}] * 10


def problems(spec: ExperimentSpec) -> Iterator[str]:
    values = sum(len(each.feasible_space.choices) for each in spec.parameters)
    objective = spec.objective
    for path, count, most in (
        ("parallelTrialCount", spec.parallel_trial_count, _MOST_AT_ONCE),
        ("parameters", len(spec.parameters), _MOST_PARAMETERS),
        ("parameters[*].feasibleSpace.list", values, _MOST_VALUES),
        ("objective.additionalMetricNames", len(objective.additional_metric_names), MOST_METRICS),
        ("objective.metricStrategies", len(objective.metric_strategies), MOST_METRICS + 1),
    ):
        if count > most:
            yield f"spec.{path}: {count:,} are more than {most:,}, which is the limit"
    most = _MOST_CANDIDATES // max(len(spec.parameters) + values // 100, 1)
    for name, value in spec.algorithm.settings.items():
        is_count = name.lower() == "n_ei_candidates" and value.isdecimal() and len(value) < 5
        if is_count and int(value) > most:
            yield f"spec.algorithm.algorithmSettings: for this space, {name} is at most {most}"


def trial_problems(experiment: Experiment, body: dict[str, Any], count: int) -> Iterator[str]:
    """Check the size of `count` Trials with the longest values. The rest must be valid already."""
    spec, given = experiment.spec, experiment.spec.trial_template
    point = {e.name: max(e.feasible_space.choices, key=len, default="") for e in spec.parameters}
    rules = given.model_dump(exclude={"trial_spec", "trial_parameters"}, exclude_unset=True)
    shared = [point, rules, spec.objective, spec.metrics_collector_spec, experiment.metadata.labels]
    values = template.values_of(body, given.trial_parameters, point, "", "")
    one = [*template.copies(body, values), *((each, 1) for each in (*shared, _REST_OF_A_TRIAL))]
    every = ((value, times * count) for value, times in one)
    alone = list(ONE_OBJECT.problems(f"{template.FIELD}: a Trial", one))
    yield from alone or _ALL_TRIALS.problems(f"{template.FIELD}: {count:,} Trials", every)
