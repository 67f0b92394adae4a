"""The kinds that the server serves, and discovery."""

from dataclasses import dataclass
from functools import cache

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.kinds import BUILT_IN_VERSIONS, built_in_kinds
from trimtab.controller.testing.server.documents import Json, dig
from trimtab.controller.testing.server.refusals import no_such_path
from trimtab.controller.testing.server.schema.schemas import ANYTHING, model_schema
from trimtab.controller.testing.server.store import Store

DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"
NAMESPACES = "namespaces"

# Kinds with these endings are questions to the server or bodies of subresources, and never stored.
_NOT_STORED = ("Review", "TokenRequest", "Eviction", "Scale", "ComponentStatus")
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
_SCALED = ("Deployment", "ReplicaSet", "StatefulSet")
_SELECTABLE = {
    "Pod": (
        *("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName"),
        *("status.phase", "status.podIP", "status.nominatedNodeName"),
    ),
    "Event": (
        *("reason", "type", "reportingComponent"),
        *(f"involvedObject.{name}" for name in ("apiVersion", "kind", "namespace", "name", "uid")),
    ),
    "Secret": ("type",),
    "Service": ("spec.clusterIP", "spec.type"),
    "Namespace": ("status.phase",),
    "Node": ("spec.unschedulable",),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind:
    """One version of a kind."""

    api_version: str
    name: str
    plural: str
    namespaced: bool
    schema: Json
    has_status: bool
    scale: Json | None
    selectable: tuple[str, ...]
    stored_as: str
    # The schema as its CRD has it. `None` for a built-in kind.
    declared: Json | None = None

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """The name that errors and the store use for the kind, such as `jobs.batch`."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def built_in(self) -> str:
        """The name, for choosing a built-in kind's behaviour. Empty for a custom resource."""
        return self.name if self.declared is None else ""

    @property
    def subresources(self) -> list[str]:
        offered = {"status": self.has_status, "scale": self.scale}
        return [name for name, is_offered in offered.items() if is_offered]


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def kinds(self, api_version: str) -> list[Kind]:
        if api_version in BUILT_IN_VERSIONS:
            return [_built_in(model) for model in _stored_models(api_version)]
        group, _, name = api_version.rpartition("/")
        return [
            _custom(definition["spec"], version)
            for definition in self._store.list(DEFINITIONS)
            for version in definition["spec"]["versions"]
            if (definition["spec"]["group"], version["name"]) == (group, name) and version["served"]
        ]

    def at(self, api_version: str, plural: str) -> Kind:
        for kind in self.kinds(api_version):
            if kind.plural == plural:
                return kind
        raise no_such_path()

    def named(self, api_version: str, name: str) -> Kind | None:
        return next((kind for kind in self.kinds(api_version) if kind.name == name), None)

    def resource_list(self, api_version: str) -> Json:
        resources = []
        for kind in self.kinds(api_version):
            entry = {"name": kind.plural, "kind": kind.name, "namespaced": kind.namespaced}
            verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update"]
            resources.append(entry | {"singularName": "", "verbs": [*verbs, "watch"]})
            for part in kind.subresources:
                name, shape = f"{kind.plural}/{part}", "Scale" if part == "scale" else kind.name
                extra = {"singularName": "", "verbs": ["get", "patch", "update"]}
                resources.append(entry | extra | {"name": name, "kind": shape})
        if not resources:
            raise no_such_path()
        return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}

    def group_list(self) -> Json:
        custom = [
            f"{definition['spec']['group']}/{version['name']}"
            for definition in self._store.list(DEFINITIONS)
            for version in definition["spec"]["versions"]
            if version["served"]
        ]
        built_in = [each for each in BUILT_IN_VERSIONS if "/" in each and _stored_models(each)]
        versions: dict[str, list[Json]] = {}
        for api_version in dict.fromkeys([*built_in, *custom]):
            group, _, name = api_version.partition("/")
            versions.setdefault(group, []).append({"groupVersion": api_version, "version": name})
        groups = [
            {"name": group, "versions": served, "preferredVersion": served[0]}
            for group, served in versions.items()
        ]
        return {"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}


@cache
def _stored_models(api_version: str) -> list[type[Resource]]:
    # An autoscaler's two versions differ, and nothing here converts between them.
    models = {} if api_version == "autoscaling/v1" else built_in_kinds(api_version)
    return [m for name, m in models.items() if not name.endswith(_NOT_STORED) and name != "Binding"]


@cache
def _built_in(model: type[Resource]) -> Kind:
    own, schema = model.resource_type, model_schema(model)
    return Kind(
        api_version=own.api_version,
        name=own.kind,
        plural=own.plural,
        namespaced=own.namespaced,
        schema=schema,
        has_status="status" in schema["properties"],
        scale=_SCALE if own.kind in _SCALED else None,
        selectable=_SELECTABLE.get(own.kind, ()),
        stored_as=own.api_version,
    )


def _custom(spec: Json, version: Json) -> Kind:
    declared = dig(version, "schema.openAPIV3Schema") or ANYTHING
    text = {"type": "string"}
    common = {"apiVersion": text, "kind": text, "metadata": model_schema(ObjectMeta)}
    stored = next(each["name"] for each in spec["versions"] if each["storage"])
    return Kind(
        api_version=f"{spec['group']}/{version['name']}",
        name=spec["names"]["kind"],
        plural=spec["names"]["plural"],
        namespaced=spec["scope"] == "Namespaced",
        schema=declared | {"properties": declared.get("properties", {}) | common},
        has_status=dig(version, "subresources.status") is not None,
        scale=dig(version, "subresources.scale"),
        selectable=tuple(each["jsonPath"][1:] for each in version.get("selectableFields", ())),
        stored_as=f"{spec['group']}/{stored}",
        declared=declared,
    )
