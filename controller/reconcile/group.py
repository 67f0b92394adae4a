"""Wires controllers to a cache and an event recorder, without ports, Leases or signals."""

import asyncio
from collections.abc import Sequence
from typing import Any

from trimtab.controller.cache.cache import Cache
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.metrics import Metrics
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.reconcile.events import Recorder
from trimtab.controller.reconcile.workers import WorkerPool


class ControllerGroup:
    """Run `run_cache` and `run_controllers` as tasks. Cancelling both is as good as a crash."""

    def __init__(
        self,
        client: Client,
        controllers: Sequence[Controller[Any]],
        namespaces: Sequence[str] = (),
        metrics: Metrics | None = None,
    ) -> None:
        self.metrics = metrics or Metrics()
        self.cache = Cache(connection_of(client), namespaces)
        self.recorder = Recorder(connection_of(client))
        self.pools = [
            WorkerPool(controller, self.cache, self.recorder, self.metrics, client.namespace)
            for controller in controllers
        ]

    async def run_cache(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.recorder.run())
            for informer in self.cache.informers.values():
                tasks.create_task(informer.run())

    async def run_controllers(self, pools: Sequence[WorkerPool] | None = None) -> None:
        """Each pool starts once its own kinds are synced, so a missing CRD holds up no other."""
        async with asyncio.TaskGroup() as tasks:
            for pool in self.pools if pools is None else pools:
                tasks.create_task(pool.run())

    async def answered(self) -> None:
        """Wait until each kind has been listed, or has failed to be."""
        for informer in self.cache.informers.values():
            await informer.answered.wait()

    async def drain(self) -> None:
        await asyncio.gather(*(pool.drain() for pool in self.pools))
