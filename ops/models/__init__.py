"""Writes a Python module of typed models for other projects' CRDs."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from trimtab.apis import PartialObjectMetadata
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition, CustomResourceDefinitionVersion
from trimtab.apis.schema import describe
from trimtab.controller import Client, ConfigError
from trimtab.controller.documents import ManifestError, read_documents, shown
from trimtab.controller.manager.config import hint
from trimtab.ops.models.classes import ALIASED, Classes, title_case

_HEADER = '"""Models of other projects\' kinds. Written by `trimtab models`: do not edit."""'


def read_definitions(paths: Sequence[Path]) -> Iterator[CustomResourceDefinition]:
    """The CRDs in files that may hold other objects too, as a project's installer does."""
    for path in paths:
        found = [e for e in read_documents([path]) if e.body["kind"] == "CustomResourceDefinition"]
        if not found:
            raise ManifestError(f"{path}: has no CustomResourceDefinition")
        for each in found:
            if each.body["apiVersion"] != "apiextensions.k8s.io/v1":
                raise ManifestError(f"{each}: must be of apiextensions.k8s.io/v1")
            try:
                yield CustomResourceDefinition.from_dict(each.body)
            except ValidationError as error:
                raise ManifestError(f"{each}: {describe(error)}") from None


async def fetch_definitions(client: Client, names: Sequence[str]) -> list[CustomResourceDefinition]:
    """Each name is that of a CRD, or of an API group."""
    metadata = PartialObjectMetadata.of(CustomResourceDefinition)
    found = []
    for name in names:
        if definition := await client.find(CustomResourceDefinition, name):
            found.append(definition)
            continue
        known = [each.name for each in await client.list(metadata)]
        if not (members := [each for each in known if each.partition(".")[2] == name]):
            raise ConfigError(f"the cluster has no CRD or group {shown(name)}{hint(name, known)}")
        found += [await client.get(CustomResourceDefinition, each) for each in members]
    return found


def module_for(definitions: Sequence[CustomResourceDefinition], version: str | None) -> str:
    """Each CRD's model is of `version`, or by default of the version that is stored."""
    classes, headers = Classes(), {}
    chosen = [(each, _version_of(each, version)) for each in definitions]
    unique = {(d.spec.group, d.spec.names.kind, v.name): (d, v) for d, v in chosen}
    # The kinds take their names before any nested class does.
    names = [
        classes.reserve([title_case(kind), title_case(f"{group.partition('.')[0]} {kind}")])
        for group, kind, _ in unique
    ]
    for name, (definition, served) in zip(names, unique.values(), strict=True):
        schema = (served.schema_ and served.schema_.open_api_v3_schema) or {}
        try:
            classes.add_kind(name, schema)
        except (AttributeError, TypeError):
            raise ManifestError(f"{definition.name}: its openAPIV3Schema is no schema") from None
        headers[name] = _class_line(name, definition, served)
    text = _generate(classes)
    text = re.sub(r"(?m)^class (\w+)\(Schema\):$", lambda m: headers.get(m[1], m[0]), text)
    imported = ["Resource", *["ScalePaths"] * ("scale=ScalePaths(" in text)]
    imported += ["Schema"] * bool(classes.definitions.keys() - headers.keys())
    line = f"from trimtab.apis import {', '.join(imported)}"
    return text.replace("from trimtab.apis import Schema", line, 1).rstrip() + "\n"


def _version_of(
    definition: CustomResourceDefinition, wanted: str | None
) -> CustomResourceDefinitionVersion:
    spec = definition.spec
    if not (
        spec.group and spec.names.plural and re.fullmatch("[A-Za-z][-A-Za-z0-9]*", spec.names.kind)
    ):
        raise ManifestError(
            f"{definition.name}: needs spec.group, a plural, and a kind of letters and digits"
        )
    served = sorted((each for each in spec.versions if each.served), key=lambda e: not e.storage)
    for each in served:
        if wanted in (None, each.name):
            return each
    names = ", ".join(each.name for each in served) or "none"
    raise ManifestError(
        f"{definition.name}: serves no version {wanted or 'at all'}; it has {names}"
    )


def _class_line(
    name: str, definition: CustomResourceDefinition, version: CustomResourceDefinitionVersion
) -> str:
    spec = definition.spec
    texts = {"group": spec.group, "version": version.name, "plural": spec.names.plural}
    texts |= {"kind": spec.names.kind} if name != spec.names.kind else {}
    arguments = ["Resource", *(f"{key}={json.dumps(text)}" for key, text in texts.items())]
    arguments += ["namespaced=False"] * (spec.scope == "Cluster")
    if scale := version.subresources and version.subresources.scale:
        paths = {"spec": scale.spec_replicas_path, "status": scale.status_replicas_path}
        paths |= {"selector": scale.label_selector_path} if scale.label_selector_path else {}
        given = ", ".join(f"{key}={json.dumps(path)}" for key, path in paths.items())
        arguments.append(f"scale=ScalePaths({given})")
    lines = "".join(f"    {each},\n" for each in (*arguments, "external=True"))
    return f"class {name}(\n{lines}):"


def _generate(classes: Classes) -> str:
    try:
        import datamodel_code_generator as generator
        from datamodel_code_generator.format import Formatter
    except ImportError:
        raise ConfigError("the generator is missing: install trimtab's `models` extra") from None
    text = generator.generate(
        json.dumps({"$defs": classes.definitions}),
        input_file_type=generator.InputFileType.JsonSchema,
        output_model_type=generator.DataModelType.PydanticV2BaseModel,
        target_python_version=generator.PythonVersion.PY_311,
        base_class="trimtab.apis.Schema",
        custom_file_header=_HEADER,
        # Inside `Annotated`, an alias does not become the name that type checkers ask for.
        use_annotated=True,
        field_constraints=True,
        aliases=classes.field_names,
        enum_field_as_literal=generator.LiteralType.All,
        use_field_description=True,
        use_schema_description=True,
        strict_nullable=True,
        skip_root_model=True,
        custom_class_name_generator=lambda name: name,
        disable_future_imports=True,
        use_double_quotes=True,
        formatters=[Formatter.BUILTIN],
    )
    return re.sub(rf"{ALIASED}\w+:", "", str(text))
