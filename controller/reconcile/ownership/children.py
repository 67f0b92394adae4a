"""Applies, finds and prunes the objects that one owner controls."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from trimtab.apis import Resource
from trimtab.apis.kinds import R
from trimtab.controller.cache.cache import same_kind
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.cache.indexes import by_controller
from trimtab.controller.cache.query import Query
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import ABSENT, APPLIED_HASH, Entry, Key, read_entry
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.errors import ConfigError, Conflict, NotOwned
from trimtab.controller.reconcile.ownership import distant
from trimtab.controller.reconcile.ownership.field_ownership import is_covered
from trimtab.controller.rest.connection import Call
from trimtab.controller.rest.transport import APPLY

_MOST_REMEMBERED = 10_000
_SERVER_METADATA = ("resourceVersion", "uid", "generation", "creationTimestamp", "managedFields")


class Children:
    def __init__(
        self,
        client: Client,
        cached: CachedBackend,
        kind: type[Resource],
        owner: Entry,
        owns: Sequence[type[Any]],
        anywhere: Sequence[type[Any]],
    ) -> None:
        """`anywhere` are the kinds in `owns` whose children may lie outside the namespace."""
        self._client, self._cached, self._owns, self._anywhere = client, cached, owns, anywhere
        self._model, self._kind, self._owner = kind, kind.resource_type, owner
        self._wanted_uids: set[str] = set()

    async def apply(self, obj: R, *, adopt: bool, create_only: bool) -> R:
        kind = type(obj)
        key = await self._key_of(obj)
        body = self._body(obj, key)
        live = await self._cached.entry(kind, key)
        if live is None:
            try:
                return await self._send(kind, key, body, {"resourceVersion": ABSENT})
            except Conflict:
                if (live := await self._cached.live_entry(kind, key)) is None:
                    raise
        await self._cached.paced(live.json)
        controller = live.controller or distant.distant_owner(live)
        is_ours = controller is not None and controller.uid == self._owner.uid
        if not is_ours and (controller or not adopt):
            raise self._refusal(kind, live)
        if live.deleting or (is_ours and (create_only or self._agrees(body, live))):
            self._wanted_uids.add(live.uid)
            return live.decode(kind)
        if is_ours:
            return await self._send(kind, key, body, {"uid": live.uid}, live)
        # The write is conditional, so that only one of two owners that adopt at once succeeds.
        unchanged = {"resourceVersion": live.resource_version}
        if create_only:
            body = self._body(kind.model_construct(), key)
        return await self._send(kind, key, body, unchanged)

    async def entries(self, kind: type[Resource]) -> Sequence[Entry]:
        self._check_declared(kind)
        namespace = self._owner.key.namespace
        informers, far = self._cached.view.covering(kind, namespace), []
        if self._may_be_anywhere(kind):
            found = await distant.distant_children(self._cached, kind, self._model, self._owner.key)
            far = [entry for entry, uid in found if uid == self._owner.uid]
            if not (informers and kind.resource_type.namespaced):
                return far
        if informers and all(each.is_absent and not each.synced.is_set() for each in informers):
            return []
        query = Query(namespace, indexed=((by_controller, self._owner.uid),))
        return [*await self._cached.entries(Scope(kind, namespace), query), *far]

    async def prune(self, kinds: Sequence[type[Resource]]) -> None:
        for kind in kinds or self._owns:
            for entry in await self.entries(kind):
                is_wanted = entry.uid in self._wanted_uids
                if not is_wanted and distant.is_ours_to_delete(self._client, entry):
                    await distant.delete(self._client, kind, entry)

    def _may_be_anywhere(self, kind: type[Resource]) -> bool:
        return any(same_kind(kind, each) for each in self._anywhere)

    def _is_distant(self, key: Key) -> bool:
        return self._owner.key.namespace not in ("", key.namespace)

    def _check_declared(self, kind: type[Resource]) -> None:
        if kind not in self._owns and not any(same_kind(kind, owned) for owned in self._owns):
            name = kind.resource_type.kind
            raise ConfigError(f"{name} is not a child of this controller: add it to `owns=`")

    async def _key_of(self, obj: Resource) -> Key:
        self._check_declared(type(obj))
        if not obj.name:
            raise ValueError(f"an applied {obj.kind} needs a name, so that a rerun finds it")
        key = await self._cached.key(type(obj), obj.name, obj.namespace or self._client.namespace)
        if self._is_distant(key):
            refusal = f"{self._kind.kind} {self._owner.key} cannot own {obj.kind} {key}"
            if not self._may_be_anywhere(type(obj)):
                fix = f"declare `owns=[Watch({obj.kind}, anywhere=True)]`"
                raise ValueError(f"{refusal}, outside its namespace; {fix}")
            if not self._cached.view.covering(type(obj), key.namespace):
                fix = "add it to the `namespaces=` of that kind's Watch"
                raise ConfigError(f"{refusal}, as that namespace is not watched; {fix}")
        return key

    def _body(self, obj: Resource, key: Key) -> dict[str, Any]:
        body = obj.to_dict()
        body.pop("status", None)
        metadata = {k: v for k, v in body.get("metadata", {}).items() if k not in _SERVER_METADATA}
        others = [o for o in metadata.get("ownerReferences", ()) if o["uid"] != self._owner.uid]
        reference = {
            "apiVersion": self._kind.api_version,
            "kind": self._kind.kind,
            "name": self._owner.key.name,
            "uid": self._owner.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }
        annotations = metadata.setdefault("annotations", {})
        annotations.pop(APPLIED_HASH, None)
        annotations.pop(distant.OWNER, None)
        metadata.pop("namespace", None)
        metadata |= {"name": key.name, "ownerReferences": [*others, reference]}
        if self._is_distant(key):
            # The garbage collector would look for the owner in the child's namespace.
            metadata["ownerReferences"] = others
            if not others:
                del metadata["ownerReferences"]
            name, owner = distant.kind_name(self._model), self._owner
            annotations[distant.OWNER] = str(distant.DistantOwner(name, owner.key, owner.uid))
        body["metadata"] = metadata | ({"namespace": key.namespace} if key.namespace else {})
        if (body["apiVersion"], body["kind"]) == ("v1", "Secret"):
            # Send `data`, because a key that is later dropped from `stringData` would stay.
            for name, text in body.pop("stringData", {}).items():
                body.setdefault("data", {})[name] = base64.b64encode(text.encode()).decode()
        # The owner's UID salts the hash, so a lookup table cannot reveal a Secret's content.
        digest = hashlib.sha256(msgspec.json.encode(body, order="sorted"))
        annotations[APPLIED_HASH] = digest.hexdigest()[:32]
        return body

    def _agrees(self, body: dict[str, Any], live: Entry) -> bool:
        fields = (live.applied or {}).get(self._client.field_manager)
        if fields is None:
            return False
        stored, wanted = live.to_dict(), body["metadata"]["annotations"][APPLIED_HASH]
        if stored["metadata"].get("annotations", {}).get(APPLIED_HASH) != wanted:
            return False
        is_futile = self._cached.view.futile.get(live.uid) == (wanted, fields)
        return is_futile or is_covered(body, fields, stored)

    async def _send(
        self,
        kind: type[R],
        key: Key,
        body: dict[str, Any],
        condition: dict[str, str],
        before: Entry | None = None,
    ) -> R:
        body = body | {"metadata": body["metadata"] | condition}
        query = {"force": "true", "fieldManager": self._client.field_manager}
        reply, written = await self._cached.send(Call("patch", kind, *key, "", query, body, APPLY))
        # Return the object as a later run will find it in the cache: without `managedFields`.
        stored = written.entry or read_entry(reply)
        self._wanted_uids.add(stored.uid)
        if before and before.resource_version == stored.resource_version:
            # Admission rewrites a part of it, so sending the same again would change nothing.
            futile = self._cached.view.futile
            fields = (stored.applied or {}).get(self._client.field_manager)
            if len(futile) >= _MOST_REMEMBERED:
                del futile[next(iter(futile))]
            futile[stored.uid] = body["metadata"]["annotations"][APPLIED_HASH], fields
        return stored.decode(kind)

    def _refusal(self, kind: type[Resource], live: Entry) -> NotOwned:
        for informer in self._cached.view.covering(kind, live.key.namespace):
            self._cached.track(informer, Query.for_key(live.key))
        if other := live.controller:
            reason = f"is controlled by {other.kind} {other.name} ({other.uid})"
        elif far := distant.distant_owner(live):
            reason = f"is controlled by {far.kind} {far.key} ({far.uid})"
        else:
            reason = "has no controller; delete it, or apply with `adopt=True`"
        return NotOwned(f"{kind.resource_type.kind} {live.key} exists and {reason}")
