"""Remembers what each key's last run read, to run it again when an answer changes."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

from trimtab.controller.cache.indexes import Indexer
from trimtab.controller.cache.query import Query
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.entry import Key
from trimtab.controller.client.store import Change

# A query is filed under an index value that all its matches have, so a change tests few queries.
_Bucket: TypeAlias = tuple[SharedInformer, tuple[Indexer, Hashable] | None]


class ReadTracker:
    def __init__(self) -> None:
        self._queries: dict[_Bucket, dict[Key, set[Query]]] = {}
        self._buckets: dict[Key, set[_Bucket]] = {}
        self._indexers: dict[SharedInformer, set[Indexer]] = {}

    def note(self, reader: Key, informer: SharedInformer, query: Query) -> None:
        index = query.narrowest()
        self._queries.setdefault((informer, index), {}).setdefault(reader, set()).add(query)
        self._buckets.setdefault(reader, set()).add((informer, index))
        if index:
            self._indexers.setdefault(informer, set()).add(index[0])

    def forget(self, reader: Key) -> None:
        for bucket in self._buckets.pop(reader, ()):
            del self._queries[bucket][reader]
            if not self._queries[bucket]:
                del self._queries[bucket]

    def forget_each(self, is_gone: Callable[[Key], bool]) -> None:
        for reader in list(filter(is_gone, self._buckets)):
            self.forget(reader)

    def readers(self, informer: SharedInformer, change: Change) -> list[Key]:
        if not self._queries:
            return []
        found = set()
        for entry in filter(None, (change.old, change.new)):
            indexers = self._indexers.get(informer, ())
            for index in [None, *((each, value) for each in indexers for value in each(entry))]:
                for reader, queries in self._queries.get((informer, index), {}).items():
                    if any(query.matches(entry) for query in queries):
                        found.add(reader)
        return sorted(found)
