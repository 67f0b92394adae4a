"""Spares a run what an earlier run worked out from the same input. A lost memo costs only time."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeAlias, TypeVar

from trimtab.apis import Resource
from trimtab.apis.kinds import R
from trimtab.controller import Context
from trimtab.controller.client.client import backend_of
from trimtab.controller.reconcile.context import child_entries

T = TypeVar("T")
_Version: TypeAlias = tuple[str, str]

# The limit on the JSON of the children whose digests are kept.
_DIGESTED_BYTES = 32 * 2**20
# Less than this is quickly decoded, and many small owners would crowd out the large ones.
_LEAST_BYTES = 16 * 2**10


class Memo(Generic[T]):
    """One value for each owner. Past `room`, the values that were stored longest ago go."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: dict[str | None, tuple[Hashable, T, int]] = {}

    def get(self, owner: Resource, inputs: Hashable = None) -> T | None:
        """The owner's value, if that was worked out from the same `inputs`."""
        kept = self._kept.get(owner.metadata.uid)
        return kept[1] if kept and kept[0] == inputs else None

    def put(self, owner: Resource, value: T, inputs: Hashable = None, *, size: int = 1) -> None:
        self._drop(owner.metadata.uid)
        while self._kept and size > self._room:
            self._drop(next(iter(self._kept)))
        self._kept[owner.metadata.uid] = inputs, value, size
        self._room -= size

    def _drop(self, uid: str | None) -> None:
        if uid in self._kept:
            self._room += self._kept.pop(uid)[2]


class Digests(Generic[T, R]):
    """What `digest` makes of each child. A child is decoded only when it has changed.

    Runs share the digests, so a run must not change one.
    """

    def __init__(self, kind: type[R], digest: Callable[[R], T]) -> None:
        self._kind, self._digest = kind, digest
        self._memo = Memo[dict[_Version, T]](_DIGESTED_BYTES)

    async def of(self, owner: Resource, ctx: Context) -> list[T]:
        """`owner` is the run's object. The order is that of `ctx.children`."""
        known, digests, size = self._memo.get(owner) or {}, {}, 0
        for entry in await child_entries(ctx, self._kind):
            version = entry.uid, entry.resource_version
            if (digest := known.get(version)) is None:
                await backend_of(ctx.client).paced(entry.json)
                digest = self._digest(entry.decode(self._kind))
            digests[version] = digest
            size += len(entry.json)
        if known or size >= _LEAST_BYTES:
            self._memo.put(owner, digests, size=max(size, _LEAST_BYTES))
        return list(digests.values())
