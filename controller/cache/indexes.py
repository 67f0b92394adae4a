"""Finds a store's entries by label, by owner or by a user's function, without a scan."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.store import Change, Store

Indexer: TypeAlias = Callable[[Entry], Iterable[Hashable]]


def by_namespace(entry: Entry) -> Iterable[Hashable]:
    return (entry.key.namespace,)


def by_label(entry: Entry) -> Iterable[Hashable]:
    return entry.labels.items()


def by_controller(entry: Entry) -> Iterable[Hashable]:
    return (owner.uid for owner in entry.owners if owner.controller)


class _Index:
    def __init__(self, indexer: Indexer) -> None:
        self._indexer = indexer
        self.buckets: dict[Hashable, set[Key]] = {}
        # Each key's values are remembered, since a user's indexer may not answer the same twice.
        self._values: dict[Key, tuple[Hashable, ...]] = {}

    def update(self, key: Key, entry: Entry | None) -> None:
        for value in self._values.pop(key, ()):
            self.buckets[value].remove(key)
            if not self.buckets[value]:
                del self.buckets[value]
        if entry and (values := tuple(set(self._indexer(entry)))):
            self._values[key] = values
            for value in values:
                self.buckets.setdefault(value, set()).add(key)


class Indexes:
    def __init__(self, store: Store) -> None:
        self.entries = store.entries
        self._indexes: dict[Indexer, _Index] = {}

    def look_up(self, indexer: Indexer, value: Hashable) -> list[Entry]:
        """An index is built when it is first used, so an unused one costs nothing."""
        if indexer not in self._indexes:
            index = _Index(indexer)
            for key, entry in self.entries.items():
                index.update(key, entry)
            self._indexes[indexer] = index
        return [self.entries[key] for key in self._indexes[indexer].buckets.get(value, ())]

    def update(self, changes: list[Change]) -> None:
        for index in self._indexes.values():
            for change in changes:
                index.update(change.entry.key, change.new)
