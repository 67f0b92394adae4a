"""Runs one controller: its workers, its sources, and what follows from each outcome."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import structlog

from trimtab.controller import errors, tracing
from trimtab.controller.cache.cache import Cache, View, get_from
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.cache.tracking import ReadTracker
from trimtab.controller.cache.watches import model_of
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.client import client_over
from trimtab.controller.client.entry import Key
from trimtab.controller.metrics import Metrics
from trimtab.controller.reconcile.context import NO_REQUEUE, Context, Reconciled, Result
from trimtab.controller.reconcile.controller import Controller, Source
from trimtab.controller.reconcile.daemons import Daemons
from trimtab.controller.reconcile.diagnostics import RewriteDetector, timing_steps
from trimtab.controller.reconcile.events import Recorder
from trimtab.controller.reconcile.inbox import LOW_PRIORITY, Inbox
from trimtab.controller.reconcile.metrics import ControllerMetrics
from trimtab.controller.reconcile.run import Run, is_terminal
from trimtab.controller.reconcile.selection import Selection
from trimtab.controller.reconcile.triggers import Trigger, as_key, explain, subscribe
from trimtab.controller.retrying import poll
from trimtab.controller.tasks import expire
from trimtab.controller.user_code import caught, report, text_of
from trimtab.controller.workqueue.metrics import measure_queue
from trimtab.controller.workqueue.queue import ControllerQueue
from trimtab.controller.workqueue.ratelimit import ExponentialBackoff, PerNamespace

if TYPE_CHECKING:
    from trimtab.controller.leaderelection.shards import Shards

QUIET_CONFLICTS = 10
_DENIAL_QUIET_SECONDS = _LAST_RESORT_SECONDS = 10
_SOURCE_BACKOFF = ExponentialBackoff(1, 60)
# The object's author can mend these errors, and so should see them as Events.
_WORTH_AN_EVENT = (errors.ModelMismatch, errors.NotOwned, errors.TerminalError)

log = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    controller: str
    key: Key
    why: str
    result: Result
    error: BaseException | None
    failures: int


class WorkerPool:
    def __init__(
        self,
        controller: Controller[Any],
        cache: Cache,
        recorder: Recorder,
        metrics: Metrics,
        namespace: str,
    ) -> None:
        self.controller = controller
        self.view = View(cache, controller.cached, controller.uncached)
        self.on_outcome: Callable[[Outcome], None] | None = None
        self._cache, self._recorder, self._namespace = cache, recorder, namespace
        self._clock = cache.connection.clock
        self._primary = cache.informers_for(controller.primary)
        self._needs = [(w, each) for w in controller.cached for each in cache.informers_for(w)]
        self._tracked = {each for watch in controller.reads for each in cache.informers_for(watch)}
        self._owns = [model_of(watch) for watch in controller.owns]
        self._anywhere = [model_of(watch) for watch in controller.owns if watch.anywhere]
        self._new_limiter = controller.rate_limiter or PerNamespace
        limiter, most = self._new_limiter(), controller.workers_per_namespace
        self.queue = ControllerQueue[Key](self._clock, limiter, attrgetter("namespace"), most)
        measure_queue(self.queue, metrics, controller.name, [0, LOW_PRIORITY])
        self._metrics = ControllerMetrics(metrics, controller.name, controller.workers)
        self._metrics.active.set_function(lambda: len(self.running))
        self._inbox = Inbox(self.queue)
        self._tracker = ReadTracker()
        self._rewrites = RewriteDetector(self._clock)
        self._stalled: dict[Key, None] = {}
        self._next_denial_log = float("-inf")
        self._may_work = asyncio.Event()
        self._may_work.set()
        self._is_paused = self._is_held = False
        # The keys whose last run lacked a role or a package, and their errors.
        self.lacking: dict[Key, BaseException] = {}
        self._workers: list[asyncio.Task[None]] = []
        # The keys that are running, each with the timeout that can cancel its run.
        self.running: dict[Key, asyncio.Timeout] = {}
        self.shards: Shards | None = None
        self._replay: Callable[[Callable[[Key], bool]], None] = lambda accepts: None
        # Other controllers' keys are either cached, and so replayed at a handover, or need no run.
        self._has_own_keys = bool(controller.sources) and controller.is_by_key
        # Keys that were due while this replica could not run them, and that no replay will bring.
        self._parked: set[Key] = set()
        self._cut_off: set[Key] = set()
        self._selection: Selection | None = None
        if controller.finalize and controller.finalizer:
            self._selection = Selection.of([e.scope for e in self._primary], controller.finalizer)
        self._took_up = asyncio.Event()
        self.daemons = Daemons(controller, self.view, recorder, namespace, self._tell_of_daemon)

    @property
    def is_idle(self) -> bool:
        """Whether only a timer or a change can give the pool more work."""
        return not self.running and not (self._may_work.is_set() and len(self.queue))

    async def run(self) -> None:
        controller = self.controller
        for watch, informer in self._needs:
            await (informer.synced_or_unserved if watch.optional else informer.synced).wait()
        is_ours = self.shards.is_open_for if self.shards else None
        self._replay = subscribe(controller, self._cache, self._tracker, self._inbox.add, is_ours)
        for informer in self.view.informers:
            informer.on_recovery.append(self.resume_stalled)
            informer.on_definition.append(partial(self._run_all, f"the CRD of {informer}"))
        async with aclosing(self.daemons), asyncio.TaskGroup() as tasks:
            self._workers = [tasks.create_task(self._work()) for _ in range(controller.workers)]
            for source in (*controller.sources, *[self._leavers] * bool(self._selection)):
                tasks.create_task(self._follow(source))
            log.info("the controller runs", controller=controller.name)
            await self._resync()

    async def drain(self) -> None:
        """Begin no further run, and wait for those in progress."""
        self.queue.shut_down()
        self._may_work.set()
        await self.daemons.aclose()
        if self._workers:
            await asyncio.wait(self._workers)

    def take_up(self, is_ours: Callable[[Key], bool]) -> None:
        """Queue the keys that `is_ours` accepts, which another replica held until now."""
        self._replay(is_ours)
        self._took_up.set()
        self._unpark(is_ours, "a handover")

    def go_on(self, is_ours: Callable[[Key], bool]) -> None:
        """Catch up on keys whose shard was in doubt. No other replica has held them meanwhile."""
        if self.controller.daemons:
            self._replay(is_ours)
        self._unpark(is_ours, "the end of a pause")

    def let_go(self, is_gone: Callable[[Key], bool]) -> None:
        """Free what was remembered for keys that are another replica's from now on."""
        self._tracker.forget_each(is_gone)
        if not self._has_own_keys:
            self._parked = {key for key in self._parked if not is_gone(key)}

    def _unpark(self, is_ours: Callable[[Key], bool], why: str) -> None:
        for key in list(filter(is_ours, self._parked)):
            self._parked.remove(key)
            self._inbox.add(key, Trigger(why), low=True)

    def cut_off(self, is_lost: Callable[[Key], bool]) -> int:
        """Cancel the work on keys that another replica may soon begin. Returns how much."""
        lost = list(filter(is_lost, self.running))
        for key in lost:
            self._cut_off.add(key)
            expire(self.running[key])
        return len(lost) + self.daemons.cancel(is_lost)

    def wind_down(self, is_leaving: Callable[[Key], bool]) -> bool:
        """Cancel the daemons of those keys, and return whether all work on them has ended."""
        return not (self.daemons.cancel(is_leaving) or any(map(is_leaving, self.running)))

    def pause(self) -> None:
        self._is_paused = True
        self._may_work.clear()
        self.daemons.cancel()

    def resume(self) -> None:
        self._is_paused = False
        self.hold(self._is_held)
        self.resume_stalled()

    def hold(self, is_held: bool) -> None:
        """Pause or resume for a supervisor, independently of the election's `pause`."""
        self._is_held = is_held
        if not (is_held or self._is_paused):
            if self.controller.daemons and not self._may_work.is_set():
                self._run_all("the end of a pause")
            self._may_work.set()
        elif not self.queue.is_shut_down:
            self._may_work.clear()
            self.daemons.cancel()

    def refusals(self) -> Iterator[errors.TrimtabError]:
        """The server's refusals of the kinds that the controller cannot work without."""
        for watch, informer in self._needs:
            is_spared = watch.optional and isinstance(informer.refusal, errors.KindNotServed)
            if informer.refusal and not is_spared:
                yield informer.refusal

    @property
    def primary_refusal(self) -> errors.TrimtabError | None:
        return next(filter(None, (informer.refusal for informer in self._primary)), None)

    def resume_stalled(self) -> None:
        """An outage is over, so the keys that it failed need not sit out their backoff."""
        stalled, self._stalled = self._stalled, {}
        if stalled:
            # The old limiter's booked retries would delay later retries.
            self.queue.limit_by(self._new_limiter())
        for key in stalled:
            self.queue.forget(key)
            self._inbox.add(key, Trigger("the end of an outage"))

    async def _resync(self) -> None:
        while self.controller.resync:
            await self._clock.sleep(self.controller.resync * random.uniform(0.9, 1))
            self._run_all("a resync")
        await asyncio.Event().wait()

    def _run_all(self, why: str) -> None:
        for informer in self._primary:
            for key in informer.source.store.entries:
                self._inbox.add(key, Trigger(why), low=True)

    async def _leavers(self) -> AsyncIterator[Key]:
        """The objects that left the selector before this replica worked on their keys."""
        assert self._selection
        while True:
            self._took_up.clear()
            async for key in self._selection.marked(Backend(self._cache.connection)):
                if not any(key in each.source.store.entries for each in self._primary):
                    yield key
            await self._took_up.wait()

    async def _follow(self, source: Source) -> None:
        failures, trigger = 0, Trigger(f"the source {getattr(source, '__name__', '')}".strip())

        async def read() -> None:
            nonlocal failures
            async for key in source():
                self._inbox.add(as_key(key), trigger)
                failures = 0

        def pause(error: BaseException | None) -> float:
            nonlocal failures
            assert error is not None
            report(log, "a source failed; will restart it", error, controller=self.controller.name)
            failures += 1
            return _SOURCE_BACKOFF.delay(source, failures - 1, 0)

        await poll(lambda: caught(read()), pause, until=lambda e: e is None, clock=self._clock)

    async def _work(self) -> None:
        async for key in self.queue:
            try:
                await self._may_work.wait()
                if self.shards and not self.shards.admits(key):
                    self._pass_over(key)
                elif not self.queue.is_shut_down:
                    await self._run(key)
            finally:
                self.queue.done(key)

    def _pass_over(self, key: Key) -> None:
        self._inbox.drop(key)
        self.lacking.pop(key, None)
        self._tracker.forget(key)
        self.queue.forget(key)
        if self._has_own_keys or (self.shards and self.shards.is_open_for(key)):
            self._parked.add(key)

    async def _run(self, key: Key) -> None:
        triggers, echoes = self._inbox.begin(key)
        self._tracker.forget(key)
        was_stalled = key in self._stalled
        self._stalled.pop(key, None)
        run = self._new_run(key, partial(explain, triggers))
        began = self._clock.monotonic()
        if self.shards:
            self.shards.fence_for(key)
        attempt = self._attempt(run)
        if tracing.is_on():
            attempt = tracing.in_new_trace(*self._span_of(run), attempt)
        end = await caught(attempt)
        if self.controller.daemons:
            await self._start_daemons(key)
        result, error = (end, None) if isinstance(end, Result) else (NO_REQUEUE, end)
        self._metrics.seconds.observe(self._clock.monotonic() - began)
        self.lacking.pop(key, None)
        try:
            if error is None:
                self._succeed(key, result)
                if was_stalled and run.cached.writes:
                    self.resume_stalled()
                if run.cached.writes:
                    self._rewrites.inspect(triggers, echoes, run)
            else:
                self._fail(key, error, run)
        except BaseException as second:
            # User code runs here too: the rate limiter, the log's processors and the result.
            report(run.ctx.log, "cannot handle the end of a run", second)
            self.queue.add(key, after=_LAST_RESORT_SECONDS)
        self._inbox.finish(key, run.cached.writes, failed=error is not None)
        if not run.reconciled.uid:
            self._inbox.forget(key)
        if self.on_outcome:
            name, failures = self.controller.name, self.queue.failures(key)
            self.on_outcome(Outcome(name, key, run.ctx.why, result, error, failures))
        # The error's traceback holds this frame, and that cycle would keep the run in memory.
        del end, error

    def _new_run(self, key: Key, why: Callable[[], str]) -> Run:
        cached = CachedBackend(self.view, self._tracked, partial(self._tracker.note, key))
        client = client_over(cached, key.namespace or self._namespace, self.controller.name)
        kind, reconciled = self.controller.kind, Reconciled()
        ctx = Context(client, why, self._recorder, kind, key, self._owns, reconciled)
        owned = self._owns, self._anywhere
        return Run(self.controller, key, cached, *owned, ctx, reconciled, self._selection)

    def _span_of(self, run: Run) -> tuple[str, dict[str, str]]:
        name = self.controller.name
        attributes = {"trimtab.controller": name, "trimtab.why": run.ctx.why}
        attributes |= {"k8s.namespace.name": run.key.namespace, "k8s.object.name": run.key.name}
        return f"reconcile {name}", attributes

    async def _start_daemons(self, key: Key) -> None:
        entry = await caught(get_from(self._primary, key))
        is_ours = not self.shards or self.shards.admits(key)
        if isinstance(entry, BaseException):
            self.queue.add(key, after=_LAST_RESORT_SECONDS)
        elif entry and is_ours and self._may_work.is_set() and not self.queue.is_shut_down:
            self.daemons.start(entry)

    def _tell_of_daemon(self, why: str, key: Key, error: BaseException | None, count: int) -> None:
        if self.on_outcome:
            name = f"{why} of {self.controller.name}"
            self.on_outcome(Outcome(name, key, "its object", NO_REQUEUE, error, count))

    async def _attempt(self, run: Run) -> Result:
        def on_block(took: float) -> None:
            fix = "move blocking calls into `await asyncio.to_thread(...)`"
            run.ctx.log.warning("the reconcile blocked the loop", seconds=round(took, 1), fix=fix)

        seconds, timer = self.controller.timeout, None
        try:
            async with asyncio.timeout(None) as limit:
                self.running[run.key] = limit
                if seconds:
                    timer = self._clock.call_later(seconds, partial(expire, limit))
                entry = await get_from(self._primary, run.key)
                if self.controller.daemons:
                    await self.daemons.retire(run.key, entry)
                return await timing_steps(run.reconcile(entry), on_block)
        except TimeoutError:
            if not limit.expired():
                raise
            if run.key in self._cut_off:
                raise errors.NotLeader("the run was cancelled, as its shard is lost") from None
            self._metrics.timeouts.inc()
            raise TimeoutError(f"the reconcile was cancelled after {seconds} s") from None
        finally:
            del self.running[run.key]
            self._cut_off.discard(run.key)
            if timer:
                timer.cancel()

    def _succeed(self, key: Key, result: Result) -> None:
        self.queue.forget(key)
        self._metrics.results["success" if result.requeue_after is None else "requeue_after"].inc()
        if result.requeue_after is not None:
            self.queue.add(key, after=result.requeue_after)

    def _fail(self, key: Key, error: BaseException, run: Run) -> None:
        text = text_of(error)
        if isinstance(error, ImportError) or errors.lacks_a_role(error):
            # Store a copy, since the error's traceback would keep the whole run in memory.
            kind = ImportError if isinstance(error, ImportError) else errors.Forbidden
            self.lacking[key] = kind(text)
        if isinstance(error, errors.Conflict) and self.queue.failures(key) < QUIET_CONFLICTS:
            self._metrics.results["requeue"].inc()
            self.queue.retry(key)
            return
        self._metrics.results["error"].inc()
        self._metrics.errors.inc()
        if isinstance(error, _WORTH_AN_EVENT) and run.reconciled.uid:
            run.ctx.event(type(error).__name__, text, warning=True)
        if is_terminal(error):
            self._metrics.terminal.inc()
            run.ctx.log.error("the reconcile failed for good", error=text)
            return
        delay = round(self.queue.retry(key), 3)
        if errors.is_outage(error):
            self._stalled[key] = None
            if not isinstance(error, errors.NotLeader):
                self._cache.outage.failed(error)
        elif errors.lacks_a_role(error):
            # A missing role fails every object alike, and comes back for all at once.
            self._stalled[key] = None
            if self._clock.monotonic() >= self._next_denial_log:
                self._next_denial_log = self._clock.monotonic() + _DENIAL_QUIET_SECONDS
                run.ctx.log.error("the reconcile failed", error=text, retry_in=delay)
        elif isinstance(error, errors.TrimtabError):
            run.ctx.log.error("the reconcile failed", error=text, retry_in=delay)
        else:
            self._metrics.panics.inc()
            report(run.ctx.log, "the reconcile failed", error, retry_in=delay)
