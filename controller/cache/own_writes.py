"""Lays this process's writes over a store that has not seen them yet.

Replies are kept beside the store and never put into it, where they would race with older events.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from trimtab.apis import Resource
from trimtab.apis.kinds import is_partial
from trimtab.controller.cache.indexes import Indexes
from trimtab.controller.cache.query import Query
from trimtab.controller.client.entry import Entry, Key, entry_of, has_reached
from trimtab.controller.client.listwatch import ListWatch, list_of
from trimtab.controller.client.store import Change
from trimtab.controller.rest.connection import Connection

# A reply stands in for the store this long. After that the server is asked.
LAG_SECONDS = 5
# A quiet watch may never reach a write's version. If it still answers this late, it has caught up.
_FORGET_SECONDS = 600


class _Write(msgspec.Struct, frozen=True):
    at: float
    # The store has the write once it reaches this version. Empty if the outcome is unknown.
    version: str = ""
    # Whether `entry` is what the store will hold. If so, `None` means that the store will lack it.
    # If not, `entry` is the object before the write, for the reads that began before the write.
    is_known: bool = False
    entry: Entry | None = None
    # The version that such an earlier `entry` is from. A store that has reached it knows better.
    as_of: str = ""


class OwnWrites:
    def __init__(self, connection: Connection, source: ListWatch) -> None:
        self._connection, self._clock = connection, connection.clock
        self._source, self._scope = source, source.scope
        # A key with no name stands for an object whose generated name never came back.
        self._writes: dict[Key, _Write] = {}
        self._deleted_uids: dict[str, float] = {}

    def wrote(self, kind: type[Resource], entry: Entry) -> None:
        ours = self._scope.kind
        fits = not self._scope.fields and (kind is ours or can_stand_for(kind, ours))
        selected = entry if self._scope.labels.matches(entry.labels) else None
        earlier = self._writes.get(entry.key)
        if earlier and earlier.version and has_reached(earlier.version, entry.resource_version):
            return
        now, version = self._clock.monotonic(), entry.resource_version
        write = _Write(now, version, True, selected) if fits else self._unknown(entry.key, version)
        self._put(entry.key, write)

    def deleted(self, uid: str) -> None:
        self._deleted_uids[uid] = self._clock.monotonic()

    def may_have_written(self, key: Key) -> None:
        self._writes[key] = self._unknown(key)

    async def get(self, key: Key) -> Entry | None:
        if key in self._writes and self._is_doubtful(key):
            await self._ask(key)
        entry = self._latest(key)
        return entry if entry and entry.uid not in self._deleted_uids else None

    async def list(self, query: Query, indexes: Indexes) -> list[Entry]:
        namespace = query.namespace
        nearby = [key for key in self._writes if namespace in ("", key.namespace)]
        if doubtful := [key for key in nearby if self._is_doubtful(key)]:
            await self._ask(Key(namespace, "") if doubtful[1:] else doubtful[0])
        unseen = {key: write.entry for key in [*self._writes] if (write := self._ahead(key))}
        entries = [*(e for e in query.candidates(indexes) if e.key not in unseen), *unseen.values()]
        return [e for e in entries if e and e.uid not in self._deleted_uids and query.matches(e)]

    def tidy(self, changes: Iterable[Change]) -> None:
        """Forget what the store has caught up with. Call it whenever the watch is heard from."""
        if not (self._writes or self._deleted_uids):
            return
        for change in changes:
            self._unseen(change.entry.key)
        if not changes:
            long_ago = self._clock.monotonic() - _FORGET_SECONDS
            self._deleted_uids = {u: at for u, at in self._deleted_uids.items() if at > long_ago}
            kept = {key: self._unseen(key) for key in [*self._writes]}
            self._writes = {k: write for k, write in kept.items() if write and write.at > long_ago}

    def _put(self, key: Key, write: _Write) -> None:
        self._writes[key] = write
        self._unseen(key)

    def _unseen(self, key: Key) -> _Write | None:
        write = self._writes.get(key)
        if write and write.version and has_reached(self._source.resource_version, write.version):
            del self._writes[key]
            return None
        return write

    def _ahead(self, key: Key) -> _Write | None:
        """The key's write, if its `entry` is newer than the store's."""
        write = self._unseen(key)
        if write is None or write.is_known:
            return write
        is_ahead = write.as_of and not has_reached(self._source.resource_version, write.as_of)
        return write if is_ahead else None

    def _unknown(self, key: Key, version: str = "") -> _Write:
        now = self._clock.monotonic()
        if not (earlier := self._ahead(key)):
            return _Write(now, version)
        return _Write(now, version, False, earlier.entry, earlier.as_of or earlier.version)

    def _latest(self, key: Key) -> Entry | None:
        write = self._ahead(key)
        return write.entry if write else self._source.store.entries.get(key)

    def _is_doubtful(self, key: Key) -> bool:
        write = self._unseen(key)
        if write is None or not write.is_known:
            return write is not None
        if write.entry is None or write.entry.uid in self._deleted_uids:
            return False
        return self._clock.monotonic() - write.at > LAG_SECONDS

    async def _ask(self, about: Key) -> None:
        """Ask the server about one key. A key with no name means its namespace, or everything."""
        # A list, unlike a get, applies the scope's selectors and gives a version for an absence.
        scope = self._scope.only(about)
        before = dict(self._writes)
        entries, version = await list_of(self._connection, scope, entry_of)
        live = {entry.key: entry for entry in entries}
        now = self._clock.monotonic()
        asked = (
            {about} if about.name else {k for k in before if scope.namespace in ("", k.namespace)}
        )
        for key in asked | live.keys():
            # A write made during the request is newer than the server's answer.
            if (newer := self._writes.get(key)) and newer != before.get(key):
                if not (newer.is_known or (newer.as_of and has_reached(newer.as_of, version))):
                    self._writes[key] = replace(newer, entry=live.get(key), as_of=version)
            elif not key.name:
                self._writes.pop(key, None)
            elif entry := live.get(key):
                self._put(key, _Write(now, entry.resource_version, True, entry))
            else:
                self._put(key, _Write(now, version, True))


def can_stand_for(had: type[Resource], wanted: type[Resource]) -> bool:
    """Whether an object read as `had` holds all that `wanted` shows."""
    return had.resource_type == wanted.resource_type and (is_partial(wanted) or not is_partial(had))
