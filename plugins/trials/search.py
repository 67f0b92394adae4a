"""Chooses the next point with Optuna. Its study is rebuilt from the Trials each time."""

import math
import random
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from trimtab.apis.katib.v1beta1 import ExperimentSpec
from trimtab.plugins.trials import hyperband
from trimtab.plugins.trials.observation import badness
from trimtab.plugins.trials.space import Axis
from trimtab.plugins.trials.studies import ASKS, Known, Space, study_of
from trimtab.runtimes.annotations import number

_STARTUP = 10

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class Past(NamedTuple):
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
    space = {axis.name: _distribution(axis) for axis in axes}
    sampler = _sampler(spec, space, random.Random(seed).getrandbits(31), chance.getrandbits(31))
    learns = spec.algorithm.algorithm_name not in ("random", "grid")
    study = study_of(sampler, space, _known(spec, axes, taught) if learns else ())
    for _ in range(ASKS):
        asked = study.ask(space).params
        point = {axis.name: axis.text(asked[axis.name]) for axis in axes}
        if tuple(point.values()) not in taken:
            return point
    return _untried(spec, taken, chance) or point


def _sampler(spec: ExperimentSpec, space: Space, lasting: int, fresh: int) -> samplers.BaseSampler:
    """A sampler is made anew for each point, so most would repeat a point with a `lasting` seed.

    Our own samplers are imported on use, because they load SciPy, which takes 65 MiB.
    """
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
        case "cmaes":
            from trimtab.plugins.trials.cma import CmaSampler

            strategy = settings.get("restart_strategy", "none").lower()
            return CmaSampler(strategy, lasting, fresh, spec.parallel_trial_count)
        case "sobol":
            from trimtab.plugins.trials.sobol import SobolSampler

            return SobolSampler(lasting, space)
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


def _known(spec: ExperimentSpec, axes: Sequence[Axis], past: Sequence[Past]) -> Iterator[Known]:
    """Leaves out the points that are not in the space."""
    for each in past:
        positions = {}
        for axis in axes:
            if (position := axis.position(each.point.get(axis.name, ""))) is None:
                break
            positions[axis.name] = position
        else:
            value = badness(spec.objective, each.value) if each.value else None
            state = TrialState.FAIL if value is None else TrialState.COMPLETE
            yield positions, TrialState.RUNNING if each.is_running else state, value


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
