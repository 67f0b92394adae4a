"""The entries of one kind, with indexes."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from trimtab.controller.client.entry import Entry, Key

Indexer: TypeAlias = Callable[[Entry], Iterable[Hashable]]


class Change(NamedTuple):
    """`old` is `None` for a new object, and `new` for one that is gone."""

    old: Entry | None
    new: Entry | None
    # It comes from the first list, and so tells of no change in the cluster.
    initial: bool = False

    @property
    def entry(self) -> Entry:
        entry = self.new or self.old
        assert entry is not None
        return entry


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
        # Remembered, since a user's indexer may not answer the same twice.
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


class Store:
    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self._indexes: dict[Indexer, _Index] = {}

    def look_up(self, indexer: Indexer, value: Hashable) -> list[Entry]:
        """An index is built when it is first used, so an unused one costs nothing."""
        if indexer not in self._indexes:
            index = _Index(indexer)
            for key, entry in self.entries.items():
                index.update(key, entry)
            self._indexes[indexer] = index
        return [self.entries[key] for key in self._indexes[indexer].buckets.get(value, ())]

    def put(self, entry: Entry, *, initial: bool = False) -> list[Change]:
        old = self.entries.get(entry.key)
        if old and (old.uid, old.resource_version) == (entry.uid, entry.resource_version):
            return []
        self.entries[entry.key] = entry
        for index in self._indexes.values():
            index.update(entry.key, entry)
        if old and old.uid != entry.uid:
            return [Change(old, None), Change(None, entry)]
        return [Change(old, entry, initial)]

    def remove(self, last: Entry) -> list[Change]:
        if self.entries.pop(last.key, None) is None:
            return []
        for index in self._indexes.values():
            index.update(last.key, None)
        return [Change(last, None)]

    def replace(self, entries: list[Entry], *, initial: bool) -> list[Change]:
        """Hold exactly `entries`. An object that vanished is reported in its last known state."""
        listed = {entry.key for entry in entries}
        vanished = [entry for key, entry in self.entries.items() if key not in listed]
        changes = [change for entry in vanished for change in self.remove(entry)]
        return changes + [
            change for entry in entries for change in self.put(entry, initial=initial)
        ]
