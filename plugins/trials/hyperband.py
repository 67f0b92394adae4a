"""Hyperband's brackets, worked out from the Trials' points and results alone.

A bracket tries many configurations with little of a resource, such as epochs. The best of each rung
are run again with `eta` times as much, up to `r_l`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from trimtab.apis.katib.v1beta1 import ExperimentSpec

Configuration: TypeAlias = tuple[str, ...]
"""The values of all parameters but the resource."""


class Run(NamedTuple):
    configuration: Configuration
    resource: str
    badness: float | None
    is_running: bool


def problems(spec: ExperimentSpec) -> Iterator[str]:
    settings, names = spec.algorithm.settings, [each.name for each in spec.parameters]
    path = "spec.algorithm.algorithmSettings"
    if missing := [each for each in ("resource_name", "r_l") if each not in settings]:
        yield f"{path}: hyperband needs {' and '.join(missing)}"
    elif settings["resource_name"] not in names or len(names) < 2:
        yield f"{path}: resource_name must name a parameter, and leave another to search"


def next_run(spec: ExperimentSpec, runs: Sequence[Run]) -> tuple[Configuration | None, str]:
    """A configuration to promote, or `None` for a new one, and its resource.

    While a rung waits for its last results, the next bracket begins, so that no place stays idle.
    """
    settings, brackets = spec.algorithm.settings, list[_Bracket]()
    plans = _plans(Fraction(settings["r_l"]), Fraction(settings.get("eta", 3)))
    first_resources = [plan[0].resource for plan in plans]
    # The brackets in which each configuration has been tried, and those with room for another.
    homes, unfilled = defaultdict[Configuration, list[_Bracket]](list), list[_Bracket]()
    for run in runs:
        # A promotion is looked for first, as a later bracket may begin at the same resource.
        if any(each.take_promoted(run) for each in homes[run.configuration]):
            continue
        if run.resource not in first_resources:
            continue
        home = next((each for each in unfilled if each.plan[0].resource == run.resource), None)
        if home is None:
            brackets.append(home := _Bracket(plans[first_resources.index(run.resource)]))
            unfilled.append(home)
        home.take_new(run)
        homes[run.configuration].append(home)
        if not home.has_room:
            unfilled.remove(home)
    if promotion := next(filter(None, (each.promotion() for each in brackets)), None):
        return promotion
    if unfilled:
        return None, unfilled[0].plan[0].resource
    following = plans.index(brackets[-1].plan) + 1 if brackets else 0
    return None, first_resources[following % len(plans)]


class _Rung(NamedTuple):
    size: int
    resource: str


def _plans(most: Fraction, eta: Fraction) -> list[list[_Rung]]:
    """The rungs of each bracket, the bracket with the most rungs first."""
    resources = [most]
    while resources[0] >= eta:
        resources.insert(0, resources[0] / eta)
    plans = []
    for height in range(len(resources), 0, -1):
        size = math.ceil(len(resources) * eta ** (height - 1) / height)
        own = enumerate(resources[-height:])
        plans.append([_Rung(max(size // eta**i, 1), str(int(each))) for i, each in own])
    return plans


class _Bracket:
    def __init__(self, plan: list[_Rung]) -> None:
        self.plan, self._rungs = plan, [list[Run]() for _ in plan]

    @property
    def has_room(self) -> bool:
        return len(self._rungs[0]) < self.plan[0].size

    def take_new(self, run: Run) -> None:
        self._rungs[0].append(run)

    def take_promoted(self, run: Run) -> bool:
        for below, rung, plan in zip(self._rungs, self._rungs[1:], self.plan[1:], strict=False):
            is_open = run.resource == plan.resource and len(rung) < plan.size
            if is_open and run.configuration in _configurations(below) - _configurations(rung):
                rung.append(run)
                return True
        return False

    def promotion(self) -> tuple[Configuration, str] | None:
        for below, rung, plan in zip(self._rungs, self._rungs[1:], self.plan[1:], strict=False):
            if self.has_room or any(each.is_running for each in below):
                return None
            results = sorted((e.badness, e.configuration) for e in below if e.badness is not None)
            promoted = _configurations(rung)
            waiting = [each for _, each in results if each not in promoted]
            if waiting and len(rung) < plan.size:
                return waiting[0], plan.resource
        return None


def _configurations(runs: Sequence[Run]) -> set[Configuration]:
    return {each.configuration for each in runs}
