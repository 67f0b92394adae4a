"""The tasks that run for as long as their objects live, and this replica works on them."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from trimtab.controller.cache.cache import View
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.client.client import client_over
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.misfits import fitting
from trimtab.controller.reconcile.context import Context, Reconciled
from trimtab.controller.reconcile.controller import Controller, Daemon
from trimtab.controller.reconcile.events import Recorder
from trimtab.controller.reconcile.run import is_terminal
from trimtab.controller.user_code import caught, report, text_of
from trimtab.controller.workqueue.ratelimit import ExponentialBackoff

_BACKOFF = ExponentialBackoff(1, 60)
# A daemon that ran for this long before it failed is restarted as after a first failure.
_HEALTHY_SECONDS = 60
_END_SECONDS = 20


class _Started(msgspec.Struct):
    """The daemons of one generation of one object."""

    uid: str
    generation: int
    tasks: list[asyncio.Task[None]]
    is_cancelled: bool = False

    @property
    def has_ended(self) -> bool:
        return all(task.done() for task in self.tasks)


class Daemons:
    """`on_news` is told a daemon's name, key, error and failures when it fails and restarts."""

    def __init__(
        self,
        controller: Controller[Any],
        view: View,
        recorder: Recorder,
        namespace: str,
        on_news: Callable[[str, Key, BaseException | None, int], None],
    ) -> None:
        self._controller, self._clock = controller, view.cache.connection.clock
        self._view, self._recorder, self._namespace = view, recorder, namespace
        self._on_news = on_news
        self._started: dict[Key, _Started] = {}

    def start(self, entry: Entry) -> None:
        """Start the object's daemons, unless they were started and have not been retired."""
        if entry.deleting or entry.key in self._started:
            return
        own = self._controller
        # What a daemon does outside the cluster must not escape the object's cleanup.
        if own.finalize and own.finalizer not in entry.metadata().get("finalizers", ()):
            return
        if fitting(own.kind, entry.json) is not None:
            tasks = [asyncio.create_task(self._keep(each, entry)) for each in own.daemons]
            self._started[entry.key] = _Started(entry.uid, entry.generation, tasks)

    async def retire(self, key: Key, entry: Entry | None) -> None:
        """End the daemons of `key` and wait for them, unless they are those of `entry`."""
        if (started := self._started.get(key)) is None:
            return
        same = entry and (entry.uid, entry.generation) == (started.uid, started.generation)
        if entry and same and not (entry.deleting or started.is_cancelled):
            return
        self._cancel(key, started)
        if not started.has_ended:
            ended = asyncio.Event()
            for task in started.tasks:
                task.add_done_callback(lambda _: ended.set() if started.has_ended else None)
            await self._clock.wait(ended, _END_SECONDS)
        if not started.has_ended:
            raise TimeoutError(f"a daemon still runs {_END_SECONDS} s after it was cancelled")
        self._forget(key, started)

    def cancel(self, is_lost: Callable[[Key], bool] = lambda key: True) -> int:
        """Returns the number of objects whose daemons were still running."""
        lost = [(key, each) for key, each in self._started.items() if is_lost(key)]
        for key, started in lost:
            self._cancel(key, started)
        return sum(not started.has_ended for _, started in lost)

    async def aclose(self) -> None:
        self.cancel()
        if tasks := [task for each in self._started.values() for task in each.tasks]:
            await asyncio.wait(tasks)

    def _cancel(self, key: Key, started: _Started) -> None:
        # A second cancellation would interrupt the daemon's own cleanup.
        if not started.is_cancelled:
            started.is_cancelled = True
            for task in started.tasks:
                task.cancel()
                task.add_done_callback(lambda _: self._forget(key, started))

    def _forget(self, key: Key, started: _Started) -> None:
        if started.has_ended and self._started.get(key) is started:
            del self._started[key]

    def _new_context(self, entry: Entry, why: str) -> Context:
        cached, own = CachedBackend(self._view, (), lambda informer, query: None), self._controller
        # A run needs the list of its writes. A daemon's list would only grow.
        cached.writes = deque(maxlen=0)
        client = client_over(cached, entry.key.namespace or self._namespace, own.name)
        reconciled = Reconciled(entry.uid, is_daemon=True)
        return Context(client, lambda: why, self._recorder, own.kind, entry.key, (), reconciled)

    async def _keep(self, function: Daemon[Any], entry: Entry) -> None:
        name, failures = f"the daemon {getattr(function, '__name__', '')}".strip(), 0

        async def call(ctx: Context) -> None:
            await function(entry.decode(self._controller.kind), ctx)

        while True:
            ctx, began = self._new_context(entry, name), self._clock.monotonic()
            if (error := await caught(call(ctx))) is None:
                return
            failures = 1 if self._clock.monotonic() - began > _HEALTHY_SECONDS else failures + 1
            self._on_news(name, entry.key, error, failures)
            ctx.event("DaemonFailed", f"{name}: {text_of(error, typed=True)}", warning=True)
            if is_terminal(error):
                report(ctx.log, "the daemon failed for good", error)
                return
            delay = _BACKOFF.delay(entry.key, failures - 1, 0)
            report(ctx.log, "the daemon failed", error, retry_in=delay)
            try:
                await self._clock.sleep(delay)
            finally:
                self._on_news(name, entry.key, None, failures)
