"""Answers a list from a store, by the narrowest index at hand."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import structlog

from trimtab.apis import Resource, Selector
from trimtab.controller.cache.indexes import Indexer, Indexes, by_label, by_namespace
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.client.misfits import fitting
from trimtab.controller.errors import ConfigError
from trimtab.controller.user_code import report

_EQUALITY = re.compile(r"([^=!,]+)==?((?:\\.|[^\\,])*)(?:,|$)")
_BUILT_IN: Mapping[str, Indexer] = {
    "metadata.name": lambda entry: (entry.key.name,),
    "metadata.namespace": by_namespace,
}

log = structlog.get_logger()


@dataclass(frozen=True)
class Query:
    namespace: str = ""
    labels: Selector = Selector()  # noqa: RUF009 (immutable)
    indexed: tuple[tuple[Indexer, Hashable], ...] = ()

    @classmethod
    def for_key(cls, key: Key) -> "Query":
        return cls(key.namespace, indexed=((_BUILT_IN["metadata.name"], key.name),))

    @classmethod
    def of(cls, scope: Scope, indexers: Mapping[str, Indexer]) -> "Query":
        known, indexed = {**_BUILT_IN, **indexers}, []
        kind, position = scope.kind.resource_type.kind, 0
        while position < len(scope.fields):
            term = _EQUALITY.match(scope.fields, position)
            if term is None:
                raise ConfigError(f"a cached list of {kind} takes only `=`, not {scope.fields!r}")
            if term[1] not in known:
                fix = f"declare it with `indexes={{{term[1]!r}: ...}}`"
                raise ConfigError(f"the cache of {kind} has no index {term[1]!r}: {fix}")
            indexed.append((known[term[1]], re.sub(r"\\(.)", r"\1", term[2])))
            position = term.end()
        return cls(scope.namespace, scope.labels, tuple(indexed))

    def narrowest(self) -> tuple[Indexer, Hashable] | None:
        """An index, and the value that every match has in it."""
        by_labels = [(by_label, label) for label in self.labels.equalities().items()]
        by_place = [(by_namespace, self.namespace)] if self.namespace else []
        return next(iter([*self.indexed, *by_labels, *by_place]), None)

    def candidates(self, indexes: Indexes) -> Iterable[Entry]:
        index = self.narrowest()
        return indexes.look_up(*index) if index else indexes.entries.values()

    def matches(self, entry: Entry) -> bool:
        return (
            self.namespace in ("", entry.key.namespace)
            and self.labels.matches(entry.labels)
            and all(value in indexer(entry) for indexer, value in self.indexed)
        )


def typed_indexers(
    kind: type[Resource], indexes: Mapping[str, Callable[[Any], Iterable[str]]]
) -> dict[str, Indexer]:
    def typed(name: str) -> Indexer:
        def indexer(entry: Entry) -> Iterable[Hashable]:
            try:
                obj = fitting(kind, entry.json)
                values = () if obj is None else indexes[name](obj)
                return [values] if isinstance(values, str) else set(values)
            except BaseException as error:
                # One odd object must not stop the watch of its kind.
                report(log, "cannot index an object", error, index=name, object=str(entry.key))
                return ()

        return indexer

    return {name: typed(name) for name in indexes}
