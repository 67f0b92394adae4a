"""Leader election on a Lease, with a fence that no write passes once the Lease is in doubt."""

import asyncio
import math
import socket
import uuid
from collections.abc import Callable
from contextlib import suppress

import structlog

from trimtab.apis import ObjectMeta
from trimtab.apis.coordination.v1 import Lease, LeaseSpec
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.client.entry import Key
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.client.store import Change
from trimtab.controller.clock import Timer
from trimtab.controller.errors import (
    AlreadyExists,
    Conflict,
    NotFound,
    NotLeader,
    TrimtabError,
    is_outage,
)

# Others wait LEASE_SECONDS from when they saw a renewal. The leader stops writing RENEW_DEADLINE
# after it sent that renewal, which leaves the difference for writes that are under way.
LEASE_SECONDS, RENEW_DEADLINE, RETRY_SECONDS = 15, 10, 2

log = structlog.get_logger()


def write_seconds() -> float:
    """How long a write that is under way is given to arrive."""
    return LEASE_SECONDS - RENEW_DEADLINE


def new_identity() -> str:
    return f"{socket.gethostname()}_{uuid.uuid4()}"


class Election:
    """`client` must have no fence. `on_change` is told whether this replica may work.

    `leases` is a running informer that covers this Lease. `may_take` is asked again whenever a
    Lease of that informer is created or deleted.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        on_change: Callable[[bool], None] = lambda may_work: None,
        *,
        identity: str = "",
        leases: SharedInformer | None = None,
        may_take: Callable[[], bool] = lambda: True,
    ) -> None:
        self.identity = identity or new_identity()
        self._leases, self._may_take = leases, may_take
        self.won = asyncio.Event()
        self._client, self._clock = client, connection_of(client).clock
        self._key = Key(client.namespace, name)
        self._on_change = on_change
        self._deadline = -math.inf
        self._pause: Timer | None = None
        self._last_error = ""

    @property
    def is_leading(self) -> bool:
        return self._clock.monotonic() < self._deadline

    def fence(self) -> None:
        if not self.is_leading:
            raise NotLeader(f"no write is sent without the lease {self._key}")

    async def run(self) -> None:
        """Win the Lease and keep it. Raises `NotLeader` once another replica holds it."""
        try:
            log.info("waiting for the lease", lease=str(self._key), identity=self.identity)
            lease = await self._win()
            log.info("won the lease", lease=str(self._key))
            self.won.set()
            while True:
                # Once the Lease has lapsed, all work waits for the next renewal.
                await self._clock.sleep(RETRY_SECONDS if self.is_leading else RETRY_SECONDS / 4)
                lease = await self._renew(lease)
        finally:
            self._deadline = -math.inf
            if self._pause:
                self._pause.cancel()

    async def release(self) -> None:
        """Let a standby in at once. Call it only when all work has ended."""
        with suppress(TrimtabError, TimeoutError):
            async with asyncio.timeout(RENEW_DEADLINE / 2):
                # A renewal that was cut off may still land between the read and the write.
                while (lease := await self._read()) and self._holds(lease):
                    lease.spec.holder_identity, lease.spec.lease_duration_seconds = "", 1
                    with suppress(Conflict):
                        await self._client.update(lease)

    async def _win(self) -> Lease:
        if self._leases:
            return await self._await_turn(self._leases)
        informer = SharedInformer(connection_of(self._client), Scope(Lease).only(self._key))
        informer.optional = False
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(informer.run())
            lease = await self._await_turn(informer)
            watching.cancel()
        return lease

    async def _await_turn(self, informer: SharedInformer) -> Lease:
        changed = asyncio.Event()

        def listener(change: Change) -> None:
            if change.entry.key == self._key or not (change.old and change.new):
                changed.set()

        await informer.synced.wait()
        informer.listeners.append(listener)
        try:
            return await self._take_when_free(informer, changed)
        finally:
            informer.listeners.remove(listener)

    async def _take_when_free(self, informer: SharedInformer, changed: asyncio.Event) -> Lease:
        seen, free_at = None, -math.inf
        while True:
            changed.clear()
            entry = informer.source.store.entries.get(self._key)
            lease = entry.decode(Lease) if entry else None
            # Timed by our own clock, since the holder's may differ. When a Lease is deleted, its
            # holder may not know yet, so the wait goes on.
            if lease and lease.spec != seen:
                seen = lease.spec.model_copy()
                is_taken = seen.holder_identity and not self._holds(lease)
                seconds = (seen.lease_duration_seconds or LEASE_SECONDS) if is_taken else 0
                free_at = self._clock.monotonic() + seconds
            if seen and seen.holder_identity and informer.error and is_outage(informer.error):
                # The holder cannot renew during an outage either. It gets the first turn after it,
                # which spares it a restart and its successor a run of every key.
                free_at = max(free_at, self._clock.monotonic() + 2 * RETRY_SECONDS)
            wait = free_at - self._clock.monotonic()
            if wait <= 0 and self._may_take() and (won := await self._take(lease)):
                return won
            await self._clock.wait(changed, min(wait, RETRY_SECONDS) if wait > 0 else RETRY_SECONDS)

    async def _take(self, lease: Lease | None) -> Lease | None:
        transitions = 0
        if lease:
            transitions = (lease.spec.lease_transitions or 0) + (not self._holds(lease))
        lease = lease or Lease(metadata=ObjectMeta(name=self._key.name))
        lease.spec = LeaseSpec(
            holder_identity=self.identity,
            lease_duration_seconds=LEASE_SECONDS,
            acquire_time=self._clock.now(),
            lease_transitions=transitions,
        )
        try:
            return await self._write(lease)
        except (TrimtabError, TimeoutError) as error:
            if not isinstance(error, AlreadyExists | Conflict):
                self._complain("cannot take the lease", error)
            return None

    async def _renew(self, lease: Lease) -> Lease:
        try:
            try:
                return await self._write(lease)
            except (Conflict, NotFound):
                # The conflict may be harmless: a renewal whose reply was lost, or a new label.
                async with asyncio.timeout(RENEW_DEADLINE / 2):
                    stored = await self._read()
                if stored and self._holds(stored):
                    return await self._write(stored)
        except (TrimtabError, TimeoutError) as error:
            self._complain("cannot renew the lease", error)
            return lease
        holder = (stored and stored.spec.holder_identity) or "nobody"
        raise NotLeader(f"lost the lease {self._key}: {holder} holds it now")

    async def _write(self, lease: Lease) -> Lease:
        sent_at, lease.spec.renew_time = self._clock.monotonic(), self._clock.now()
        async with asyncio.timeout(RENEW_DEADLINE / 2):
            write = self._client.update if lease.metadata.uid else self._client.create
            stored = await write(lease)
        had_lapsed = not self.is_leading
        self._deadline, self._last_error = sent_at + RENEW_DEADLINE, ""
        if self._pause:
            self._pause.cancel()
        self._pause = self._clock.call_later(self._deadline - self._clock.monotonic(), self._lapse)
        if had_lapsed:
            if self.won.is_set():
                log.info("renewed the lease; work goes on", lease=str(self._key))
            self._on_change(True)
        return stored

    def _lapse(self) -> None:
        log.warning("the lease was not renewed in time; work is paused", lease=str(self._key))
        self._deadline = -math.inf
        self._on_change(False)

    async def _read(self) -> Lease | None:
        return await self._client.find(Lease, self._key.name)

    def _holds(self, lease: Lease) -> bool:
        return lease.spec.holder_identity == self.identity

    def _complain(self, what: str, error: Exception) -> None:
        if self._last_error != type(error).__name__:
            self._last_error = type(error).__name__
            log.warning(what, lease=str(self._key), error=str(error) or "timed out")
