"""Starts a manager's parts in order, and stops them in reverse order."""

import asyncio
import ssl
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog

from trimtab.controller.addresses import is_on
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.client import Client, client_over, connection_of
from trimtab.controller.errors import Forbidden, NotLeader
from trimtab.controller.manager.dependencies import Held
from trimtab.controller.manager.health import Check, dead_informers, unsynced_informers
from trimtab.controller.manager.settings import Settings
from trimtab.controller.reconcile.group import ControllerGroup
from trimtab.controller.rest.connection import Connection, own_fence
from trimtab.controller.tasks import cancel, unless

# These are imported on use, so that a manager with no Lease starts without them.
if TYPE_CHECKING:
    from trimtab.controller.leaderelection.election import Election
    from trimtab.controller.leaderelection.shards import Shards

# These waits and the release of the Leases must fit in a pod's default 30 s of grace.
DRAIN_SECONDS, _FLUSH_SECONDS = 20, 2

log = structlog.get_logger()


class Lifecycle:
    """One run of a manager."""

    def __init__(self, settings: Settings, client: Client) -> None:
        self._settings, self._client = settings, client
        connection = connection_of(client)
        self._clock = connection.clock
        self._group = ControllerGroup(client, settings.controllers, settings.namespaces)
        self._metrics = self._group.metrics
        # A standby must write too, to take the Lease and to serve webhooks, so it skips the fence.
        unfenced = Connection(connection.transport, self._clock)
        self._unfenced = client_over(Backend(unfenced), client.namespace, client.field_manager)
        count = partial(self._metrics.count_request, connection.transport.host)
        connection.on_reply = unfenced.on_reply = count
        pools = self._group.pools
        self._sharded = [each for each in pools if settings.shards and each.controller.sharded]
        self._unsharded = [each for each in pools if each not in self._sharded]
        self._shards = self._divide(settings.shards) if settings.shards else None
        self._election = self._elect() if settings.leader_election or self._shards else None
        self._deposed: NotLeader | None = None
        self._also_awaited: list[asyncio.Event] = []
        self._stack = AsyncExitStack()
        self._tasks = asyncio.TaskGroup()

    async def run(self, started: asyncio.Event, stopping: asyncio.Event) -> None:
        if not await unless(stopping, self._reach_server()):
            return
        held = Held(self._settings.dependencies)
        with held.visible():
            holding = asyncio.create_task(held.run())
            # If a dependency fails, the manager stops, and `cancel` raises the error.
            holding.add_done_callback(lambda _: stopping.set())
            try:
                if await unless(stopping, _awaiting(held.opened.wait())):
                    await self._work(started, stopping)
            finally:
                await cancel(holding)

    async def _work(self, started: asyncio.Event, stopping: asyncio.Event) -> None:
        try:
            async with self._tasks, self._stack:
                await self._start_all(started, stopping)
                await stopping.wait()
                log.info("stopping", manager=self._settings.name)
                is_drained = await self._drain()
        except ExceptionGroup as errors:
            raise _first_of(errors) from _first_of(errors).__cause__
        # A cancelled run may have a write under way, so its Lease is left to expire.
        if is_drained:
            await asyncio.gather(*(e.release() for e in (self._election, self._shards) if e))
        if self._deposed:
            raise self._deposed

    def _divide(self, count: int) -> "Shards":
        from trimtab.controller.leaderelection.shards import Shards
        from trimtab.controller.reconcile.division import divide

        name = self._settings.name
        shards = Shards(self._unfenced, name, count, self._sharded)
        for pool in self._sharded:
            pool.shards = shards
        divide(self._group.cache, self._group.pools, shards.keeps)
        held = self._metrics.gauge("trimtab_shards_held", "Shards that it works on.", name=name)
        held.set_function(lambda: shards.held)
        return shards

    def _elect(self) -> "Election":
        from trimtab.controller.leaderelection.election import Election

        def on_change(may_work: bool) -> None:
            for pool in self._unsharded:
                (pool.resume if may_work else pool.pause)()

        identity = self._shards.members.identity if self._shards else ""
        election = Election(self._unfenced, self._settings.name, on_change, identity=identity)
        connection_of(self._client).fence = lambda: (own_fence.get() or election.fence)()
        help, name = "Whether this replica leads.", self._settings.name
        leading = self._metrics.gauge("leader_election_master_status", help, name=name)
        leading.set_function(lambda: election.is_leading)
        return election

    async def _reach_server(self) -> None:
        """Fail now on a wrong address or credential. The informers would retry it as an outage."""
        with suppress(Forbidden):
            await self._client.request("GET", "/version")

    async def _start_all(self, started: asyncio.Event, stopping: asyncio.Event) -> None:
        informers = self._group.cache.informers.values()
        live: dict[str, Check] = {"informers": partial(dead_informers, informers, self._clock)}
        ready: dict[str, Check] = {"caches": partial(unsynced_informers, informers)}
        if supervisor := self._settings.supervisor:
            for informer in informers:
                informer.on_refusal = supervisor.review
            supervisor.attach(self._group)
            self._start(supervisor.run(self._client))
        # Webhooks start before the caches, because listing a kind may need its conversion webhook.
        if self._settings.webhooks or (supervisor and supervisor.unmade):
            ready["webhooks"] = await self._serve_webhooks()
        elif supervisor:
            # Only a manager without webhooks may turn unready for this reason, because the API
            # server refuses the webhooks' objects while no replica is ready.
            ready["features"] = supervisor.problem
        if is_on(self._settings.health_address) or is_on(self._settings.metrics_address):
            await self._serve_probes(live, ready)
        self._start(self._run_cache())
        leading = self._start(self._lead())
        if self._election:
            self._start(self._keep_lease(self._election, leading, stopping))
        if self._shards:
            self._start(self._shards.run())
        self._working = [leading, self._start(self._group.run_controllers(self._sharded))]
        self._start(self._announce(started))

    async def _keep_lease(
        self, election: "Election", leading: asyncio.Task[None], stopping: asyncio.Event
    ) -> None:
        try:
            await election.run()
        except NotLeader as error:
            if not self._shards:
                raise
            # Stop gracefully. After an abrupt exit, its shards would idle until their Leases end.
            leading.cancel()
            self._deposed = error
            stopping.set()

    async def _run_cache(self) -> None:
        if self._shards:
            # This task writes only Events. They belong to runs of any shard, so no fence applies.
            own_fence.set(lambda: None)
        await self._group.run_cache()

    async def _serve_webhooks(self) -> Check:
        # Imported on use, because it loads models and cryptography that only webhooks need.
        from trimtab.controller.webhooks.server import WebhookServer

        supervisor = self._settings.supervisor
        excuse, unmade = (supervisor.excuse, supervisor.unmade) if supervisor else (None, "")
        server = WebhookServer(self._settings, self._unfenced, self._metrics, excuse, unmade)
        for route in self._settings.routes:
            await self._stack.enter_async_context(route.lifespan())
        await self._stack.enter_async_context(server.listening())
        self._start(server.keep_certificate())
        self._also_awaited.append(server.answered)
        return server.problem

    async def _serve_probes(self, live: dict[str, Check], ready: dict[str, Check]) -> None:
        # Imported on use, because loading a web server takes a third of the time to start.
        from trimtab.controller.listening import listening
        from trimtab.controller.manager import probes
        from trimtab.controller.manager.metrics_access import MetricsAccess

        own, routes = self._settings, dict[str, list[Any]]()
        access = MetricsAccess(self._unfenced) if own.metrics_secure else None
        for address, more in (
            (own.health_address, probes.health_routes(live, ready)),
            (own.metrics_address, probes.metrics_routes(self._metrics, access)),
        ):
            if address and is_on(address):
                routes.setdefault(address, []).extend(more)
        for address, served in routes.items():
            tls = self._metrics_tls() if access and address == own.metrics_address else None
            server = listening("probes or metrics", address, served, tls)
            await self._stack.enter_async_context(server)

    def _metrics_tls(self) -> ssl.SSLContext:
        from trimtab.controller.webhooks import pki
        from trimtab.controller.webhooks.serving import ServingCertificate

        certificate, name = ServingCertificate("metrics", self._metrics), self._settings.name
        if folder := self._settings.metrics_certificates:
            certificate.read(Path(folder))
            self._start(certificate.follow(Path(folder), self._clock))
        else:
            certificate.use(pki.issue(pki.new_authority("self-signed"), name, hosts=["localhost"]))
        return certificate.context

    async def _lead(self) -> None:
        if self._election:
            await self._election.won.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._group.run_controllers(self._unsharded))
            for service in self._settings.services:
                tasks.create_task(_awaiting(service(self._client)))
            if self._settings.supervisor:
                tasks.create_task(self._settings.supervisor.lead(self._client))

    async def _announce(self, started: asyncio.Event) -> None:
        await self._group.answered()
        for event in self._also_awaited:
            await event.wait()
        started.set()

    async def _drain(self) -> bool:
        drained = asyncio.Event()
        draining = self._start(self._group.drain())
        draining.add_done_callback(lambda _: drained.set())
        await self._clock.wait(drained, DRAIN_SECONDS)
        if not (is_drained := draining.done()):
            busy = [str(key) for pool in self._group.pools for key in pool.running]
            log.warning("cancelling runs that did not end in time", objects=busy)
        await asyncio.gather(*map(_end, self._working))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._group.recorder.flushed.wait(), _FLUSH_SECONDS)
        return is_drained

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._tasks.create_task(work)
        self._stack.push_async_callback(_end, task)
        return task


async def _awaiting(work: Any) -> None:
    await work


async def _end(task: asyncio.Task[None]) -> None:
    """Cancel `task` and wait for it. If it failed, its `TaskGroup` raises the error."""
    task.cancel()
    await asyncio.wait([task])


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
