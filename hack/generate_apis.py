"""Writes the models of Kubernetes' built-in groups from a real API server's OpenAPI.

Usage: generate_apis.py [DIRECTORY]    (default: apis/)
"""

import json
import keyword
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trimtab.controller.testing import ControlPlane

ROOT = Path(__file__).parent.parent
GROUP_VERSIONS = [
    "v1",
    "admissionregistration.k8s.io/v1",
    "apiextensions.k8s.io/v1",
    "apps/v1",
    "authentication.k8s.io/v1",
    "authorization.k8s.io/v1",
    "autoscaling/v1",
    "autoscaling/v2",
    "batch/v1",
    "certificates.k8s.io/v1",
    "coordination.k8s.io/v1",
    "discovery.k8s.io/v1",
    "events.k8s.io/v1",
    "networking.k8s.io/v1",
    "node.k8s.io/v1",
    "policy/v1",
    "rbac.authorization.k8s.io/v1",
    "scheduling.k8s.io/v1",
    "storage.k8s.io/v1",
]
# Named schemas that are not models here. A CRD's schema is far handier as plain JSON.
ALIASES = {
    "Quantity": "Quantity",
    "IntOrString": "IntOrString",
    "Time": "Time",
    "MicroTime": "MicroTime",
    "FieldsV1": "dict[str, Any]",
    "RawExtension": "dict[str, Any]",
    "JSONSchemaProps": "dict[str, Any]",
    "CustomResourceSubresourceStatus": "dict[str, Any]",
}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
SECRET_FIELDS = {("Secret", "data"), ("Secret", "stringData"), ("TokenRequestStatus", "token")}
SECRET_FIELDS |= {("TokenReviewSpec", "token")}
# The OpenAPI of Kubernetes 1.34 requires these fields, although the server fills them in.
DEFAULTED = {("PodFailurePolicyOnPodConditionsPattern", "status")}
# A Resource has these already, and the last is an attribute of every pydantic model.
INHERITED, RESERVED = {"apiVersion", "kind", "metadata"}, {"schema"}
HEADER = '''\
"""Kubernetes {release}, {api}. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated, Any

from pydantic import Field

from trimtab.apis.markers import Atomic, ListMap, ListSet, Required
from trimtab.apis.quantity import Quantity
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Base64, IntOrString, MicroTime, Time
from trimtab.apis.schema import Schema
'''


def module_of(reference: str) -> str:
    """`io.k8s.api.core.v1.Pod` lives in `core.v1`."""
    return ".".join(reference.split(".")[-3:-1])


def class_of(reference: str) -> str:
    return reference.rpartition(".")[2]


def reference_in(schema: dict[str, Any]) -> str | None:
    reference = schema.get("allOf", [schema])[0].get("$ref")
    return reference and reference.rpartition("/")[2]


def snake_case(name: str) -> str:
    name = re.sub(r"([A-Z]{2,})s$", lambda plural: plural[1].title() + "s", name)
    name = name.replace("APIV3", "ApiV3")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return name + "_" if keyword.iskeyword(name) or name in RESERVED else name


