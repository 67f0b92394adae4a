"""Runs a scenario many times under faults, and finds the fewest that break it."""

import copy
import inspect
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import combinations, count
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from structlog.testing import capture_logs

from trimtab.apis import Resource
from trimtab.controller.checks import check_async
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.testing.deployment import Deployable
from trimtab.controller.testing.end_state import State, differences
from trimtab.controller.testing.fake_cluster import FakeCluster
from trimtab.controller.testing.faulty_cluster import Chooser, Fault, FaultyCluster

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

Scenario: TypeAlias = Callable[[FakeCluster], Awaitable[object]]
Invariant: TypeAlias = Callable[[FakeCluster], Awaitable[bool | None] | bool | None]

_FAULTS_IN_A_RANDOM_RUN = (2, 5)
_MOST_DIFFERENCES, _MOST_STEPS_SHOWN = 10, 60


async def simulate(
    scenario: Scenario,
    *parts: Deployable,
    invariant: Invariant | None = None,
    seed: int = 0,
    random_runs: int = 50,
    schedule: Sequence[str] | None = None,
    namespaces: Sequence[str] = (),
    rules: "Sequence[PolicyRule]" = (),
    crds: Sequence[type[Resource] | Resource] | None = None,
) -> list[list[str]]:
    """Run `await scenario(cluster)` on a new `FakeCluster(*parts)` many times, under faults.

    First each write meets each fault alone: a crash before or after it, a lost request or reply,
    a conflict, and a watch that lags, drops or expires. Then `random_runs` runs, drawn from
    `seed`, meet several at once. With `schedule`, only those faults are run, in one run.

    Each run must leave the objects that a run with no fault leaves, and its scenario must return
    the same value; return the state of the world outside the cluster to have that compared. With
    `invariant`, that function judges each end instead: it raises or returns `False`.

    Controllers run between the scenario's writes, and what a reconcile raises is retried. A crash
    lasts until the scenario next waits, so writes with no `settle` between them race with it. For
    a crash to wipe what a controller holds in memory, pass a function that makes the controller.

    Returns the schedules that were run. Raises `AssertionError` with the shortest that fails.
    """
    check_async(scenario)
    if not parts:
        raise TypeError("there is nothing to simulate: pass controllers after the scenario")
    if isinstance(schedule, str):
        raise TypeError("a schedule is a list of faults, not one string")
    if random_runs < 0:
        raise ValueError(f"random_runs cannot be {random_runs}")
    start = datetime.now(UTC).replace(microsecond=0)
    options = {"namespaces": namespaces, "rules": rules, "crds": crds}

    def new_cluster(choose: Chooser) -> FaultyCluster:
        return FaultyCluster(*parts, choose=choose, start=start, **options)

    configure_logs()
    simulation = _Simulation(scenario, new_cluster, invariant, seed)
    if schedule is not None:
        return [await simulation.replay(schedule)]
    return await simulation.explore(random_runs)


@dataclass
class _Run:
    cluster: FaultyCluster
    state: State = field(default_factory=dict)
    returned: object = None
    error: BaseException | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def schedule(self) -> list[str]:
        return [str(fault) for fault in self.cluster.happened]


