"""Divides the keys among the live replicas. A shard is a Lease, held as a leader holds its own."""

import asyncio
import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import structlog

from trimtab.apis.coordination.v1 import Lease
from trimtab.controller.cache.cache import View
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.client.entry import Key
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.client.store import Change
from trimtab.controller.errors import NotLeader
from trimtab.controller.leaderelection.election import Election, write_seconds
from trimtab.controller.leaderelection.members import Members
from trimtab.controller.rest.connection import own_fence
from trimtab.controller.retrying import poll

HANDOVER_SECONDS = 20
_POLL_SECONDS = 0.02

log = structlog.get_logger()


def is_lease_of_shards(manager: str, lease: str) -> bool:
    return lease.startswith((f"{manager}-shard-", f"{manager}-member-"))


class Sharded(Protocol):
    """The workers of a controller whose keys are divided among the replicas."""

    view: View

    def wind_down(self, is_leaving: Callable[[Key], bool]) -> bool: ...
    def take_up(self, is_ours: Callable[[Key], bool]) -> None: ...
    def cut_off(self, is_lost: Callable[[Key], bool]) -> int: ...
    def go_on(self, is_ours: Callable[[Key], bool]) -> None: ...
    def let_go(self, is_gone: Callable[[Key], bool]) -> None: ...


class Shards:
    """`client` must have no fence."""

    def __init__(self, client: Client, name: str, count: int, pools: Sequence[Sharded]) -> None:
        self._client, self._clock = client, connection_of(client).clock
        self._name, self._count, self._pools = name, count, pools
        self._leases = SharedInformer(connection_of(client), Scope(Lease, client.namespace))
        self._leases.optional = False
        self.members = Members(client, name, count, self._leases)
        self._leases.listeners.append(self._note)
        self._elections: dict[int, Election] = {}
        self._news = [asyncio.Event() for _ in range(count)]
        # For each shard, when the writes of its cancelled runs can no longer be under way.
        self._harmless_at = [-math.inf] * count
        self._informers = {informer for each in pools for informer in each.view.informers}
        # A shard's objects are kept from before it opens until its last run has ended.
        self._kept: set[int] = set()
        # The keys of these shards are queued, and may run while the shard's Lease is not in doubt.
        self._open: set[int] = set()
        self._taking_up = asyncio.Lock()

    @property
    def held(self) -> int:
        return sum(self._elections[shard].is_leading for shard in self._open)

    def of(self, key: Key) -> int:
        return zlib.crc32(str(key).encode()) % self._count

    def is_open_for(self, key: Key) -> bool:
        return self.of(key) in self._open

    def keeps(self, key: Key) -> bool:
        return self.of(key) in self._kept

    def admits(self, key: Key) -> bool:
        shard = self.of(key)
        return shard in self._open and self._elections[shard].is_leading

    def fence_for(self, key: Key) -> None:
        """Let the current task write only until this replica next loses the key's shard."""
        own_fence.set(self._elections[self.of(key)].fence)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._leases.run())
            tasks.create_task(self.members.run())
            for shard in range(self._count):
                tasks.create_task(self._keep(shard))

    async def release(self) -> None:
        """Let other replicas take the shards at once. Call it only when all work has ended."""
        await asyncio.gather(*map(self._release, self._elections))
        await self.members.leave()

    async def _release(self, shard: int) -> None:
        if (seconds := self._harmless_at[shard] - self._clock.monotonic()) > 0:
            await self._clock.sleep(seconds)
        await self._elections[shard].release()

    def _note(self, change: Change) -> None:
        if not (change.old and change.new) or change.entry.key.name == self._name:
            for each in self._news:
                each.set()

    async def _keep(self, shard: int) -> None:
        while True:
            election = self._elections[shard] = Election(
                self._client,
                f"{self._name}-shard-{shard}",
                partial(self._on_change, shard),
                identity=self.members.identity,
                leases=self._leases,
                may_take=partial(self.members.is_mine, shard),
            )
            is_drained = False
            try:
                async with asyncio.TaskGroup() as tasks:
                    holding = tasks.create_task(election.run())
                    await self._serve(shard, election)
                    is_drained = await self._drain(shard)
                    holding.cancel()
            except* NotLeader:
                log.warning("another replica has taken a shard", shard=shard)
            self._open.discard(shard)
            self._on_change(shard, False)
            self._kept.discard(shard)
            if is_drained:
                await self._release(shard)
            self._free(shard)

    async def _serve(self, shard: int, election: Election) -> None:
        await election.won.wait()
        async with asyncio.TaskGroup() as tasks:
            # The first of several replicas that start together must not load all their shards.
            opening = tasks.create_task(self._open_up(shard))
            while self.members.is_mine(shard):
                self._news[shard].clear()
                await self._news[shard].wait()
            opening.cancel()

    async def _open_up(self, shard: int) -> None:
        self._kept.add(shard)
        # List again, so that the first runs see all that the shard's last holder wrote.
        await asyncio.gather(*(each.list_again() for each in self._informers))
        # Each shard walks the whole cache. They take turns, so that Leases are renewed in between.
        async with self._taking_up:
            self._open.add(shard)
            for pool in self._pools:
                pool.take_up(self._is_in(shard))
            await asyncio.sleep(0)

    async def _drain(self, shard: int) -> bool:
        self._open.discard(shard)

        async def is_idle() -> bool:
            busy = [each for each in self._pools if not each.wind_down(self._is_in(shard))]
            return not busy

        return await poll(is_idle, _POLL_SECONDS, patience=HANDOVER_SECONDS, clock=self._clock)

    def _free(self, shard: int) -> None:
        for informer in self._informers:
            informer.narrow()
        for pool in self._pools:
            pool.let_go(self._is_in(shard))

    def _on_change(self, shard: int, is_held: bool) -> None:
        if not is_held:
            if sum(each.cut_off(self._is_in(shard)) for each in self._pools):
                self._harmless_at[shard] = self._clock.monotonic() + write_seconds()
        elif shard in self._open:
            # A renewal succeeds only if nobody else has held the Lease, so no list is needed.
            for pool in self._pools:
                pool.go_on(self._is_in(shard))

    def _is_in(self, shard: int) -> Callable[[Key], bool]:
        return lambda key: self.of(key) == shard
