"""A fake cluster that brings about the faults that it is told to, for one run of a simulation.

A fault is known by its text, such as `crash after patch configmaps default/a #2`. The text names a
write and not a position in the run, so it keeps its meaning when other faults are left out.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from trimtab.controller.errors import Conflict, ConnectionFailed
from trimtab.controller.testing.deployment import Deployable
from trimtab.controller.testing.end_state import State, end_state
from trimtab.controller.testing.fake_cluster import FakeCluster
from trimtab.controller.testing.network import Answer, Proceed
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.rbac import ADMIN
from trimtab.controller.testing.server.watches import Watch

_SIMULATED = "a simulated fault"
# A stale cache can keep a controller busy for as long as it lasts, as when it makes again and again
# the child of an owner that is gone. So a lag also ends after this many writes.
_LONGEST_LAG = 20
# While a watch is down each write takes this long, so that the time to reconnect does come.
_WRITE_SECONDS = 0.05


class Effect(Enum):
    CRASH_BEFORE = "crash before"
    CRASH_AFTER = "crash after"
    CRASH_HALFWAY = "crash halfway through"
    LOSE_REQUEST = "lose the request"
    LOSE_REPLY = "lose the reply to"
    CONFLICT = "another writer gets in before"
    LAG = "lag the watch of {} from"
    DROP = "drop the watch of {} at"
    EXPIRE = "expire the watch of {} at"


_ON_WRITES = (Effect.CRASH_BEFORE, Effect.CRASH_AFTER, Effect.LOSE_REQUEST, Effect.LOSE_REPLY)
# Each of these effects holds back a watch's events until all else is done, then calls its method.
_ON_WATCHES = {Effect.LAG: Watch.release, Effect.DROP: Watch.drop, Effect.EXPIRE: Watch.expire}


class Fault(NamedTuple):
    effect: Effect
    step: str
    watched: str = ""
    # Whether the fault hits the watch of another kind than the kind that is written.
    is_indirect: bool = False

    def __str__(self) -> str:
        return f"{self.effect.value.format(self.watched)} {self.step}"


# Picks, of the faults that are possible at a step, those that happen.
Chooser: TypeAlias = Callable[[Sequence[Fault]], Sequence[Fault]]


class FaultyCluster(FakeCluster):
    """The controllers run after each write of the scenario, and not only when it waits for them.

    A crashed manager stays down, and a held watch stays silent, until the scenario does wait.
    """

    _retried = Exception

    def __init__(
        self, *parts: Deployable, choose: Chooser, start: datetime, **options: Any
    ) -> None:
        self._start_time = start
        super().__init__(*parts, **options)
        self.possible: list[Fault] = []
        self.happened: list[Fault] = []
        self.trace: list[str] = []
        self._choose: Chooser | None = choose
        self._scenario = asyncio.current_task()
        self._steps = Counter[str]()
        # For each held watch, the step by which it must be let go, and the function that does so.
        self._held: list[tuple[int, Callable[[], None]]] = []
        self._writing: set[asyncio.Task[Any] | None] = set()
        self._network.interceptors.append(self._intercept)

    async def advance(self, seconds: float) -> None:
        if seconds > 0:
            step = self._step(f"the scenario's advance({seconds:g})")
            if self._pick(step, [Fault(Effect.CRASH_HALFWAY, step)]):
                self._clock.call_later(seconds / 2, lambda: self._manager.crash())
        await super().advance(seconds)

    def end_faults(self) -> None:
        self._choose = None

    def end_state(self) -> State:
        return end_state(self._server.store)

    def _note_failure(self, error: Exception) -> None:
        """A service that lets a fault through ends its process, which is then started again."""
        if self.happened and isinstance(error, ConnectionFailed | Conflict):
            self.trace.append(f"! the manager exits with {error!r}")
            self._manager.crash()
        else:
            super()._note_failure(error)

    async def _run_until_quiet(self) -> None:
        await super()._run_until_quiet()
        while self._manager.transport.is_dead or self._held:
            if self._manager.transport.is_dead:
                self.trace.append("! the manager starts again")
                await self.restart()
            else:
                self._let_go()
            await super()._run_until_quiet()

    async def _intercept(self, call: Call, proceed: Proceed) -> Answer:
        task = asyncio.current_task()
        # Events are best effort. A write within a write is a webhook's, on another replica.
        is_step = call.is_write and call.plural != "events" and task not in self._writing
        if not (is_step and self._choose):
            return await proceed()
        self._writing.add(task)
        try:
            if call.user != ADMIN:
                return await self._write_of_manager(call, proceed)
            answer = await self._write_of_scenario(call, proceed)
        finally:
            self._writing.remove(task)
        # Only the scenario's task waits here. Another may be a reconcile, and wait for itself.
        if task is self._scenario:
            await self._manager.run_until_quiet()
        return answer

    async def _write_of_scenario(self, call: Call, proceed: Proceed) -> Answer:
        is_up = not self._manager.transport.is_dead
        if self._begin(call, f"the scenario's {call}", [Effect.CRASH_BEFORE] * is_up):
            self._manager.crash()
        return await proceed()

    async def _write_of_manager(self, call: Call, proceed: Proceed) -> Answer:
        store, resource = self._server.store, _resource_of(call)
        if self.happened and self._manager.lacks_a_watch():
            self._clock.advance(_WRITE_SECONDS)
        stored = store.get(resource, call.key)
        effects = self._begin(call, str(call), [*_ON_WRITES, *[Effect.CONFLICT] * bool(stored)])
        if stored and Effect.CONFLICT in effects:
            # A new resourceVersion makes only conditional writes fail, as on a real server.
            store.put(resource, stored)
        if Effect.CRASH_BEFORE in effects:
            self._manager.crash()
            raise asyncio.CancelledError
        if Effect.LOSE_REQUEST in effects:
            raise ConnectionFailed(_SIMULATED)
        try:
            return await proceed()
        finally:
            if Effect.CRASH_AFTER in effects:
                self._manager.crash()
                raise asyncio.CancelledError
            if Effect.LOSE_REPLY in effects:
                raise ConnectionFailed(_SIMULATED)

    def _begin(self, call: Call, text: str, effects: Sequence[Effect]) -> set[Effect]:
        """Choose this write's faults and hold their watches. Returns the chosen `effects`."""
        step, watches = self._step(text), self._manager.transport.watches
        while self._held and self._held[0][0] <= self._steps.total():
            self._let_go()
        possible = [Fault(effect, step) for effect in effects] + [
            Fault(effect, step, watched, is_indirect=watched != _resource_of(call))
            for watched in sorted({watch.kind.resource for watch in watches})
            for effect in _ON_WATCHES
        ]
        chosen = self._pick(step, possible)
        for fault in chosen:
            for watch in (each for each in watches if each.kind.resource == fault.watched):
                watch.hold()
                end = partial(_ON_WATCHES[fault.effect], watch)
                self._held.append((self._steps.total() + _LONGEST_LAG, end))
        return {fault.effect for fault in chosen if not fault.watched}

    def _let_go(self) -> None:
        self._held.pop(0)[1]()

    def _step(self, text: str) -> str:
        self._steps[text] += 1
        return text if self._steps[text] == 1 else f"{text} #{self._steps[text]}"

    def _pick(self, step: str, possible: Sequence[Fault]) -> Sequence[Fault]:
        chosen = self._choose(possible) if self._choose else []
        self.possible += possible
        self.happened += chosen
        self.trace += [f"! {fault}" for fault in chosen] or [f"  {step}"]
        return chosen


def _resource_of(call: Call) -> str:
    return f"{call.plural}.{call.group}".rstrip(".")
