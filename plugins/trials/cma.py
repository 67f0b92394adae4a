"""CMA-ES, which may start again once it has converged.

Optuna's own sampler no longer restarts, and it regains its state only by drawing each earlier point
again.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from cmaes import CMA
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial

from trimtab.plugins.trials.studies import size_of

# The first step size, as a share of each axis.
_SIGMA = 1 / 6


class CmaSampler(RandomSampler):
    """Replays the study's results by generations. Categorical parameters are sampled at random."""

    def __init__(self, strategy: str, lasting: int, fresh: int, at_once: int) -> None:
        super().__init__(fresh)
        self._strategy, self._lasting, self._at_once = strategy, lasting, at_once
        self._chance = np.random.default_rng(fresh)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        first = study.get_trials(deepcopy=False)[0].distributions
        return {
            name: each
            for name, each in first.items()
            if isinstance(each, FloatDistribution | IntDistribution) and not each.single()
        }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        sizes = {name: size_of(each) for name, each in search_space.items()}
        results = (
            (np.array([_share(each.params[name], size) for name, size in sizes.items()]), value)
            for each in study.get_trials(deepcopy=False)
            if (value := each.value) is not None
        )
        run = self._current_run(len(sizes), results)
        run.reseed_rng(int(self._chance.integers(2**31)))
        return {
            name: min(int(share * size), size - 1) if size else float(share)
            for (name, size), share in zip(sizes.items(), run.ask(), strict=True)
        }

    def _current_run(self, axes: int, results: Iterator[tuple[Any, float]]) -> CMA:
        """IPOP doubles the population at each restart. BIPOP spends as much again on small ones."""
        chance, bounds = np.random.default_rng(self._lasting), np.tile([0.0, 1.0], (axes, 1))
        run = CMA(np.full(axes, 0.5), _SIGMA, bounds)
        first = large = run.population_size
        is_small, lead_of_large = False, 0
        while True:
            while self._strategy == "none" or not run.should_stop():
                generation = list(islice(results, run.population_size))
                if len(generation) < run.population_size:
                    return run
                run.tell(generation)
            if large > first:
                lead_of_large += run.generation * run.population_size * (-1 if is_small else 1)
            if is_small := self._strategy == "bipop" and lead_of_large > 0:
                size = int(first * (large / first / 2) ** chance.random() ** 2)
                sigma = _SIGMA * 100 ** -chance.random()
            else:
                size = large = 2 * large
                sigma = _SIGMA
            run = CMA(chance.random(axes), sigma, bounds, population_size=size)
            # Trials that the last run had begun would pull the new one back to the same optimum.
            list(islice(results, self._at_once - 1))


def _share(position: float, size: int | None) -> float:
    return (position + 0.5) / size if size else position
