"""CustomResourceDefinitions, from models."""

from typing import TYPE_CHECKING, Any

from trimtab.apis.resource import Column, Resource, resource_type

if TYPE_CHECKING:
    from trimtab.apis.apiextensions.v1 import CustomResourceDefinition

_AGE = Column("Age", ".metadata.creationTimestamp", type="date")


def crd(kind: type[Resource], /, *other_versions: type[Resource]) -> "CustomResourceDefinition":
    """The definition that stores `kind`, and also serves `other_versions` of it.

    Raises `TypeError`, naming the field, for a model that no structural schema can express.
    """
    # Imported on use, because most programs never need these models.
    from trimtab.apis.apiextensions.v1 import CustomResourceDefinition

    own = resource_type(kind)
    if "." not in own.group:
        raise TypeError(f"the group of {own.kind} must be a domain, such as example.com")
    for other in map(resource_type, other_versions):
        if (other.group, other.kind) != (own.group, own.kind) or other == own:
            raise TypeError(f"{other.api_version} {other.kind} is no other version of {own.kind}")
    names = {
        "kind": own.kind,
        "listKind": f"{own.kind}List",
        "singular": own.kind.lower(),
        "plural": own.plural,
        "shortNames": list(own.short_names),
        "categories": list(own.categories),
    }
    spec = {
        "group": own.group,
        "names": _filled(names),
        "scope": "Namespaced" if own.namespaced else "Cluster",
        "versions": [_version(each, stored=each is kind) for each in (kind, *other_versions)],
    }
    metadata = {"name": own.crd_name}
    return CustomResourceDefinition.from_dict({"metadata": metadata, "spec": spec})


def _version(kind: type[Resource], *, stored: bool) -> dict[str, Any]:
    from trimtab.apis.crd_rules import kind_problems, schema_problems
    from trimtab.apis.structural import structural_schema

    own = kind.resource_type
    schema = structural_schema(kind)
    for problem in (*kind_problems(own), *schema_problems(schema, kind.__name__)):
        raise TypeError(f"no server would take this CRD: {problem}")
    fields = schema["properties"]
    fields.update(apiVersion={"type": "string"}, kind={"type": "string"})
    fields["metadata"] = {"type": "object"}
    subresources: dict[str, Any] = {}
    if "status" in fields:
        subresources["status"] = {}
        if "status" in schema.get("required", ()):
            fix = "the server drops it on create; declare it as `... | None = None`"
            raise TypeError(f"{own.kind}.status cannot be required: {fix}")
    if own.scale:
        paths = {
            "specReplicasPath": own.scale.spec,
            "statusReplicasPath": own.scale.status,
            "labelSelectorPath": own.scale.selector,
        }
        subresources["scale"] = _filled(paths)
    columns = list(own.columns)
    # kubectl shows the age by itself only for a kind that declares no columns.
    if columns and all(column.name.lower() != "age" for column in columns):
        columns.append(_AGE)
    printed = [
        _filled({"name": c.name, "jsonPath": c.path, "type": c.type, "priority": int(c.wide)})
        for c in columns
    ]
    return {
        "name": own.version,
        "served": True,
        "storage": stored,
        "schema": {"openAPIV3Schema": schema},
    } | _filled({"subresources": subresources, "additionalPrinterColumns": printed})


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
