"""Makes an Optuna study that already has trials."""

from collections.abc import Container, Iterable, Mapping
from typing import TypeAlias

from optuna import Study, create_study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from trimtab.plugins.trials.space import Position

Space: TypeAlias = dict[str, BaseDistribution]
# A trial's positions, its state and its value.
Known: TypeAlias = tuple[Mapping[str, Position], TrialState, float | None]

# The most points that a study may be asked for. They take the numbers below this.
ASKS = 3


def study_of(sampler: BaseSampler, space: Space, known: Iterable[Known]) -> Study:
    trials = [
        FrozenTrial(number, state, value, None, None, dict(positions), space, {}, {}, {}, number)
        for number, (positions, state, value) in enumerate(known, ASKS)
    ]
    return create_study(sampler=sampler, storage=_Storage(trials))


class _Storage(InMemoryStorage):
    """`Study.add_trial` checks and copies each trial, which takes far longer than the sampling."""

    def __init__(self, earlier: list[FrozenTrial]) -> None:
        super().__init__()
        self._earlier = earlier

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        earlier = [each for each in self._earlier if states is None or each.state in states]
        return earlier + super().get_all_trials(study_id, deepcopy, states)


def size_of(distribution: BaseDistribution) -> int | None:
    """How many positions there are, if they can be counted."""
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    return distribution.high + 1 if isinstance(distribution, IntDistribution) else None
