"""The informers that a manager's controllers share, and the part of them that each may read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from trimtab.apis import Resource
from trimtab.apis.kinds import is_partial
from trimtab.controller.cache.indexes import Indexer
from trimtab.controller.cache.own_writes import can_stand_for
from trimtab.controller.cache.query import Query, typed_indexers
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.cache.watches import Uncached, Watch, model_of, scopes
from trimtab.controller.client.entry import Entry, Key, read_entry, reader
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.rest.connection import Call, Connection
from trimtab.controller.rest.outage import OutageLog


class _Deletion(msgspec.Struct, rename="camel"):
    finalizers: list[str] | None = None
    deletion_grace_period_seconds: int | None = None


class _Reply(msgspec.Struct):
    metadata: _Deletion = msgspec.field(default_factory=_Deletion)
    kind: str = ""
    details: Any = None


_read_deletion = reader(_Reply)


class Written(msgspec.Struct, frozen=True):
    """What a reply tells: the object's new state, or the UID of one that is gone, or neither."""

    entry: Entry | None = None
    gone_uid: str = ""


class Cache:
    def __init__(self, connection: Connection, namespaces: Sequence[str]) -> None:
        self.connection = connection
        self.outage = OutageLog(connection.clock)
        self.informers: dict[Scope, SharedInformer] = {}
        self._namespaces = namespaces
        self._models: dict[object, type[Resource]] = {}

    def informers_for(self, watch: Watch[Any]) -> list[SharedInformer]:
        # All models of a kind share one informer, because it holds only JSON.
        if not is_partial(kind := model_of(watch)):
            kind = self._models.setdefault(kind.resource_type, kind)
        wanted = [replace(each, kind=kind) for each in scopes(watch, self._namespaces)]
        for scope in wanted:
            if scope not in self.informers:
                self.informers[scope] = SharedInformer(self.connection, scope, self.outage)
            self.informers[scope].optional &= watch.optional
        return [self.informers[scope] for scope in wanted]

    async def write(self, call: Call) -> tuple[bytes, Written]:
        """Send a write, so that every later read sees it."""
        if "dryRun" in call.query or (call.verb == "delete" and "dryRun" in call.body):
            return await self.connection.call(call), Written()
        records = [
            informer.own_writes
            for scope, informer in self.informers.items()
            if same_kind(scope.kind, call.kind) and _covers(scope, call.namespace)
        ]
        written = Written()
        try:
            reply = await self.connection.call(call)
            written = _read_reply(call, reply)
            return reply, written
        finally:
            # Even a clear refusal, such as a conflict, casts doubt on what is stored.
            for own_writes in records:
                if written.entry:
                    own_writes.wrote(call.kind, written.entry)
                elif written.gone_uid:
                    own_writes.deleted(written.gone_uid)
                else:
                    own_writes.may_have_written(Key(call.namespace, call.name))


class View:
    """The informers of one controller's declarations."""

    def __init__(
        self, cache: Cache, watches: Sequence[Watch[Any]], uncached: Sequence[Uncached] = ()
    ) -> None:
        self.cache = cache
        self.uncached = {model_of(each).resource_type for each in uncached}
        needed = [informer for each in watches for informer in cache.informers_for(each)]
        self.informers = list(dict.fromkeys(needed))
        # By a child's UID: the hash and the owned fields at which an apply changed nothing.
        self.futile: dict[str, tuple[str, bytes | None]] = {}
        self._holding: dict[type[Resource], list[SharedInformer]] = {}
        self._indexers = [
            (model_of(each), typed_indexers(model_of(each), each.indexes)) for each in watches
        ]

    def covering(self, kind: type[Resource], namespace: str) -> list[SharedInformer]:
        """The informers that can answer for a namespace; for none, all that hold the kind."""
        if kind not in self._holding:
            self._holding[kind] = [e for e in self.informers if can_stand_for(e.scope.kind, kind)]
        return [informer for informer in self._holding[kind] if _covers(informer.scope, namespace)]

    def query(self, scope: Scope) -> Query:
        indexers: dict[str, Indexer] = {}
        for kind, declared in self._indexers:
            if kind.resource_type == scope.kind.resource_type:
                indexers |= declared
        return Query.of(scope, indexers)


async def get_from(informers: Sequence[SharedInformer], key: Key) -> Entry | None:
    for informer in informers:
        if _covers(informer.scope, key.namespace) and (entry := await informer.own_writes.get(key)):
            return entry
    return None


async def list_from(informers: Sequence[SharedInformer], query: Query) -> list[Entry]:
    found: dict[Key, Entry] = {}
    for informer in informers:
        for entry in await informer.own_writes.list(query, informer.indexes):
            found.setdefault(entry.key, entry)
    return [found[key] for key in sorted(found)]


def same_kind(one: type[Resource], other: type[Resource]) -> bool:
    """Whether both name the same objects, in whatever version or shape."""
    a, b = one.resource_type, other.resource_type
    return a.kind == b.kind and a.group == b.group


def _covers(scope: Scope, namespace: str) -> bool:
    return not namespace or scope.namespace in ("", namespace)


def _read_reply(call: Call, json: bytes) -> Written:
    # These subresources answer with another kind than their object's.
    if call.subresource in ("scale", "eviction"):
        return Written()
    entry = read_entry(json)
    if entry.key.name and not entry.deleting:
        return Written(gone_uid=entry.uid) if call.verb == "delete" else Written(entry)
    reply = _read_deletion(json)
    if reply.kind == "Status" and not entry.key.name:
        return Written(gone_uid=(reply.details or {}).get("uid", ""))
    is_gone = reply.metadata.deletion_grace_period_seconds == 0 and not reply.metadata.finalizers
    return Written(gone_uid=entry.uid) if is_gone else Written(entry)