@dataclass
class _Simulation:
    scenario: Scenario
    new_cluster: Callable[[Chooser], FaultyCluster]
    invariant: Invariant | None
    seed: int
    expected: _Run | None = None

    async def explore(self, random_runs: int) -> list[list[str]]:
        possible = (await self._run_with_no_fault()).cluster.possible
        steps = len({fault.step for fault in possible})
        if not steps:
            raise AssertionError("nothing was written, so no fault could be tried")
        choosers = [_only([str(fault)]) for fault in possible if not fault.is_indirect]
        choosers += [_by_chance(f"{self.seed} {number}", steps) for number in range(random_runs)]
        schedules = []
        for choose in choosers:
            with capture_logs():
                run = await self._run(choose)
            if run.problems:
                await self._report(await self._shortest(run))
            schedules.append(run.schedule)
        return schedules

    async def replay(self, schedule: Sequence[str]) -> list[str]:
        await self._run_with_no_fault()
        run = await self._run(_only(schedule))
        if run.problems:
            raise AssertionError(self._describe(run)) from run.error
        if missed := [fault for fault in schedule if fault not in run.schedule]:
            steps = "\n".join(run.cluster.trace)
            raise ValueError(f"the run has no place for {missed[0]!r}. Its steps:\n{steps}")
        return run.schedule

    async def _run_with_no_fault(self) -> _Run:
        """Run twice, so that what differs from run to run is not blamed on the first fault."""
        for seed in (self.seed + 1, self.seed):
            with capture_logs():
                run = await self._run(_only([]), seed)
            if run.error and not self.expected:
                run.error.add_note("in a simulated run with no fault")
                raise run.error
            if run.problems and not self.expected:
                raise AssertionError(f"with no fault at all, {run.problems[0]}")
            if run.problems:
                raise AssertionError(
                    "two runs with no fault end differently. Have the scenario reset what it keeps"
                    " outside the cluster, or pass `invariant=` if the end is left to chance.\n"
                    + _listed(run.problems)
                ) from run.error
            self.expected = run
        return run

    async def _run(self, choose: Chooser, seed: int | None = None) -> _Run:
        run = _Run(cluster := self.new_cluster(choose))
        with _seeded(self.seed if seed is None else seed):
            try:
                async with cluster:
                    returned = await self.scenario(cluster)
                    await cluster.settle()
                    cluster.end_faults()
                    if self.invariant is None:
                        run.state = cluster.end_state()
                        run.returned = copy.deepcopy(returned)
                    elif await _awaited(self.invariant(cluster)) is False:
                        run.problems.append("the invariant does not hold")
            except BaseException as error:
                # What `pytest.fail` and `pytest.raises` raise is no `Exception`.
                if not isinstance(error, Exception) and type(error).__name__ != "Failed":
                    raise
                run.error, run.problems = error, [f"{type(error).__name__}: {error}"]
        if self.expected and not run.problems:
            run.problems += differences(self.expected.state, run.state)
            if run.returned != (wanted := self.expected.returned):
                run.problems.append(f"the scenario returns {run.returned!r}, not {wanted!r}")
        return run

    async def _shortest(self, failed: _Run) -> _Run:
        for size in range(1, len(failed.schedule)):
            for fewer in combinations(failed.schedule, size):
                with capture_logs():
                    run = await self._run(_only(fewer))
                if run.problems:
                    return run
        return failed

    async def _report(self, failed: _Run) -> NoReturn:
        """Repeat the failed run with logging on, so that the log shows only that run, and raise."""
        text = self._describe(failed)
        if not (await self._run(_only(failed.schedule))).problems:
            text += "\nA second run of it passed: something depends on real time or earlier runs."
        raise AssertionError(text) from failed.error

    def _describe(self, run: _Run) -> str:
        trace = run.cluster.trace
        if len(trace) > _MOST_STEPS_SHOWN:
            half = _MOST_STEPS_SHOWN // 2
            trace = [*trace[:half], f"  ... {len(trace) - 2 * half} more ...", *trace[-half:]]
        faults = f"{len(run.schedule)} fault" + "s" * (len(run.schedule) != 1)
        lines = [
            f"the scenario fails after {faults}:",
            _listed(run.schedule),
            "What is wrong:",
            _listed(run.problems),
            "The run:",
            *(f"  {line}" for line in trace),
            f"To run this alone, pass seed={self.seed}, schedule={run.schedule!r}",
        ]
        return "\n".join(lines)


def _only(schedule: Sequence[str]) -> Chooser:
    return lambda possible: [fault for fault in possible if str(fault) in schedule]


def _by_chance(seed: str, steps: int) -> Chooser:
    """Choose faults as the run goes, so that a fault can hit the recovery from an earlier one."""
    chance = random.Random(seed)
    faults = chance.randint(*_FAULTS_IN_A_RANDOM_RUN)
    # Most faults bring a step of their own: the write that is sent again.
    places, reached = chance.sample(range(steps + faults - 1), faults), count()

    def choose(possible: Sequence[Fault]) -> list[Fault]:
        if not possible or next(reached) not in places:
            return []
        # The effect is chosen first, so that the many watch faults do not crowd out the crashes.
        effect = chance.choice(list(dict.fromkeys(fault.effect for fault in possible)))
        return [chance.choice([fault for fault in possible if fault.effect is effect])]

    return choose


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The library's jitter comes from `random`, and so may a controller's own choices."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _listed(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_DIFFERENCES} more"] * (len(lines) > _MOST_DIFFERENCES)
    return "\n".join(f"    {line}" for line in [*lines[:_MOST_DIFFERENCES], *more])
