"""Sobol's sequence. Optuna's sampler finds its place only by drawing each earlier point again."""

import threading
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial
from scipy.stats import qmc

from trimtab.plugins.trials.studies import size_of

# SciPy fills a table that all engines share when the first engine is made.
_MAKING = threading.Lock()


class SobolSampler(RandomSampler):
    """Takes the point whose place in the sequence is the number of the study's earlier trials."""

    def __init__(self, seed: int, space: dict[str, BaseDistribution]) -> None:
        super().__init__(seed)
        self._seed, self._space = seed, space

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with _MAKING:
            engine = qmc.Sobol(len(search_space), seed=self._seed)
        if earlier := len(study.get_trials(deepcopy=False)) - 1:
            engine.fast_forward(earlier)
        shares = zip(search_space.items(), engine.random(1)[0], strict=True)
        return {
            name: int(share * size) if (size := size_of(each)) else float(share)
            for (name, each), share in shares
        }
