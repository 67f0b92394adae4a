"""The entries that a list and watch has seen, from which it works out what changed."""

from collections.abc import Callable
from typing import NamedTuple

from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.key_set import KeySet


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
        # This tells an object that is left out from an absent one.
        self.left_out = KeySet()

    def put(self, entry: Entry, *, initial: bool = False) -> list[Change]:
        if self.keeps and not self.keeps(entry):
            return [self._leave_out(entry)]
        if self.left_out:
            self.left_out.discard(entry.key)
        old = self.entries.get(entry.key)
        if old and (old.uid, old.resource_version) == (entry.uid, entry.resource_version):
            return []
        self.entries[entry.key] = entry
        if old and old.uid != entry.uid:
            return [Change(old, None), Change(None, entry)]
        return [Change(old, entry, initial)]

    def remove(self, last: Entry) -> list[Change]:
        if self.entries.pop(last.key, None) is None and last.key not in self.left_out:
            return []
        self.left_out.discard(last.key)
        return [Change(last, None)]

    def sift(self, entry: Entry, left_out: KeySet) -> Entry | None:
        """Of an entry that does not pass, only the key is noted, so a list is never held whole."""
        if self.keeps and not self.keeps(entry):
            left_out.add(entry.key)
            return None
        return entry

    def replace(
        self, sifted: list[Entry | None], left_out: KeySet, *, initial: bool
    ) -> list[Change]:
        """Hold exactly what is listed. What vanished is reported in its last known state."""
        entries = {each.key: each for each in sifted if each}
        vanished = [entry for key, entry in self.entries.items() if key not in entries]
        changes = [change for entry in vanished for change in self.remove(entry)]
        self.left_out = left_out
        # `put` tests each entry again, because a shard may have gone while the list was read.
        for entry in entries.values():
            changes += self.put(entry, initial=initial)
        return changes

    def narrow(self) -> list[Change]:
        """Drop the entries that no longer pass `keeps`."""
        unwanted = [each for each in self.entries.values() if self.keeps and not self.keeps(each)]
        return [self._leave_out(each) for each in unwanted]

    def _leave_out(self, entry: Entry) -> Change:
        self.left_out.add(entry.key)
        return Change(self.entries.pop(entry.key, entry), None)
