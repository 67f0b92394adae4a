"""Runs controllers on a fake server, and knows when they have nothing left to do."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from trimtab.apis.conditions import current_time
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.entry import Key
from trimtab.controller.errors import KindNotServed, TrimtabError
from trimtab.controller.manager.dependencies import Held
from trimtab.controller.manager.settings import Settings
from trimtab.controller.reconcile.diff import changed_paths, dotted
from trimtab.controller.reconcile.group import ControllerGroup
from trimtab.controller.reconcile.run import is_terminal
from trimtab.controller.reconcile.workers import QUIET_CONFLICTS, Outcome
from trimtab.controller.tasks import cancel
from trimtab.controller.testing.deployment import MANAGER
from trimtab.controller.testing.network import FakeTransport, Network
from trimtab.controller.testing.server.documents import with_metadata
from trimtab.controller.testing.server.store import BOOKKEEPING, key_of
from trimtab.controller.testing.virtual_clock import VirtualClock

# More turns of the event loop than the library's longest chain of tasks that wake each other.
_QUIET_TURNS = 10
_POLL_SECONDS, _PATIENCE_SECONDS = 0.001, 10
_MOST_RUNS_OF_A_KEY, _MOST_RUNS = 200, 50_000
_LONGEST_WATCH_FAILURE = 60


class FakeManager:
    """One life of a manager's process. What its reconciles raise is added to `errors`."""

    def __init__(
        self,
        network: Network,
        clock: VirtualClock,
        settings: Settings,
        errors: list[BaseException],
        retried: type[BaseException],
        on_failure: Callable[[Exception], None],
    ) -> None:
        """An error of the class `retried` is added only once its key has failed many times.

        `on_failure` gets the errors that would end the process, such as a service's.
        """
        self._on_failure = on_failure
        self._network, self._clock, self._errors, self._retried = network, clock, errors, retried
        self.transport = FakeTransport(network, MANAGER)
        client = network.client(self.transport, settings.name)
        self._group = ControllerGroup(client, settings.controllers, settings.namespaces)
        # The keys that wait for a retry, and whether their last error was added to `errors`.
        self._failing: dict[tuple[str, Key], bool] = {}
        self._runs = Counter[tuple[str, Key]]()
        self._endless: Outcome | None = None
        for pool in self._group.pools:
            pool.on_outcome = self._note
        work: list[Callable[[], Awaitable[None]]] = [
            self._group.run_cache,
            self._group.run_controllers,
            *(partial(service, client) for service in settings.services),
        ]
        self._held = Held(settings.dependencies)
        with self._held.visible():
            self._holding = asyncio.create_task(self._supervise(self._held.run))
            self._tasks = [asyncio.create_task(self._once_opened(each)) for each in work]

    def crash(self) -> None:
        self.transport.is_dead = True
        for pool in self._group.pools:
            pool.queue.shut_down()
        for task in self._tasks:
            task.cancel()

    async def stop(self) -> None:
        if not self.transport.is_dead:
            self.crash()
        await asyncio.wait(self._tasks)
        await cancel(self._holding)

    async def run_until_quiet(self) -> None:
        """Return once only a timer or a change could make anything happen. Time stands still."""
        self._runs.clear()
        await self._held.tried.wait()
        quiet_turns, waited = 0, 0.0
        while not self.transport.is_dead:
            traffic = self._network.traffic
            await asyncio.sleep(0 if quiet_turns < _QUIET_TURNS else _POLL_SECONDS)
            quiet_turns += 1
            if outcome := self._endless:
                self._endless = None
                raise AssertionError(self._explain(outcome))
            if traffic != self._network.traffic:
                quiet_turns, waited = 0, 0.0
            elif quiet_turns >= _QUIET_TURNS:
                if all(pool.is_idle for pool in self._group.pools):
                    return
                waited += _POLL_SECONDS
                self._lose_patience(waited)

    def awaits_a_retry(self, *, of_reported: bool) -> bool:
        """`of_reported` includes the reconciles whose errors a test has been given."""
        return (
            any(of_reported or not reported for reported in self._failing.values())
            or self.lacks_a_watch()
            or not self._group.recorder.flushed.is_set()
        )

    def lacks_a_watch(self) -> bool:
        wanted = sum(not self._is_hopeless(m) for m in self._group.cache.informers.values())
        return len(self.transport.watches) < wanted

    def watch_error(self) -> TrimtabError | None:
        """Why a controller cannot see one of its kinds, if that will not pass by itself."""
        informers = self._group.cache.informers.values()
        return next((m.error for m in informers if self._is_hopeless(m) and not m.is_absent), None)

    def _is_hopeless(self, informer: SharedInformer) -> bool:
        if isinstance(informer.error, KindNotServed):
            own = informer.scope.kind.resource_type
            return self._network.server.catalog.named(own.api_version, own.kind) is None
        failing_for = self._clock.monotonic() - informer.failing_since
        return informer.error is not None and failing_for > _LONGEST_WATCH_FAILURE

    async def _once_opened(self, work: Callable[[], Awaitable[None]]) -> None:
        await self._held.opened.wait()
        await self._supervise(work)

    async def _supervise(self, work: Callable[[], Awaitable[None]]) -> None:
        current_time.set(self._clock.now)
        try:
            await work()
        except Exception as error:
            if not self.transport.is_dead:
                self._on_failure(error)

    def _note(self, outcome: Outcome) -> None:
        if self.transport.is_dead:
            return
        self._network.traffic += 1
        who, error = (outcome.controller, outcome.key), outcome.error
        self._runs[who] += 1
        if self._runs[who] > _MOST_RUNS_OF_A_KEY or self._runs.total() > _MOST_RUNS:
            self._endless = self._endless or outcome
        self._failing.pop(who, None)
        if error is None:
            return
        is_early = outcome.failures <= QUIET_CONFLICTS
        counts = is_terminal(error) or not (isinstance(error, self._retried) and is_early)
        if not is_terminal(error):
            self._failing[who] = counts
        if counts:
            error.add_note(f"in the run of {who[0]} for {who[1]}, caused by: {outcome.why}")
            self._errors.append(error)

    def _lose_patience(self, waited: float) -> None:
        """Time out or report a reconcile that waits too long for something outside the cluster."""
        for pool in self._group.pools:
            limit = pool.controller.timeout
            if pool.running and limit and waited >= min(limit, _PATIENCE_SECONDS):
                self._clock.advance(limit)
                self._network.traffic += 1
            elif pool.running and waited >= _PATIENCE_SECONDS:
                raise AssertionError(
                    f"{pool.controller.name} never settles: its run for {min(pool.running)} has"
                    f" waited {_PATIENCE_SECONDS} real seconds for something outside the cluster;"
                    " to wait, return Result(requeue_after=...)"
                )

    def _explain(self, outcome: Outcome) -> str:
        text = f"{outcome.controller} never settles: with no time passing it ran"
        if self._runs[outcome.controller, outcome.key] > _MOST_RUNS_OF_A_KEY:
            text += f" over {_MOST_RUNS_OF_A_KEY} times for {outcome.key}"
        else:
            text += f" over {_MOST_RUNS} times, for ever more objects"
        text += f", last because of: {outcome.why}"
        if outcome.result.requeue_after is not None:
            text += f"; it returns requeue_after={outcome.result.requeue_after}"
        store, changes = self._network.server.store, []
        for change in store.since(max(store.version - 4, store.oldest_version)):
            obj = change.new or change.old or {}
            what = "deleted" if not change.new else "created"
            if change.old and change.new:
                old, new = (with_metadata(each, **BOOKKEEPING) for each in (change.old, change.new))
                what = f"changed in {', '.join(map(dotted, changed_paths(old, new)))}"
            changes.append(f"\n  {obj['kind']} {key_of(obj)} was {what}")
        return f"{text}. The last changes:{''.join(changes)}"
