"""Models of whole objects, and how the API names their kinds."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field

from trimtab.apis import conditions
from trimtab.apis.markers import Rule
from trimtab.apis.meta.v1 import Condition, ObjectMeta, OwnerReference
from trimtab.apis.schema import Schema

# The API server's own groups. Other groups under k8s.io, such as sparkoperator.k8s.io, need CRDs.
_SERVERS_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "authentication"),
        *("authorization", "certificates", "coordination", "discovery", "events"),
        *("flowcontrol.apiserver", "internal.apiserver", "networking", "node"),
        *("rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
    )
}


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. `path` is a JSONPath; `wide` shows it only with `-o wide`."""

    name: str
    path: str
    _: KW_ONLY
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    wide: bool = False


@dataclass(frozen=True, kw_only=True)
class ScalePaths:
    """Where `kubectl scale` and autoscalers find the replica counts and the pods' selector."""

    spec: str = ".spec.replicas"
    status: str = ".status.replicas"
    selector: str | None = None


@dataclass(frozen=True, kw_only=True)
class ResourceType:
    """A kind's place in the API. Two are equal when group, version and kind are."""

    group: str
    version: str
    kind: str
    plural: str = field(compare=False)
    namespaced: bool = field(default=True, compare=False)
    short_names: Sequence[str] = field(default=(), compare=False)
    categories: Sequence[str] = field(default=(), compare=False)
    columns: Sequence[Column] = field(default=(), compare=False)
    scale: ScalePaths | None = field(default=None, compare=False)
    external: bool = field(default=False, compare=False)

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def crd_name(self) -> str:
        return f"{self.plural}.{self.group}"

    @property
    def built_in(self) -> bool:
        """Whether the API server has the group with no CRD."""
        return "." not in self.group or self.group in _SERVERS_GROUPS


class Resource(Schema):
    """A whole object: `class Widget(Resource, group="example.com", version="v1")`.

    Further class arguments are `kind` (the class's name by default), `plural`, `namespaced`,
    `short_names`, `categories`, `columns`, `scale` and `rules`. `external=True` says that another
    project installs the kind's CRD, so that no manifests replace it. A subclass with no `version`
    is the same kind as its base, or a base for other kinds.
    """

    resource_type: ClassVar[ResourceType]

    api_version: str = ""
    kind: str = ""
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)

    def __init_subclass__(
        cls,
        *,
        group: str = "",
        version: str | None = None,
        kind: str | None = None,
        plural: str | None = None,
        rules: Sequence[Rule] = (),
        **options: Any,
    ) -> None:
        super().__init_subclass__(rules=rules)
        if version is not None:
            kind = kind or cls.__name__
            plural = plural or _plural_of(kind)
            cls.resource_type = ResourceType(
                group=group, version=version, kind=kind, plural=plural, **options
            )
        elif group or kind or plural or options:
            raise TypeError(f'{cls.__name__} needs a version too, as in version="v1"')

    def model_post_init(self, context: Any, /) -> None:
        own = resource_type(type(self))
        fields, api_version = self.__dict__, own.api_version
        if fields["kind"] not in ("", own.kind) or fields["api_version"] not in ("", api_version):
            given = f"{fields['api_version']} {fields['kind']}".strip()
            raise ValueError(f"expected {api_version} {own.kind}, not {given}")
        # Bypassing `__setattr__` leaves both unset, so a nested template sends them only if given.
        fields["api_version"], fields["kind"] = api_version, own.kind

    def to_dict(self) -> dict[str, Any]:
        own = self.resource_type
        return {"apiVersion": own.api_version, "kind": own.kind} | super().to_dict()

    @property
    def name(self) -> str:
        return self.metadata.name or ""

    @property
    def namespace(self) -> str:
        """Empty for an object of a cluster-wide kind, or one that was not given a namespace."""
        return self.metadata.namespace or ""

    def owner_reference(self, *, controller: bool = True) -> OwnerReference:
        """What a child lists in `metadata.owner_references` to be deleted with this object."""
        if not self.metadata.uid:
            raise ValueError(f"{self.kind} {self.name} has no UID: use the object the server sent")
        return OwnerReference(
            api_version=self.api_version,
            kind=self.kind,
            name=self.name,
            uid=self.metadata.uid,
            controller=controller or None,
            block_owner_deletion=controller or None,
        )

    def condition(self, type: str) -> Condition | None:
        """The entry of `status.conditions` with that type, for reading."""
        return conditions.find(self, type)

    def has_condition(self, type: str) -> bool:
        """Whether that condition is `True`, and was not observed for an older generation."""
        found = self.condition(type)
        if found is None or found.status != "True":
            return False
        return found.observed_generation in (None, self.metadata.generation)

    def set_condition(
        self,
        type: str,
        status: bool | str | None,
        reason: str,
        message: str = "",
        *,
        now: datetime | None = None,
    ) -> None:
        """Add or update an entry of `status.conditions`. A `status` of `None` is `Unknown`.

        The entry records this object's generation. Its time moves only when its status does.
        """
        conditions.put(self, type, status, reason, message, now)

    def remove_condition(self, type: str) -> None:
        conditions.remove(self, type)


def resource_type(kind: type[Resource]) -> ResourceType:
    try:
        return kind.resource_type
    except AttributeError:
        name = getattr(kind, "__name__", repr(kind))
        example = f'class {name}(Resource, group="example.com", version="v1")'
        raise TypeError(f"{name} is not a kind; one is declared as `{example}`") from None


def _plural_of(kind: str) -> str:
    name = kind.lower()
    if re.search("[^aeiou]y$", name):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")
