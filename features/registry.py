"""What a feature is, and how the installed ones are found."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points

from trimtab.apis import Resource
from trimtab.controller.errors import ConfigError
from trimtab.controller.manager.settings import Part
from trimtab.features.shared import Shared
from trimtab.features.summary import Summary, from_conditions

_ENTRY_POINTS = "trimtab.features"


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """What `trimtab render` has in place of a cluster."""

    objects: Sequence[Resource] = ()
    """All that the files hold."""
    operators: Collection[str] = ()
    """Those that count as installed."""
    notes: list[str] = field(default_factory=list)
    """Add what the user should know about the object."""


@dataclass(frozen=True, kw_only=True)
class Feature:
    """A part of the manager. Its name is that of the entry point that refers to it."""

    factory: Callable[[Shared], Sequence[Part]]
    """Makes its controllers, webhooks and services."""
    kinds: Sequence[type[Resource]] = ()
    """The kinds whose CRDs it brings."""
    render: Callable[[Resource, Rendering], Sequence[Resource]] = lambda obj, rendering: ()
    """What an object of those kinds becomes. It raises `TerminalError`, naming the field, for one
    that cannot run.
    """
    summarize: Callable[[Resource], Summary | None] = from_conditions
    """How an object of those kinds fares, or `None` for one that is no job."""
    requires: Sequence[str] = ()
    """The names of features that must run in the same manager. It stands aside while one of them
    is absent, or serves none of its kinds.
    """


def load_features(names: Sequence[str] | None = None) -> list[Feature]:
    """The named features, or all that are installed, in the order of their names."""
    installed = entry_points(group=_ENTRY_POINTS)
    return [installed[name].load() for name in feature_names(names)]


def try_features(names: Sequence[str] | None = None) -> dict[str, Feature | Exception]:
    """As `load_features` but by name, and with the error in place of one that cannot be loaded."""
    installed = entry_points(group=_ENTRY_POINTS)
    found: dict[str, Feature | Exception] = {}
    for name in feature_names(names):
        try:
            loaded = installed[name].load()
        except Exception as error:
            found[name] = error
        else:
            problem = f"the entry point {installed[name].value} is no Feature"
            found[name] = loaded if isinstance(loaded, Feature) else ConfigError(problem)
    return found


def feature_names(names: Sequence[str] | None = None) -> list[str]:
    installed = sorted(entry_points(group=_ENTRY_POINTS).names)
    for name in names or ():
        if name not in installed:
            raise ConfigError(f"--features: no feature {name!r}; there are {', '.join(installed)}")
    return sorted(set(names or installed))
