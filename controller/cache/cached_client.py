"""The backend of a run's client: declared kinds come from the cache, all else from the server."""

from collections.abc import Callable, Collection, MutableSequence, Sequence

import msgspec

from trimtab.apis import Resource
from trimtab.controller.cache.cache import View, Written, get_from, list_from
from trimtab.controller.cache.query import Query
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.entry import Entry, Key, entry_of, read_entry
from trimtab.controller.client.listwatch import Scope, list_of
from trimtab.controller.errors import NotFound
from trimtab.controller.rest.connection import Call


class Write(msgspec.Struct, frozen=True):
    call: Call
    result: Written


class CachedBackend(Backend):
    def __init__(
        self,
        view: View,
        tracked: Collection[SharedInformer],
        track: Callable[[SharedInformer, Query], None],
    ) -> None:
        super().__init__(view.cache.connection)
        self.view = view
        self.track = track
        self.writes: MutableSequence[Write] = []
        self.on_write: Callable[[Write], None] | None = None
        self._tracked = tracked

    async def close(self) -> None:
        """Do nothing, because the connection belongs to the manager."""

    async def entry(self, kind: type[Resource], key: Key) -> Entry | None:
        if informers := self._usable(kind, key):
            return await get_from(informers, key)
        return await self.live_entry(kind, key)

    async def entries(self, scope: Scope, query: Query) -> Sequence[Entry]:
        if informers := self._usable(scope.kind, query):
            return await list_from(informers, query)
        return list(filter(query.matches, map(read_entry, await super().list(scope))))

    async def send(self, call: Call) -> tuple[bytes, Written]:
        reply, written = await self.view.cache.write(call)
        if written.entry or written.gone_uid:
            self.writes.append(write := Write(call, written))
            if self.on_write:
                self.on_write(write)
        return reply, written

    async def get(self, kind: type[Resource], key: Key) -> bytes:
        if informers := self._usable(kind, key):
            if entry := await get_from(informers, key):
                return entry.json
            for informer in informers:
                if key in informer.source.store.left_out:
                    # A list, unlike a get, applies the informer's selectors.
                    found, _ = await list_of(self.connection, informer.scope.only(key), entry_of)
                    if found:
                        return found[0].json
            # Of a kind that is also declared `Uncached`, the cache holds only a selection.
            if kind.resource_type not in self.view.uncached:
                message = f"cannot {Call('get', kind, *key)}: not found"
                raise NotFound(message, code=404, reason="NotFound", details={"name": key.name})
        return await super().get(kind, key)

    async def list(self, scope: Scope) -> Sequence[bytes]:
        if not (informers := self.view.covering(scope.kind, scope.namespace)):
            return await super().list(scope)
        for informer in informers:
            if informer.is_divided:
                await informer.make_whole()
        found = await self.entries(Scope(scope.kind, scope.namespace), self.view.query(scope))
        return [entry.json for entry in found]

    async def write(self, call: Call) -> bytes:
        return (await self.send(call))[0]

    async def key(self, kind: type[Resource], name: str, namespace: str) -> Key:
        self._track_absent(kind)
        return await super().key(kind, name, namespace)

    def _track_absent(self, kind: type[Resource]) -> None:
        """Track an unserved kind here, as its read fails early. Its first object causes a rerun."""
        for informer in self._tracked:
            if informer.is_absent and informer.scope.kind.resource_type == kind.resource_type:
                self.track(informer, Query())

    def _usable(self, kind: type[Resource], wanted: Key | Query) -> Sequence[SharedInformer]:
        informers, are_synced = self.view.covering(kind, wanted.namespace), True
        for informer in informers:
            if informer in self._tracked:
                self.track(informer, Query.for_key(wanted) if isinstance(wanted, Key) else wanted)
            # Only an optional kind can be unsynced here.
            are_synced &= informer.synced.is_set()
        return informers if are_synced else []
