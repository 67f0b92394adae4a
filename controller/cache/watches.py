"""How a controller declares the kinds that it uses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic

from trimtab.apis import Resource, Selector
from trimtab.apis.interop import Foreign
from trimtab.apis.kinds import Kind, R, as_kind
from trimtab.apis.selectors import Labels
from trimtab.controller.client.entry import Key
from trimtab.controller.client.listwatch import Fields, Scope, field_selector


@dataclass(frozen=True, eq=False)
class Watch(Generic[R]):
    """A kind with options. It stands wherever a `Controller` takes a kind.

    `labels` and `fields` narrow what is cached, and the controller sees nothing else of the kind.
    """

    kind: type[R] | type[Foreign]
    _: KW_ONLY
    labels: Labels = None
    fields: Fields = None
    namespaces: Sequence[str] = ()
    """Used in place of the manager's namespaces."""
    when: Callable[[R, R], bool] | None = None
    """Whether a change from old to new is worth a run. Creations and deletions always are."""
    keys: Callable[[R], Iterable[Key]] | None = None
    """For `watches=`: what to reconcile on a change. It gets the old object, then the new."""
    indexes: Mapping[str, Callable[[R], Iterable[str]]] = field(default_factory=dict)
    """What `ctx.client.list(kind, fields={name: value})` can look up in the cache."""
    optional: bool = False
    """Run even while the server has no such kind."""
    anywhere: bool = False
    """For `owns=`: the children may lie in other namespaces, or be cluster-wide."""

    def __post_init__(self) -> None:
        # A wrong kind or selector fails here, where it is written.
        scopes(self, ())
        check_names("namespaces", self.namespaces)


@dataclass(frozen=True)
class Uncached:
    """For `reads=`: a kind that is read only by name, straight from the server.

    It needs no right to list or watch, and with `names` no right to any other object. A change
    causes no run, so return a `Result` to look again.
    """

    kind: Kind
    _: KW_ONLY
    names: Sequence[str] = ()
    namespaces: Sequence[str] = ()
    """Used in place of the manager's namespaces."""

    def __post_init__(self) -> None:
        model_of(self)
        check_names("names", self.names)
        check_names("namespaces", self.namespaces)


def generation_changed(old: Resource, new: Resource) -> bool:
    """For `when=`: ignore status and metadata. ConfigMaps and Secrets have no generation."""
    return old.metadata.generation != new.metadata.generation


def model_of(declared: Watch[Any] | Uncached) -> type[Resource]:
    return as_kind(declared.kind)


def namespaces_of(declared: Watch[Any] | Uncached, default: Sequence[str]) -> list[str]:
    """An empty name means the whole cluster."""
    is_namespaced = model_of(declared).resource_type.namespaced
    return sorted(set((is_namespaced and (declared.namespaces or default)) or [""]))


def scopes(watch: Watch[Any], default_namespaces: Sequence[str]) -> list[Scope]:
    labels, fields = Selector(watch.labels), field_selector(watch.fields)
    namespaces = namespaces_of(watch, default_namespaces)
    return [Scope(model_of(watch), namespace, labels, fields) for namespace in namespaces]


def check_names(argument: str, names: Sequence[str]) -> None:
    if isinstance(names, str):
        raise TypeError(f"{argument} takes a list, as in [{names!r}]")
    if not all(names):
        raise ValueError(f"{argument} holds an empty name")
