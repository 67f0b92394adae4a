"""The stored objects and the history of their changes."""

import builtins
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from trimtab.controller.client.entry import Key
from trimtab.controller.testing.server.documents import Json, with_metadata

# Versions start above 1, which clients send to mean "only if the object does not exist yet".
_FIRST_VERSION = 100
# Like etcd, the store forgets old changes. A watch or a list that is further behind has expired.
_LEAST_HISTORY = 2000
# For `with_metadata`: removes the fields that the server changes as a side effect of a write.
BOOKKEEPING = dict.fromkeys(("resourceVersion", "generation", "managedFields"))


class Change(NamedTuple):
    resource: str
    version: int
    old: Json | None
    new: Json | None


def key_of(obj: Json) -> Key:
    return Key(obj["metadata"].get("namespace", ""), obj["metadata"].get("name", ""))


class Store:
    def __init__(self) -> None:
        self.version = self.oldest_version = _FIRST_VERSION
        self.objects: defaultdict[str, dict[Key, Json]] = defaultdict(dict)
        self.listeners: builtins.list[Callable[[Change], None]] = []
        self._history: builtins.list[Change] = []
        # The dependents by their owner's UID. The inner dict is a set that keeps its order.
        self._dependents: defaultdict[str, dict[tuple[str, Key], None]] = defaultdict(dict)

    def get(self, resource: str, key: Key) -> Json | None:
        return self.objects[resource].get(key)

    def list(self, resource: str, version: int | None = None) -> builtins.list[Json]:
        """The objects in the order of etcd's keys, now or as they were at `version`."""
        objects = dict(self.objects[resource])
        for change in reversed(self.since(version) if version else []):
            if change.resource == resource and change.old:
                objects[key_of(change.old)] = change.old
            elif change.resource == resource and change.new:
                del objects[key_of(change.new)]
        return [objects[key] for key in sorted(objects, key=str)]

    def dependents(self, uid: str) -> builtins.list[tuple[str, Key]]:
        return [*self._dependents.get(uid, ())]

    def since(self, version: int) -> builtins.list[Change]:
        return self._history[version - self.oldest_version :]

    def put(self, resource: str, obj: Json) -> Json:
        new = with_metadata(obj, resourceVersion=str(self.version + 1))
        old = self.get(resource, key_of(new))
        self.objects[resource][key_of(new)] = new
        self._record(resource, key_of(new), old, new)
        return new

    def remove(self, resource: str, key: Key) -> None:
        self._record(resource, key, self.objects[resource].pop(key), None)

    def _record(self, resource: str, key: Key, old: Json | None, new: Json | None) -> None:
        for owner in owners_of(old):
            self._dependents[owner["uid"]].pop((resource, key), None)
        for owner in owners_of(new):
            self._dependents[owner["uid"]][resource, key] = None
        self.version += 1
        change = Change(resource, self.version, old, new)
        self._history.append(change)
        if len(self._history) >= 2 * _LEAST_HISTORY:
            del self._history[:_LEAST_HISTORY]
            self.oldest_version += _LEAST_HISTORY
        for listener in self.listeners:
            listener(change)


def owners_of(obj: Json | None) -> list[Json]:
    return obj["metadata"].get("ownerReferences", []) if obj else []


def finalizers_of(obj: Json) -> list[str]:
    return list(obj["metadata"].get("finalizers", ()))


def is_deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]
