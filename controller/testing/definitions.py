"""The CRDs that a fake cluster installs for the kinds that a test uses."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec

from trimtab.apis import Resource, crd
from trimtab.apis.kinds import is_custom, is_schemaless
from trimtab.controller.testing.server.schema.schemas import OPEN


def definitions_for(kinds: Sequence[type[Resource] | Resource]) -> list[bytes]:
    """The given CRDs, then one for each custom kind. Its first typed model is the stored one."""
    given = [msgspec.json.encode(each.to_dict()) for each in kinds if not isinstance(each, type)]
    versions: dict[tuple[str, str], dict[str, type[Resource]]] = {}
    for kind in sorted((each for each in kinds if isinstance(each, type)), key=is_schemaless):
        own = kind.resource_type
        if is_custom(kind):
            versions.setdefault((own.group, own.kind), {}).setdefault(own.version, kind)
    return given + [_definition_of(*models.values()) for models in versions.values()]


@cache
def _definition_of(*versions: type[Resource]) -> bytes:
    definition = crd(*versions).to_dict()
    for model, version in zip(versions, definition["spec"]["versions"], strict=True):
        if is_schemaless(model):
            version["schema"] = {"openAPIV3Schema": {"type": "object", OPEN: True}}
            version["subresources"] = {"status": {}}
        elif model.resource_type.external:
            _keep_unknown_fields(version["schema"]["openAPIV3Schema"])
    return msgspec.json.encode(definition)


def _keep_unknown_fields(schema: dict[str, Any]) -> None:
    """A model of another project's kind may have only some of the fields that its CRD stores."""
    if "properties" in schema:
        schema[OPEN] = True
    inner = [
        *schema.get("properties", {}).values(),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]
    for each in filter(None, inner):
        _keep_unknown_fields(each)
