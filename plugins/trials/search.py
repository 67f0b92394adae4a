"""Chooses the next point with Optuna. Its study is rebuilt from the Trials each time."""

import math
import random
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from trimtab.apis.katib.v1beta1 import ExperimentSpec
from trimtab.plugins.trials import hyperband
from trimtab.plugins.trials.observation import badness
from trimtab.plugins.trials.space import Axis
from trimtab.runtimes.annotations import number

# These samplers keep state in the study as they sample, so each earlier point is asked for again.
_REPLAYED = (samplers.CmaEsSampler, samplers.QMCSampler)
_ASKS, _STARTUP = 3, 10
_Space = dict[str, distributions.BaseDistribution]

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


@dataclass(frozen=True)
class Past:
    point: Mapping[str, str]
    value: str | None = None
    is_running: bool = False


def next_point(spec: ExperimentSpec, past: Sequence[Past], seed: str) -> dict[str, str]:
    """The same arguments give the same point. A point repeats only if all have been tried."""
    seed = spec.algorithm.settings.get("random_state", seed)
    if spec.algorithm.algorithm_name == "hyperband":
        return _of_hyperband(spec, past, seed)
    return _sampled(spec, past, past, seed)


def _of_hyperband(spec: ExperimentSpec, past: Sequence[Past], seed: str) -> dict[str, str]:
    resource = spec.algorithm.settings["resource_name"]
    searched = [each for each in spec.parameters if each.name != resource]
    names = [each.name for each in searched]
    runs = [
        hyperband.Run(
            tuple(each.point.get(name, "") for name in names),
            each.point.get(resource, ""),
            badness(spec.objective, each.value) if each.value else None,
            each.is_running,
        )
        for each in past
    ]
    promoted, amount = hyperband.next_run(spec, runs)
    if promoted:
        return dict(zip(names, promoted, strict=True)) | {resource: amount}
    # Results compare only at one resource, so TPE learns from the greatest that has enough of them.
    enough = int(spec.algorithm.settings.get("n_startup_trials", _STARTUP))
    counts = Counter(each.resource for each in runs if each.badness is not None)
    greatest = max((e for e in counts if counts[e] >= enough and number(e)), key=int, default=None)
    taught = [each for each in past if each.point.get(resource) == greatest]
    others = spec.model_copy(update={"parameters": searched})
    return _sampled(others, past, taught, seed) | {resource: amount}


def _sampled(
    spec: ExperimentSpec, past: Sequence[Past], taught: Sequence[Past], seed: str
) -> dict[str, str]:
    """A point that is not in `past`, from a sampler that knows the results in `taught`."""
    is_grid = spec.algorithm.algorithm_name == "grid"
    axes = [Axis(each, ignores_distribution=is_grid) for each in spec.parameters]
    taken = {tuple(each.point.get(axis.name) for axis in axes) for each in past}
    chance = random.Random(f"{seed} {len(past)}")
    sampler = _sampler(spec, random.Random(seed).getrandbits(31), chance.getrandbits(31))
    study, space = optuna.create_study(sampler=sampler), {e.name: _distribution(e) for e in axes}
    for each in taught:
        _tell(study, spec, space, axes, each)
    for _ in range(_ASKS):
        asked = study.ask(space).params
        point = {axis.name: axis.text(asked[axis.name]) for axis in axes}
        if tuple(point.values()) not in taken:
            return point
    return _untried(spec, taken, chance) or point


def _sampler(spec: ExperimentSpec, lasting: int, fresh: int) -> samplers.BaseSampler:
    """A sampler is made anew for each point, so most would repeat a point with a `lasting` seed.

    Our own samplers are imported on use, because both load SciPy, which takes 65 MiB.
    """
    others: dict[str, Any] = {"independent_sampler": samplers.RandomSampler(fresh)}
    name, settings = spec.algorithm.algorithm_name, spec.algorithm.settings
    match name:
        case "tpe" | "multivariate-tpe" | "hyperband":
            given = {key.lower(): value for key, value in settings.items()}
            return samplers.TPESampler(
                seed=fresh,
                n_startup_trials=int(given.get("n_startup_trials", _STARTUP)),
                n_ei_candidates=int(given.get("n_ei_candidates", 24)),
                multivariate=name != "tpe",
                constant_liar=True,
            )
        case "cmaes" if (strategy := settings.get("restart_strategy", "none").lower()) != "none":
            from trimtab.plugins.trials.restarts import RestartingCmaSampler

            return RestartingCmaSampler(strategy, lasting, fresh, spec.parallel_trial_count)
        case "cmaes":
            return samplers.CmaEsSampler(seed=lasting, warn_independent_sampling=False, **others)
        case "sobol":
            return samplers.QMCSampler(seed=lasting, scramble=True, **others)
        case "bayesianoptimization":
            from trimtab.plugins.trials.gaussian import GaussianProcessSampler

            startup = int(settings.get("n_initial_points", 10))
            return GaussianProcessSampler(fresh, startup, settings.get("acq_func", "EI"))
    # Random sampling also covers a grid, since no point is taken twice.
    return samplers.RandomSampler(fresh)


def _distribution(axis: Axis) -> distributions.BaseDistribution:
    if axis.choices:
        return distributions.CategoricalDistribution(range(len(axis.choices)))
    if axis.is_counted:
        return distributions.IntDistribution(0, (axis.size or 1) - 1)
    return distributions.FloatDistribution(0, 1)


def _tell(
    study: optuna.Study, spec: ExperimentSpec, space: _Space, axes: Sequence[Axis], past: Past
) -> None:
    value = badness(spec.objective, past.value) if past.value else None
    positions = {axis.name: axis.position(past.point.get(axis.name, "")) for axis in axes}
    if None in positions.values():
        return
    state = TrialState.FAIL if value is None else TrialState.COMPLETE
    state = TrialState.RUNNING if past.is_running else state
    if not isinstance(study.sampler, _REPLAYED):
        fields: dict[str, Any] = {"params": positions, "distributions": space, "value": value}
        study.add_trial(optuna.trial.create_trial(state=state, **fields))
        return
    study.enqueue_trial(positions)
    trial = study.ask(space)
    _ = trial.relative_params
    if not past.is_running:
        study.tell(trial, value, state)


def _untried(
    spec: ExperimentSpec, taken: set[tuple[str | None, ...]], chance: random.Random
) -> dict[str, str] | None:
    """In a finite space, any `len(taken) + 1` points in a row hold a free one, if any is left."""
    axes = [Axis(each, ignores_distribution=True) for each in spec.parameters]
    count = math.prod(axis.size or 1 for axis in axes)
    start = chance.randrange(count)
    for rest in range(start, start + len(taken) + 1):
        point = {}
        for axis in axes:
            rest, index = divmod(rest, axis.size or 1)
            point[axis.name] = axis.text(index if axis.size else chance.random())
        if tuple(point.values()) not in taken:
            return point
    return None
