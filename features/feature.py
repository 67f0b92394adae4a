"""What a feature declares. The commands and the manager know nothing else of it."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from trimtab.apis import Resource
from trimtab.controller import Client
from trimtab.controller.flags import Given
from trimtab.controller.manager.settings import Part
from trimtab.features.outputs import Location, mounted_volumes
from trimtab.features.shared import Shared
from trimtab.features.summary import Summary, Table, from_conditions


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """What `trimtab render` has in place of a cluster."""

    objects: Sequence[Resource] = ()
    """Every object in the files that were given."""
    operators: Collection[str] = ()
    """The names of the operators that count as installed."""
    notes: list[str] = field(default_factory=list)
    """`render` appends here what the user should know about the object."""


@dataclass(frozen=True, kw_only=True)
class Feature:
    """A part of the manager. Its name is that of the entry point that refers to it."""

    factory: Callable[[Shared], Sequence[Part]]
    """Makes the feature's controllers, webhooks and services."""
    kinds: Sequence[type[Resource]] = ()
    """The kinds whose CRDs the feature brings. Of one kind's versions, the first is stored."""
    render: Callable[[Resource, Rendering], Sequence[Resource]] = lambda obj, rendering: ()
    """Returns what an object of one of `kinds` becomes. For an object that cannot run, it raises
    `TerminalError` and names the field.
    """
    summarize: Callable[[Resource], Summary | None] = from_conditions
    """Returns how an object of one of `kinds` fares, or `None` if the object is not a job."""
    outputs: Callable[[Resource, Client], Awaitable[Sequence[Location]]] = mounted_volumes
    """Returns where the files of an object of one of `kinds` lie, for `trimtab cp`."""
    pages: Mapping[str, Callable[[Client], Awaitable[Sequence[Table]]]] = field(
        default_factory=dict
    )
    """Further pages of `trimtab ui`, by title. Each shows the tables that its function reads, and
    the jobs of this feature and of the features that require it.
    """
    settings: type[BaseModel] | None = None
    """Each field becomes a flag, a variable, a key of the settings file and a name for `--set`.
    Each needs a default. Read the values with `shared.settings(model)`.
    """
    requires: Sequence[str | type[Resource]] = ()
    """Other features by name, and kinds whose CRDs others install. The feature stands aside while
    the manager or the cluster lacks one of them.
    """
    manifests: Callable[[Shared], Sequence[Resource]] = lambda shared: ()
    """Further objects that `install` applies and `uninstall` removes."""
    presets: Callable[[Shared], Given] = lambda shared: {}
    """The flags that `install`, `manifests` and `up` give the manager unless the user does."""
    keeps: Callable[[Shared], Sequence[Resource]] = lambda shared: ()
    """Objects that the running feature makes for itself. `install` waits until they exist, and
    `uninstall` removes those that are in the manager's namespace.
    """
    provides: Mapping[str, Callable[[Shared], object]] = field(default_factory=dict)
    """Makes attributes of `Shared`, by name, for the features that work with this one."""
