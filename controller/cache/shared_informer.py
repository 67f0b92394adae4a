"""Runs one list and watch, and tells its listeners of each change."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

import structlog

from trimtab.controller.cache.indexes import Indexes
from trimtab.controller.cache.own_writes import OwnWrites
from trimtab.controller.client.listwatch import ListWatch, Scope
from trimtab.controller.client.store import Change
from trimtab.controller.errors import (
    ConnectionFailed,
    Forbidden,
    KindNotServed,
    ServerError,
    TrimtabError,
    is_outage,
)
from trimtab.controller.rest.connection import Connection
from trimtab.controller.rest.outage import OutageLog
from trimtab.controller.tasks import expire

_SETTLING_SECONDS = 15

log = structlog.get_logger()


class SharedInformer:
    """Listeners are plain functions, called in order once the store holds the change."""

    def __init__(
        self, connection: Connection, scope: Scope, outage: OutageLog | None = None
    ) -> None:
        self.scope = scope
        self.source = ListWatch(connection, scope)
        self.indexes = Indexes(self.source.store)
        self.own_writes = OwnWrites(connection, self.source)
        self.listeners: list[Callable[[Change], None]] = []
        self.on_recovery: list[Callable[[], None]] = []
        # Called when the server begins or ceases to serve the kind.
        self.on_definition: list[Callable[[], None]] = []
        self._is_unserved = False
        # Set once the first list is stored and delivered.
        self.synced = asyncio.Event()
        # Set with `synced`, or once the server has said that it has no such kind.
        self.synced_or_unserved = asyncio.Event()
        # Set once the first attempt to list has ended, even in an error.
        self.answered = asyncio.Event()
        self.error: TrimtabError | None = None
        self.failing_since = 0.0
        # Whether every user of this informer can work while the server has no such kind.
        self.optional = True
        # Only a supervisor sets this, to stop the controllers that cannot work without the kind.
        self.on_refusal: Callable[[], None] | None = None
        # Why the server, though up, does not let the kind be read. Set only with `on_refusal`.
        self.refusal: TrimtabError | None = None
        self._clock = connection.clock
        self._outage = outage or OutageLog(connection.clock)
        self._outage_at = float("-inf")
        self._complaint: type[TrimtabError] | None = None
        self._asking: list[asyncio.Event] = []
        self._interruption: asyncio.Timeout | None = None
        self._widening = asyncio.Lock()

    def __str__(self) -> str:
        kind = self.scope.kind.resource_type.kind
        return f"{kind} in {self.scope.namespace}" if self.scope.namespace else kind

    @property
    def is_absent(self) -> bool:
        """Whether the server has no such kind, and no controller that runs needs it."""
        return (self.optional or bool(self.refusal)) and isinstance(self.error, KindNotServed)

    @property
    def is_divided(self) -> bool:
        return bool(self.source.store.keeps or self.source.store.left_out)

    async def run(self) -> None:
        waiting: list[asyncio.Event] = []
        while True:
            # A caller of `list_again` needs a list that starts after it asked.
            waiting += self._asking
            self._asking.clear()
            try:
                async with asyncio.timeout(None) as limit:
                    self._interruption = limit
                    await self._follow(waiting)
            except TimeoutError:
                if not limit.expired():
                    raise
            finally:
                self._interruption = None
            self.source.must_list = True

    async def list_again(self) -> None:
        """Return once the store has everything that the server had when this was called.

        That takes a new list, because a quiet watch may stay at an old version for a minute.
        """
        self._asking.append(listed := asyncio.Event())
        if self._interruption:
            expire(self._interruption)
        await listed.wait()

    def narrow(self) -> None:
        """Free what the store no longer keeps. The cluster has not changed, so nobody is told."""
        self.indexes.update(self.source.store.narrow())

    async def make_whole(self) -> None:
        """Leave nothing out of the store from now on, and return once it has every object."""
        store = self.source.store
        async with self._widening:
            if store.keeps:
                store.keeps = None
                log.info("a run lists this kind, so it is cached whole", kind=str(self))
            if store.left_out:
                await self.list_again()
            if store.left_out:
                raise self.error or ConnectionFailed(f"cannot list {self}")

    async def _follow(self, waiting: list[asyncio.Event]) -> None:
        async with aclosing(self.source.steps()) as steps:
            async for step in steps:
                if isinstance(step, TrimtabError):
                    self._fail(step)
                else:
                    self._deliver(step)
                self.answered.set()
                # A kind that is not served has no objects, so its store cannot be behind.
                is_fresh = not self.error or isinstance(self.error, KindNotServed)
                # A refused or unlisted kind needs no wait: nobody reads it before its next list.
                while waiting and (is_fresh or self.refusal or not self.synced.is_set()):
                    waiting.pop().set()

    def _deliver(self, changes: list[Change]) -> None:
        self.indexes.update(changes)
        self.own_writes.tidy(changes)
        for change in changes:
            for listener in self.listeners:
                listener(change)
        self.synced.set()
        self.synced_or_unserved.set()
        if self.error:
            self._note_definition(is_unserved=False)
            self.error = self.refusal = None
            if self._complaint:
                log.info("the watch works now", kind=str(self))
            self._complaint = None
            self._outage.recovered()
            for callback in self.on_recovery:
                callback()

    def _note_definition(self, *, is_unserved: bool) -> None:
        if self._is_unserved != is_unserved:
            self._is_unserved = is_unserved
            for callback in self.on_definition:
                callback()

    def _fail(self, error: TrimtabError) -> None:
        previous, self.error = self.error, error
        if isinstance(error, KindNotServed):
            self.synced_or_unserved.set()
        if previous is None:
            self.failing_since = self._clock.monotonic()
        is_lasting = self._clock.monotonic() - self._outage_at > _SETTLING_SECONDS
        if is_outage(error):
            self._outage_at = self._clock.monotonic()
            self._outage.failed(error)
        # A server that has just started knows neither its roles nor its CRDs for a moment.
        elif type(error) is not self._complaint and (is_lasting or not self.synced.is_set()):
            self._complaint = type(error)
            if isinstance(error, KindNotServed):
                self._note_definition(is_unserved=True)
            # A kind that was never listed gets a 500 while its conversion webhook is down.
            is_broken = isinstance(error, ServerError) and not self.synced.is_set()
            if self.on_refusal and (is_broken or isinstance(error, Forbidden | KindNotServed)):
                self.refusal = error
                self.on_refusal()
            say = log.info if self.is_absent else log.warning
            say("cannot watch; will keep trying", kind=str(self), error=str(error))
