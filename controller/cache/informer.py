"""A local, self-updating copy of one kind, for use without a manager."""

import asyncio
import builtins
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Self

import structlog

from trimtab.apis.interop import Foreign
from trimtab.apis.kinds import R, as_kind
from trimtab.apis.selectors import Labels
from trimtab.controller.cache.query import Query, typed_indexers
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.client.entry import Key
from trimtab.controller.client.listwatch import Fields, Scope
from trimtab.controller.client.misfits import MisfitFilter, Sifted, fitting
from trimtab.controller.client.store import Change
from trimtab.controller.tasks import cancel, start
from trimtab.controller.user_code import report

log = structlog.get_logger()


class Informer(Generic[R]):
    """`async with Informer(client, Pod) as pods:` returns once the first list is delivered.

    It raises if that list fails, and from then on outlasts outages. It covers the whole cluster
    unless given a `namespace`. Every object that it hands out is the receiver's own copy.
    An object that does not fit the model is logged and left out; only `find` raises for it.
    """

    def __init__(
        self,
        client: Client,
        kind: type[R] | type[Foreign],
        *,
        namespace: str | None = None,
        labels: Labels = None,
        fields: Fields = None,
        indexes: Mapping[str, Callable[[R], Iterable[str]]] | None = None,
    ) -> None:
        self._kind: type[R] = as_kind(kind)
        scope = Scope.of(self._kind, namespace, labels, fields)
        self._informer = SharedInformer(connection_of(client), scope)
        self._store = self._informer.source.store
        self._indexers = typed_indexers(self._kind, indexes or {})

    async def __aenter__(self) -> Self:
        self._informer.answered.clear()
        self._task = await start(self._informer.run(), self._informer.answered)
        if (error := self._informer.error) and not self._informer.synced.is_set():
            await cancel(self._task)
            raise error
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(self._task)

    def subscribe(self, handler: Callable[[R | None, R | None], object]) -> None:
        """Call `handler(old, new)` for what is stored now, then for each change, in order.

        `old` is `None` for a new object, and `new` for a deleted object. A handler must not block.
        """
        if asyncio.iscoroutinefunction(handler):
            raise TypeError("a handler is a plain function; let it add a key to a WorkQueue")

        misfits = MisfitFilter(self._kind)

        def listener(change: Change) -> None:
            try:
                match misfits.sift(change):
                    case Sifted(_, last, is_gone=True):
                        handler(last, None)
                    case Sifted(old, new):
                        handler(old.decode(self._kind) if old else None, new)
            except BaseException as error:
                report(log, "cannot handle a change", error, object=str(change.entry.key))

        for entry in [*self._store.entries.values()]:
            listener(Change(None, entry, initial=True))
        self._informer.listeners.append(listener)

    def find(self, key: Key) -> R | None:
        entry = self._store.entries.get(key)
        return entry.decode(self._kind) if entry else None

    def list(
        self, *, namespace: str | None = None, labels: Labels = None, fields: Fields = None
    ) -> builtins.list[R]:
        """The matches, sorted by key. `fields` names `indexes`."""
        query = Query.of(Scope.of(self._kind, namespace, labels, fields), self._indexers)
        matches = filter(query.matches, query.candidates(self._informer.indexes))
        found = sorted(matches, key=lambda entry: entry.key)
        return [obj for entry in found if (obj := fitting(self._kind, entry.json)) is not None]


def shared_informer_of(informer: Informer[R]) -> SharedInformer:
    return informer._informer  # noqa: SLF001 (in the module of its class)
