"""One open watch."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import DEFINITIONS, Kind
from trimtab.controller.testing.server.documents import Json, with_metadata
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.selection import Selection
from trimtab.controller.testing.server.store import Change, Store, key_of


class Watch:
    """A watch never times out, so that a test that skips a day need not reconnect many times."""

    def __init__(self, call: Call, kind: Kind, store: Store) -> None:
        self.kind = kind
        self._selection = Selection(call, kind)
        self._events: deque[tuple[str, Json]] = deque()
        self._wake = asyncio.Event()
        self._holds = 0
        self._has_ended = False
        version = int(call.query.get("resourceVersion") or 0)
        if not version:
            for obj in filter(self._selection.matches, store.list(kind.resource)):
                self._events.append(("ADDED", obj))
        elif version < store.oldest_version:
            self.expire()
        else:
            for change in store.since(version):
                self.notice(change)

    def notice(self, change: Change) -> None:
        old, new = change.old, change.new
        if self._has_ended:
            return
        if change.resource == self.kind.resource:
            was_selected = self._selection.matches(old)
            if new and self._selection.matches(new):
                self._events.append(("MODIFIED" if was_selected else "ADDED", new))
            elif old and was_selected:
                last = with_metadata(old, resourceVersion=str(change.version))
                self._events.append(("DELETED", last))
            self._wake.set()
        elif change.resource == DEFINITIONS and old and not new:
            self._has_ended = key_of(old).name == self.kind.resource
            self._wake.set()

    def hold(self) -> None:
        """Deliver nothing until `release`."""
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        self._wake.set()

    def drop(self) -> None:
        """End the stream, and lose what it had not delivered."""
        self._events.clear()
        self._has_ended = True
        self._wake.set()

    def expire(self) -> None:
        self.drop()
        self._events.append(("ERROR", Refusal(410, "too old resource version").status))

    async def events(self) -> AsyncIterator[tuple[str, Json]]:
        while self._events or not self._has_ended:
            if self._events and (self._has_ended or not self._holds):
                yield self._events.popleft()
            else:
                self._wake.clear()
                await self._wake.wait()
