"""Applies, finds and prunes the objects that one owner controls."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.kinds import R
from trimtab.controller.cache.cache import same_kind
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.cache.indexes import by_controller
from trimtab.controller.cache.query import Query
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import ABSENT, APPLIED_HASH, Entry, Key, read_entry
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.errors import ConfigError, Conflict, NotOwned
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
    ) -> None:
        self._client, self._cached, self._owns = client, cached, owns
        self._kind, self._owner = kind.resource_type, owner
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
        controller = live.controller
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
        informers = self._cached.view.covering(kind, namespace)
        if informers and all(each.is_absent and not each.synced.is_set() for each in informers):
            return []
        query = Query(namespace, indexed=((by_controller, self._owner.uid),))
        return await self._cached.entries(Scope(kind, namespace), query)

    async def prune(self, kinds: Sequence[type[Resource]]) -> None:
        for kind in kinds or self._owns:
            for entry in await self.entries(kind):
                # A child that another controller made for the same owner must not be pruned.
                was_applied = self._client.field_manager in (entry.applied or {})
                if was_applied and not entry.deleting and entry.uid not in self._wanted_uids:
                    await self._client.delete(_named(kind, entry), missing_ok=True)

    def _check_declared(self, kind: type[Resource]) -> None:
        if kind not in self._owns and not any(same_kind(kind, owned) for owned in self._owns):
            name = kind.resource_type.kind
            raise ConfigError(f"{name} is not a child of this controller: add it to `owns=`")

    async def _key_of(self, obj: Resource) -> Key:
        self._check_declared(type(obj))
        if not obj.name:
            raise ValueError(f"an applied {obj.kind} needs a name, so that a rerun finds it")
        key = await self._cached.key(type(obj), obj.name, obj.namespace or self._client.namespace)
        if self._owner.key.namespace not in ("", key.namespace):
            owner = f"{self._kind.kind} {self._owner.key}"
            raise ValueError(f"{owner} cannot own {obj.kind} {key}, outside its namespace")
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
        metadata.pop("namespace", None)
        metadata |= {"name": key.name, "ownerReferences": [*others, reference]}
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
        else:
            reason = "has no controller; delete it, or apply with `adopt=True`"
        return NotOwned(f"{kind.resource_type.kind} {live.key} exists and {reason}")


def _named(kind: type[Resource], entry: Entry) -> Resource:
    """A stub with enough metadata to delete the child, even if it does not fit its model."""
    metadata = ObjectMeta(namespace=entry.key.namespace, name=entry.key.name, uid=entry.uid)
    return kind.model_construct(metadata=metadata)
