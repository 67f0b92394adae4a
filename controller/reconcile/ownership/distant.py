"""Owns children in another namespace or at cluster scope, which can have no owner reference.

Such a child names its owner in an annotation, and the controller does the garbage collector's work.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from trimtab.apis import ObjectMeta, Resource
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.cache.query import Query
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.listwatch import Scope

OWNER = "trimtab.dev/owner-v1"
_OWNER_BYTES = OWNER.encode()


class DistantOwner(NamedTuple):
    kind: str
    """The kind and its group, as in `Widget.example.com`."""
    key: Key
    uid: str

    def __str__(self) -> str:
        return "/".join([self.kind, *self.key, self.uid])


def kind_name(kind: type[Resource]) -> str:
    return f"{kind.resource_type.kind}.{kind.resource_type.group}".rstrip(".")


def distant_owner(entry: Entry) -> DistantOwner | None:
    # A Deployment copies its annotations to its ReplicaSets, so a real controller comes first.
    if _OWNER_BYTES in entry.json and not entry.controller:
        match entry.metadata().get("annotations", {}).get(OWNER, "").split("/"):
            case [kind, namespace, name, uid] if namespace and name.strip("."):
                return DistantOwner(kind, Key(namespace, name), uid)
    return None


async def distant_children(
    cached: CachedBackend, kind: type[Resource], owner: type[Resource], key: Key
) -> list[tuple[Entry, str]]:
    """The children of each owner that has had that key, and the UID of each one's owner."""
    query = Query(indexed=((_by_distant_owner, (kind_name(owner), key)),))
    if not any(each.synced.is_set() for each in cached.view.covering(kind, "")):
        return []
    found = await cached.entries(Scope(kind, ""), query)
    return [(each, named.uid) for each in found if (named := distant_owner(each))]


async def collect(
    client: Client,
    cached: CachedBackend,
    kinds: Sequence[type[Resource]],
    owner: type[Resource],
    key: Key,
    uid: str,
) -> None:
    """Delete the children whose owner is gone. `uid` is that of the cached owner, if any."""
    # An owner in a namespace that this manager does not serve has a manager of its own.
    if not cached.view.covering(owner, key.namespace):
        return
    suspects = [
        (kind, entry, owners_uid)
        for kind in kinds
        for entry, owners_uid in await distant_children(cached, kind, owner, key)
        if owners_uid != uid and is_ours_to_delete(client, entry)
    ]
    # The cache may be late, or the owner may only have left its selector.
    live = await cached.live_entry(owner, key) if suspects else None
    for kind, entry, owners_uid in suspects:
        if not (live and live.uid == owners_uid):
            await delete(client, kind, entry)


def is_ours_to_delete(client: Client, entry: Entry) -> bool:
    """Another controller's child of the same owner is not, nor is a user's copy of a child."""
    return client.field_manager in (entry.applied or {}) and not entry.deleting


async def delete(client: Client, kind: type[Resource], entry: Entry) -> None:
    """It works even if the child does not fit its model."""
    metadata = ObjectMeta(namespace=entry.key.namespace, name=entry.key.name, uid=entry.uid)
    await client.delete(kind.model_construct(metadata=metadata), missing_ok=True)


def _by_distant_owner(entry: Entry) -> Iterable[Hashable]:
    return [(owner.kind, owner.key)] if (owner := distant_owner(entry)) else []