class Generator:
    def __init__(self, plane: ControlPlane) -> None:
        def fetch(path: str) -> Any:
            return json.loads(plane.kubectl("get", "--raw", path))

        version = fetch("/version")
        self.release = f"{version['major']}.{version['minor']}"
        self.schemas: dict[str, Any] = {}
        self.served: dict[tuple[str, str], Any] = {}
        for api in GROUP_VERSIONS:
            path = "/api/v1" if api == "v1" else f"/apis/{api}"
            self.schemas |= fetch(f"/openapi/v3{path}")["components"]["schemas"]
            for resource in fetch(path)["resources"]:
                if "/" not in resource["name"]:
                    self.served[api, resource["kind"]] = resource

    def modules(self) -> Iterator[tuple[str, str]]:
        ordered: dict[str, None] = {}
        for reference in sorted(self.schemas):
            if self.kind_of(reference) or class_of(reference) == "Condition":
                self.visit(reference, ordered)
        for module in sorted({module_of(reference) for reference in ordered}):
            own = [reference for reference in ordered if module_of(reference) == module]
            foreign = {r for each in own for r in self.needs(each) if module_of(r) != module}
            imports = [f"from trimtab.apis.{module_of(r)} import {class_of(r)}" for r in foreign]
            header = HEADER.format(release=self.release, api=module.replace(".", "/"))
            yield module, "\n".join([header, *sorted(imports), *map(self.model, own)])

    def visit(self, reference: str, ordered: dict[str, None]) -> None:
        """Order the models so that each follows those it uses."""
        if reference not in ordered:
            for needed in self.needs(reference):
                self.visit(needed, ordered)
            ordered[reference] = None

    def fields_of(self, reference: str) -> dict[str, Any]:
        inherited = INHERITED if self.kind_of(reference) else ()
        fields = self.schemas[reference]["properties"]
        return {name: schema for name, schema in fields.items() if name not in inherited}

    def needs(self, reference: str) -> Iterator[str]:
        for schema in self.fields_of(reference).values():
            while inner := schema.get("items") or schema.get("additionalProperties"):
                schema = inner
            needed = reference_in(schema)
            if needed and class_of(needed) not in ALIASES:
                yield needed

    def kind_of(self, reference: str) -> dict[str, str] | None:
        schema = self.schemas[reference]
        metadata = reference_in(schema.get("properties", {}).get("metadata", {})) or ""
        kinds = schema.get("x-kubernetes-group-version-kind")
        return kinds[0] if kinds and class_of(metadata) == "ObjectMeta" else None

    def model(self, reference: str) -> str:
        schema, name, kind = self.schemas[reference], class_of(reference), self.kind_of(reference)
        bases = ["Resource" if kind else "Schema"]
        if kind:
            bases += [f"group={kind['group']!r}"] * bool(kind["group"])
            bases.append(f"version={kind['version']!r}")
            api = f"{kind['group']}/{kind['version']}".lstrip("/")
            if served := self.served.get((api, name)):
                bases.append(f"plural={served['name']!r}")
                bases += ["namespaced=False"] * (not served["namespaced"])
        elif schema.get("x-kubernetes-map-type") == "atomic":
            bases.append("atomic=True")
        fields = [
            self.field(name, wire_name, field, wire_name in schema.get("required", ()))
            for wire_name, field in self.fields_of(reference).items()
        ]
        return f"class {name}({', '.join(bases)}):\n    " + "\n    ".join(fields or ["pass"])

    def field(self, model: str, wire_name: str, schema: dict[str, Any], required: bool) -> str:
        name, kind = snake_case(wire_name), self.type_of(schema)
        if schema.get("type") in ("array", "object"):
            default = f"Field(default_factory={kind.partition('[')[0]})"
        elif schema.get("default") == {} and class_of(reference_in(schema) or "") not in ALIASES:
            default = f"Field(default_factory={kind})"
        elif schema.get("default", {}) != {}:
            default = repr(schema["default"])
        else:
            kind, default = f"{kind} | None", "None"
        is_required = required and (model, wire_name) not in DEFAULTED
        notes = list(self.markers(schema)) + ["Required()"] * is_required
        if re.sub(r"_(.?)", lambda word: word[1].upper(), name) != wire_name:
            notes.append(f"Field(alias={wire_name!r})")
        if (model, wire_name) in SECRET_FIELDS:
            notes.append("Field(repr=False)")
        annotation = f"Annotated[{', '.join([kind, *notes])}]" if notes else kind
        return f"{name}: {annotation} = {default}"

    def markers(self, schema: dict[str, Any]) -> Iterator[str]:
        match schema.get("x-kubernetes-list-type"):
            case "map":
                yield f"ListMap({', '.join(map(repr, schema['x-kubernetes-list-map-keys']))})"
            case "set":
                yield "ListSet()"
        if schema.get("x-kubernetes-map-type") == "atomic":
            yield "Atomic()"

    def type_of(self, schema: dict[str, Any]) -> str:
        if reference := reference_in(schema):
            return ALIASES.get(class_of(reference), class_of(reference))
        if schema["type"] == "array":
            return f"list[{self.type_of(schema['items'])}]"
        if schema["type"] == "object":
            return f"dict[str, {self.type_of(schema['additionalProperties'])}]"
        return "Base64" if schema.get("format") == "byte" else SCALARS[schema["type"]]


def tidy(source: str) -> str:
    """Drop the unused imports, and format."""
    ruff = [sys.executable, "-m", "ruff"]
    for step in (["check", "--fix-only", "--select=F401,I"], ["format"]):
        command = [*ruff, *step, "--quiet", "--stdin-filename=generated.py"]
        source = subprocess.check_output(command, input=source, text=True, cwd=ROOT)
    return source


def write(plane: ControlPlane, directory: Path) -> None:
    for module, source in Generator(plane).modules():
        group, version = module.split(".")
        (directory / group).mkdir(parents=True, exist_ok=True)
        (directory / group / "__init__.py").touch()
        (directory / group / f"{version}.py").write_text(tidy(source))


if __name__ == "__main__":
    with ControlPlane() as control_plane:
        write(control_plane, Path(sys.argv[1]) if sys.argv[1:] else ROOT / "apis")
