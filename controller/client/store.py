"""The entries that a list and watch has seen, from which it works out what changed."""

from typing import NamedTuple

from trimtab.controller.client.entry import Entry, Key


class Change(NamedTuple):
    """`old` is `None` for a new object, and `new` is `None` for an object that is gone."""

    old: Entry | None
    new: Entry | None
    # The entry comes from the first list, and so tells of no change in the cluster.
    initial: bool = False

    @property
    def entry(self) -> Entry:
        entry = self.new or self.old
        assert entry is not None
        return entry


class Store:
    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}

    def put(self, entry: Entry, *, initial: bool = False) -> list[Change]:
        old = self.entries.get(entry.key)
        if old and (old.uid, old.resource_version) == (entry.uid, entry.resource_version):
            return []
        self.entries[entry.key] = entry
        if old and old.uid != entry.uid:
            return [Change(old, None), Change(None, entry)]
        return [Change(old, entry, initial)]

    def remove(self, last: Entry) -> list[Change]:
        if self.entries.pop(last.key, None) is None:
            return []
        return [Change(last, None)]

    def replace(self, entries: list[Entry], *, initial: bool) -> list[Change]:
        """Hold exactly `entries`. An object that vanished is reported in its last known state."""
        listed = {entry.key for entry in entries}
        vanished = [entry for key, entry in self.entries.items() if key not in listed]
        changes = [change for entry in vanished for change in self.remove(entry)]
        changes += [change for entry in entries for change in self.put(entry, initial=initial)]
        return changes
