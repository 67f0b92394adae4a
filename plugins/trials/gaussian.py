"""Bayesian optimisation on scikit-learn's Gaussian process, as Optuna's own needs PyTorch."""

import math
import warnings
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from trimtab.plugins.trials.studies import size_of

# A fit takes cubic time, and the search for the kernel's scales takes dozens of fits.
_MOST_POINTS, _MOST_FOR_SCALES = 300, 75
_CANDIDATES = 2000
# The lower confidence bound lies this many standard deviations under the mean.
_CONFIDENCE = 1.96

warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.gaussian_process")


class GaussianProcessSampler(RandomSampler):
    """Samples at random for `startup` results, then where the acquisition function is best."""

    def __init__(self, seed: int, startup: int, acquisition: str) -> None:
        super().__init__(seed)
        self._acquisition = acquisition
        self._chance, self._startup = np.random.default_rng(seed), max(startup, 2)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return dict(done[0].distributions) if len(done) >= self._startup else {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        known = [each for each in study.get_trials(deepcopy=False) if each.params]
        worst = max(each.value for each in known if each.value is not None)
        # Running and failed trials count as the worst, which keeps the next point away from them.
        scored = [(worst if each.value is None else each.value, each.params) for each in known]
        scored = sorted(scored, key=lambda each: each[0])[:_MOST_POINTS]
        values = np.array([value for value, _ in scored])
        values /= np.abs(values).max() or 1
        columns = {name: np.array([params[name] for _, params in scored]) for name in search_space}
        seen = _features(columns, search_space)
        matern = Matern(np.ones(seen.shape[1]), (0.01, 100), nu=2.5)
        kernel = ConstantKernel() * matern + WhiteKernel(1e-4)
        some = slice(None, None, math.ceil(len(values) / _MOST_FOR_SCALES))
        scaled = GaussianProcessRegressor(kernel, normalize_y=True).fit(seen[some], values[some])
        model = GaussianProcessRegressor(scaled.kernel_, optimizer=None, normalize_y=True)
        model.fit(seen, values)
        candidates = {name: self._draw(each) for name, each in search_space.items()}
        mean, spread = model.predict(_features(candidates, search_space), return_std=True)
        gain = (values[0] - mean) / np.maximum(spread, 1e-12)
        scores = {
            "EI": spread * (gain * norm.cdf(gain) + norm.pdf(gain)),
            "PI": gain,
            "LCB": _CONFIDENCE * spread - mean,
        }
        # The search keeps no state in which to learn weights, so `gp_hedge` draws with equal ones.
        is_drawn = self._acquisition == "gp_hedge"
        function = self._chance.choice(list(scores)) if is_drawn else self._acquisition
        best = np.argmax(scores[function])
        return {name: column[best].item() for name, column in candidates.items()}

    def _draw(self, distribution: BaseDistribution) -> Any:
        if size := size_of(distribution):
            return self._chance.integers(size, size=_CANDIDATES)
        return self._chance.random(_CANDIDATES)


def _features(columns: dict[str, Any], space: dict[str, BaseDistribution]) -> Any:
    """A matrix of features from 0 to 1. A categorical parameter has a column for each choice."""
    parts = []
    for name, distribution in space.items():
        size, column = size_of(distribution) or 1, columns[name][:, None]
        is_choice = isinstance(distribution, CategoricalDistribution)
        parts.append(column == np.arange(size) if is_choice else column / max(size - 1, 1))
    return np.hstack(parts).astype(float)
