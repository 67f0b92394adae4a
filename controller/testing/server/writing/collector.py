"""The garbage collector, and the emptying of deleted namespaces and CRDs.

Unlike a cluster's controllers, these act at once: right after the change that gave them work.
"""

from collections import deque
from typing import Literal

from trimtab.controller.client.entry import Key
from trimtab.controller.testing.server.catalog import DEFINITIONS, NAMESPACES, Catalog
from trimtab.controller.testing.server.documents import Json, with_metadata
from trimtab.controller.testing.server.store import (
    Change,
    Store,
    finalizers_of,
    is_deleting,
    key_of,
    owners_of,
)
from trimtab.controller.testing.server.writing.deletion import CLEAN_UP, FOREGROUND, ORPHAN, Deleter


class Collector:
    def __init__(self, store: Store, catalog: Catalog, deleter: Deleter) -> None:
        self._store, self._catalog, self._deleter = store, catalog, deleter
        self._pending: deque[tuple[str, Key]] = deque()
        self._is_working = False

    def notice(self, change: Change) -> None:
        obj = change.new or change.old
        assert obj is not None
        key = key_of(obj)
        self._pending.append((change.resource, key))
        if change.new is None or is_deleting(obj):
            # Dependents go first, because they cannot be collected once the owner's CRD is gone.
            self._pending.extendleft(reversed(self._store.dependents(obj["metadata"]["uid"])))
        self._pending += filter(None, (self._place(o, obj) for o in owners_of(change.old)))
        if change.new is None:
            self._pending.append((NAMESPACES, Key("", key.namespace)))
            self._pending.append((DEFINITIONS, Key("", change.resource)))
        # The collector's own changes call `notice` again, and must only join the queue.
        if not self._is_working:
            self._is_working = True
            try:
                while self._pending:
                    self._examine(*self._pending.popleft())
            finally:
                self._is_working = False

    def _examine(self, resource: str, key: Key) -> None:
        obj = self._store.get(resource, key)
        if obj is None:
            return
        if not is_deleting(obj):
            self._follow_owners(resource, obj)
        elif ORPHAN in finalizers_of(obj):
            for place, dependent in self._dependents(obj):
                self._disown(place, dependent, {obj["metadata"]["uid"]})
            self._release(resource, key, ORPHAN)
        elif FOREGROUND in finalizers_of(obj):
            for dependent_place in self._store.dependents(obj["metadata"]["uid"]):
                if (found := self._store.get(*dependent_place)) and not is_deleting(found):
                    self._follow_owners(dependent_place[0], found)
            if not any(_blocks(dependent, obj) for _, dependent in self._dependents(obj)):
                self._release(resource, key, FOREGROUND)
        elif resource == NAMESPACES and obj["spec"].get("finalizers"):
            if self._empty(list(self._store.objects), key.name):
                self._deleter.save(resource, obj | {"spec": {}})
        elif CLEAN_UP in finalizers_of(obj) and self._empty([key.name], None):
            self._release(resource, key, CLEAN_UP)

    def _follow_owners(self, resource: str, obj: Json) -> None:
        states = {owner["uid"]: self._state(owner, obj) for owner in owners_of(obj)}
        lost = {uid for uid, state in states.items() if state != "there"}
        if lost and len(lost) < len(states):
            self._disown(resource, obj, lost)
        elif lost:
            has_own_policy = {FOREGROUND, ORPHAN} & set(finalizers_of(obj))
            policy = None if has_own_policy else "Background"
            if "waiting" in states.values() and self._dependents(obj):
                policy = "Foreground"
            self._deleter.delete(resource, obj, policy)

    def _state(self, reference: Json, dependent: Json) -> Literal["there", "waiting", "gone"]:
        place = self._place(reference, dependent)
        if place is None:
            return "there"
        owner = self._store.get(*place)
        if owner is None or owner["metadata"]["uid"] != reference["uid"]:
            return "gone"
        return "waiting" if is_deleting(owner) and FOREGROUND in finalizers_of(owner) else "there"

    def _place(self, reference: Json, dependent: Json) -> tuple[str, Key] | None:
        """`None` for an owner that cannot be looked up. Its dependent is never collected."""
        kind = self._catalog.named(reference["apiVersion"], reference["kind"])
        namespace = key_of(dependent).namespace
        if kind is None or (kind.namespaced and not namespace):
            return None
        return kind.resource, Key(namespace if kind.namespaced else "", reference["name"])

    def _dependents(self, owner: Json) -> list[tuple[str, Json]]:
        places = self._store.dependents(owner["metadata"]["uid"])
        return [(resource, self._store.objects[resource][key]) for resource, key in places]

    def _disown(self, resource: str, obj: Json, uids: set[str]) -> None:
        kept = [owner for owner in owners_of(obj) if owner["uid"] not in uids]
        self._store.put(resource, with_metadata(obj, ownerReferences=kept))

    def _release(self, resource: str, key: Key, finalizer: str) -> None:
        if obj := self._store.get(resource, key):
            kept = [each for each in finalizers_of(obj) if each != finalizer]
            self._deleter.save(resource, with_metadata(obj, finalizers=kept))

    def _empty(self, resources: list[str], namespace: str | None) -> bool:
        """Delete the contents, and return whether there were none. Each removal calls it again."""
        everything = [(each, obj) for each in resources for obj in self._store.list(each)]
        contents = [pair for pair in everything if namespace in (None, key_of(pair[1]).namespace)]
        for resource, obj in contents:
            if not is_deleting(obj):
                self._deleter.delete(resource, obj, "Background")
        return not contents


def _blocks(dependent: Json, owner: Json) -> bool:
    uid = owner["metadata"]["uid"]
    return any(ref["uid"] == uid and ref.get("blockOwnerDeletion") for ref in owners_of(dependent))
