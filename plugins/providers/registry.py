"""The kinds that Trials may run, and their providers."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Self

from trimtab.apis import Resource, Unstructured
from trimtab.controller.errors import ConfigError, TerminalError
from trimtab.plugins.providers.provider import JobProvider, Provider

_ENTRY_POINTS = "trimtab.plugins.providers"


class UnknownKind(TerminalError):
    """The manager's settings do not allow this kind of job. The text lists the allowed kinds."""


class Unprovided(JobProvider):
    """Stands for a kind that is allowed and has no provider. Its Trials bring their conditions."""


class ProviderRegistry:
    described = "the allowed kinds"
    """How `UnknownKind`'s text refers to the kinds in this registry."""

    def __init__(self, providers: Iterable[Provider]) -> None:
        self._providers = {_name(each.kind): each for each in providers}

    @classmethod
    def installed(cls, allowed: Sequence[str] = ()) -> Self:
        """Load the `allowed` kinds (`Kind.version.group`), or else all that have a provider."""
        found: list[Provider] = [each.load() for each in entry_points(group=_ENTRY_POINTS)]
        if not allowed:
            return cls(sorted(found, key=lambda each: _name(each.kind)))
        known = {_name(each.kind): each for each in found}
        return cls(known.get(name) or Unprovided(_kind(name)) for name in allowed)

    @property
    def kinds(self) -> list[type[Resource]]:
        return [each.kind for each in self._providers.values()]

    @property
    def role_labels(self) -> dict[str, Sequence[Mapping[str, str]]]:
        """Each provider's `role_labels`, by `Kind.version.group`."""
        return {name: each.role_labels for name, each in self._providers.items()}

    def get(self, api_version: str, kind: str) -> Provider:
        """Raises `UnknownKind`."""
        group, _, version = api_version.rpartition("/")
        if (name := f"{kind}.{version}.{group}".rstrip(".")) not in self._providers:
            known = ", ".join(self._providers)
            raise UnknownKind(f"{name} is not among {self.described}: {known}")
        return self._providers[name]


def _name(kind: type[Resource]) -> str:
    own = kind.resource_type
    return f"{own.kind}.{own.version}.{own.group}".rstrip(".")


def _kind(name: str) -> type[Resource]:
    kind, version, group = (*name.split(".", 2), "", "")[:3]
    if not (kind.isidentifier() and kind[0].isupper() and version.startswith("v") and group):
        raise ConfigError(f"{name!r} is not Kind.version.group, such as Job.v1.batch")
    return Unstructured.of(f"{group}/{version}", kind)
