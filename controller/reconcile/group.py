"""The parts that make controllers work, wired together. It knows no ports, leases or signals."""

import asyncio
from collections.abc import Sequence
from typing import Any

from trimtab.controller.cache.cache import Cache
from trimtab.controller.client.client import Client
from trimtab.controller.metrics import Metrics
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.reconcile.events import Recorder
from trimtab.controller.reconcile.workers import Runner


class Operation:
    """Run `run_cache` and `run_controllers` as tasks. Cancelling both is as good as a crash."""

    def __init__(
        self,
        client: Client,
        controllers: Sequence[Controller[Any]],
        namespaces: Sequence[str] = (),
        metrics: Metrics | None = None,
    ) -> None:
        self.metrics = metrics or Metrics()
        self.cache = Cache(client._connection, namespaces)
        self.recorder = Recorder(client._connection)
        self.runners = [
            Runner(controller, self.cache, self.recorder, self.metrics, client.namespace)
            for controller in controllers
        ]

    async def run_cache(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.recorder.run())
            for mirror in self.cache.mirrors.values():
                tasks.create_task(mirror.run())

    async def run_controllers(self, runners: Sequence[Runner] | None = None) -> None:
        """Each starts once its own kinds are synced, so a missing CRD holds up no other."""
        async with asyncio.TaskGroup() as tasks:
            for runner in self.runners if runners is None else runners:
                tasks.create_task(runner.run())

    async def answered(self) -> None:
        """Wait until each kind has been listed, or has failed to be."""
        for mirror in self.cache.mirrors.values():
            await mirror.answered.wait()

    async def drain(self) -> None:
        await asyncio.gather(*(runner.drain() for runner in self.runners))
