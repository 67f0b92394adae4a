"""Checks an Experiment, and makes its Trials."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trimtab.apis import ObjectMeta
from trimtab.apis.jobset.validation import is_label
from trimtab.apis.katib.v1beta1 import (
    EXPERIMENT_LABEL,
    Experiment,
    ExperimentSpec,
    JobRules,
    MetricsCollector,
    NameValue,
    Trial,
    TrialSpec,
)
from trimtab.controller.errors import TerminalError
from trimtab.plugins.metrics import collectors
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials import algorithms, halving, hyperband, limits, space, template
from trimtab.plugins.trials.job import InvalidTrial, TrialJob
from trimtab.plugins.trials.observation import START_STEP, median_stop, stopping_rules
from trimtab.plugins.trials.record import NUMBER, Record
from trimtab.plugins.trials.template import FIELD
from trimtab.runtimes.errors import listed

_LONGEST_NAME, _LARGEST_GRID_AXIS = 40, 10_000


def check(experiment: Experiment, body: dict[str, Any] | None, registry: ProviderRegistry) -> None:
    """Raises `TerminalError`, naming each wrong field. `body` is the trial template, if known."""
    spec = experiment.spec
    if too_large := listed(limits.problems(spec)):
        raise TerminalError(too_large)
    found = [*_search_problems(spec), *_source_problems(experiment)]
    found += collectors.problems(spec.metrics_collector_spec, "spec.metricsCollectorSpec")
    if not is_label(experiment.name) or len(experiment.name) > _LONGEST_NAME:
        found.append(f"metadata.name: must be a DNS label of at most {_LONGEST_NAME} characters")
    if body is not None:
        names = [each.name for each in spec.parameters]
        found += template.problems(body, spec.trial_template.trial_parameters, names)
    if body is not None and not found:
        at_once = min(spec.parallel_trial_count, spec.max_trial_count or spec.parallel_trial_count)
        found += limits.trial_problems(experiment, body, at_once)
    if body is not None and not found:
        try:
            TrialJob.of(sample_trial(experiment, body), registry).build("")
        except InvalidTrial as error:
            own = "configMap" if spec.trial_template.config_map else "trialSpec"
            found += [
                re.sub(r"^spec\.", f"{FIELD}.", e).replace(".runSpec", f".{own}", 1)
                for e in error.problems
            ]
    if found:
        raise TerminalError(listed(found))


def template_in(experiment: Experiment, data: Mapping[str, str]) -> dict[str, Any] | None:
    """Parse the trial template in the `data` of its ConfigMap. Raises `TerminalError`."""
    source = experiment.spec.trial_template.config_map
    if not source or source.template_path not in data:
        return None
    try:
        return template.parse(data[source.template_path])
    except ValueError as error:
        raise TerminalError(f"{FIELD}.configMap.templatePath: {error}") from None


def sample_trial(experiment: Experiment, body: dict[str, Any]) -> Trial:
    """A Trial that has each parameter's first value."""
    point = {each.name: space.Axis(each).text(0) for each in experiment.spec.parameters}
    return new_trial(experiment, body, 0, point, [])


def new_trial(
    experiment: Experiment,
    body: dict[str, Any],
    index: int,
    point: Mapping[str, str],
    others: Sequence[Record],
) -> Trial:
    """The name follows from `index`, so that no lost reply or stale read makes a Trial twice."""
    spec, given = experiment.spec, experiment.spec.trial_template
    digest = hashlib.sha256(f"{experiment.metadata.uid} {index}".encode()).hexdigest()
    metadata = ObjectMeta(
        name=f"{experiment.name}-{digest[:8]}",
        namespace=experiment.metadata.namespace,
        labels=experiment.metadata.labels | {EXPERIMENT_LABEL: experiment.name},
        annotations={NUMBER: str(index)} | halving.annotations(spec),
    )
    if settings := median_stop(spec):
        metadata.annotations[START_STEP] = str(settings["start_step"])
    names = metadata.name or "", experiment.namespace or "default"
    values = template.values_of(body, given.trial_parameters, point, *names)
    means = [each.early_mean for each in others if each.early_mean is not None]
    own = TrialSpec(
        objective=spec.objective,
        parameter_assignments=[NameValue(name=name, value=value) for name, value in point.items()],
        run_spec=template.filled(body, values),
        retain_run=given.retain,
        metrics_collector=_collector(spec),
        early_stopping_rules=stopping_rules(spec, means),
        **{field: value for field in JobRules.model_fields if (value := getattr(given, field))},
    )
    return Trial(metadata=metadata, spec=own)


def _collector(spec: ExperimentSpec) -> MetricsCollector | None:
    """StdOut is left unsaid, or Katib's SDK would look for the job's log in a sidecar."""
    given = spec.metrics_collector_spec
    if given and given.collector and given.collector.kind == "StdOut":
        return MetricsCollector(source=given.source) if given.source else None
    return given


def grid_size(spec: ExperimentSpec) -> int | None:
    if spec.algorithm.algorithm_name != "grid":
        return None
    return math.prod(space.Axis(each).size or 0 for each in spec.parameters)


def _search_problems(spec: ExperimentSpec) -> Iterator[str]:
    yield from algorithms.problems(spec.algorithm, algorithms.SEARCHES, "spec.algorithm")
    if spec.algorithm.algorithm_name == "hyperband":
        yield from hyperband.problems(spec)
    if spec.early_stopping:
        yield from algorithms.problems(spec.early_stopping, algorithms.STOPS, "spec.earlyStopping")
    if spec.nas_config is not None:
        yield "spec.nasConfig: trimtab lacks neural architecture search"
    elif not spec.parameters:
        yield "spec.parameters: must not be empty"
    if spec.objective.objective_metric_name in spec.objective.additional_metric_names:
        yield "spec.objective.additionalMetricNames: must not have the objective's"
    names = [each.name for each in spec.parameters]
    for index, parameter in enumerate(spec.parameters):
        path, found = f"spec.parameters[{index}]", list(space.problems(parameter))
        yield from (f"{path}.feasibleSpace.{each}" for each in found)
        if names.index(parameter.name) < index:
            yield f"{path}.name: an earlier parameter has it too"
        is_grid = spec.algorithm.algorithm_name == "grid" and not found
        if is_grid and (space.Axis(parameter).size or math.inf) > _LARGEST_GRID_AXIS:
            yield f"{path}.feasibleSpace.step: a grid needs 1 to {_LARGEST_GRID_AXIS} steps"
    # Unlike Katib, allow parallelTrialCount above maxTrialCount: its default exceeds a budget of 2.
    if spec.max_trial_count and (spec.max_failed_trial_count or 0) > spec.max_trial_count:
        yield "spec.maxFailedTrialCount: must not be above maxTrialCount"


def _source_problems(experiment: Experiment) -> Iterator[str]:
    given = experiment.spec.trial_template
    if (given.trial_spec is None) == (given.config_map is None):
        yield f"{FIELD}: needs either trialSpec or configMap"
    place = given.config_map.config_map_namespace if given.config_map else None
    if place and experiment.namespace not in ("", place):
        yield f"{FIELD}.configMap.configMapNamespace: must be the Experiment's own namespace"
