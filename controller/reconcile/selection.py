"""Finds the objects that have left a controller's selector while they still have its finalizer.

Two controllers may share a finalizer's name and divide the objects by their selectors. So each
marks its objects with an annotation, which has the finalizer's name and a hash of the selector.
"""

import hashlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from trimtab.apis import PartialObjectMetadata
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.entry import Entry, Key, entry_of
from trimtab.controller.client.listwatch import PAGE_SIZE, Scope, list_of

_VERSION = "selector-v1:"


def is_mark(annotation: Any) -> bool:
    return str(annotation).startswith(_VERSION)


@dataclass(frozen=True, eq=False)
class Selection:
    scopes: Sequence[Scope]
    finalizer: str
    mark: str

    @classmethod
    def of(cls, scopes: Sequence[Scope], finalizer: str) -> Self | None:
        """`None` if no object can leave those scopes, which differ only in their namespaces."""
        scope = scopes[0]
        if not scope.labels and scope.fields == _fixed_fields(scope):
            return None
        digest = hashlib.sha256(f"{scope.labels} {scope.fields}".encode()).hexdigest()
        return cls(scopes, finalizer, _VERSION + digest[:16])

    def has_marked(self, entry: Entry) -> bool:
        metadata = entry.metadata()
        is_marked = metadata.get("annotations", {}).get(self.finalizer) == self.mark
        return is_marked and self.finalizer in metadata.get("finalizers", ())

    async def left_behind(self, backend: Backend, key: Key) -> Entry | None:
        """The object, which the cache lacks, if it is marked and lies outside the selector."""
        scope = next((each for each in self.scopes if each.namespace in ("", key.namespace)), None)
        live = await backend.live_entry(scope.kind, key) if scope else None
        if not (scope and live and self.has_marked(live)):
            return None
        # The cache may only be late. Only the server can evaluate a selector of fields.
        selected, _ = await list_of(backend.connection, scope.only(key), entry_of)
        return None if selected else live

    async def marked(self, backend: Backend) -> AsyncIterator[Key]:
        """The keys of all marked objects. Some may have left while no replica was watching."""

        def key_if_marked(parts: Any) -> Key | None:
            return entry.key if self.has_marked(entry := entry_of(parts)) else None

        for each in self.scopes:
            scope = Scope(
                PartialObjectMetadata.of(each.kind), each.namespace, fields=_fixed_fields(each)
            )
            keys, _ = await list_of(backend.connection, scope, key_if_marked, PAGE_SIZE)
            for key in filter(None, keys):
                yield key


def _fixed_fields(scope: Scope) -> str:
    """The terms on the name and the namespace, which no object can leave."""
    return ",".join(each for each in scope.fields.split(",") if each.startswith("metadata."))
