"""The entries that a list and watch has seen, from which it works out what changed."""

from collections.abc import Callable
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
    """With `keeps`, it holds only the entries that pass. Any other is reported as gone."""

    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self.keeps: Callable[[Entry], bool] | None = None
        # The hashes of the keys that are left out. They tell such an object from an absent one.
        self.left_out: set[int] = set()

    def put(self, entry: Entry, *, initial: bool = False) -> list[Change]:
        if self.keeps and not self.keeps(entry):
            return [self._leave_out(entry)]
        if self.left_out:
            self.left_out.discard(hash(entry.key))
        old = self.entries.get(entry.key)
        if old and (old.uid, old.resource_version) == (entry.uid, entry.resource_version):
            return []
        self.entries[entry.key] = entry
        if old and old.uid != entry.uid:
            return [Change(old, None), Change(None, entry)]
        return [Change(old, entry, initial)]

    def remove(self, last: Entry) -> list[Change]:
        if self.entries.pop(last.key, None) is None and hash(last.key) not in self.left_out:
            return []
        self.left_out.discard(hash(last.key))
        return [Change(last, None)]

    def reduced(self, entry: Entry) -> Entry | int:
        """As much of a listed entry as `replace` needs, so that a list is never held whole."""
        return hash(entry.key) if self.keeps and not self.keeps(entry) else entry

    def replace(self, listed: list[Entry | int], *, initial: bool) -> list[Change]:
        """Hold exactly what is listed. What vanished is reported in its last known state."""
        entries = {each.key: each for each in listed if isinstance(each, Entry)}
        vanished = [entry for key, entry in self.entries.items() if key not in entries]
        changes = [change for entry in vanished for change in self.remove(entry)]
        self.left_out = {each for each in listed if isinstance(each, int)}
        for entry in entries.values():
            changes += self.put(entry, initial=initial)
        return changes

    def narrow(self) -> list[Change]:
        """Drop the entries that no longer pass `keeps`."""
        unwanted = [each for each in self.entries.values() if self.keeps and not self.keeps(each)]
        return [self._leave_out(each) for each in unwanted]

    def _leave_out(self, entry: Entry) -> Change:
        self.left_out.add(hash(entry.key))
        return Change(self.entries.pop(entry.key, entry), None)
