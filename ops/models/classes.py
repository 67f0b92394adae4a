"""Turns CRDs' nested schemas into the named definitions of one JSON Schema, one for each class."""

import json
import keyword
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import count

from trimtab.apis import Resource, Schema
from trimtab.apis.schema import camel_case
from trimtab.ops.models.built_in import MODELS, Json, built_in_for

# The generator writes an alias only if a property's key differs from its field's name. So the key
# of a field that needs one is this prefix, the field's name, a colon, and the name on the wire.
ALIASED = "trimtab-alias:"
_IMPORTED = (
    *("Annotated", "Any", "AwareDatetime", "ConfigDict", "Field", "Literal"),
    *("Resource", "ScalePaths", "Schema", *(each.__name__ for each in MODELS)),
)
# A field with such a name would hide the type from the annotations after it.
_TYPES = ("bool", "dict", "float", "int", "list", "str")
_SCALARS = ("string", "integer", "number", "boolean")


class Classes:
    def __init__(self) -> None:
        self.definitions: dict[str, Json] = {}
        self.field_names: dict[str, str] = {}
        """By the key of each property that needs an alias."""
        self._taken = {*_IMPORTED, *keyword.kwlist}
        self._by_shape: dict[str, str] = {}

    def reserve(self, candidates: Iterable[str]) -> str:
        """Take the first name that is free, or else the last with a number."""
        names = [each for each in candidates if each.isidentifier()]
        numbered = (f"{names[-1]}{number}" for number in count(2))
        name = next(e for group in (names, numbered) for e in group if e not in self._taken)
        self._taken.add(name)
        return name

    def add_kind(self, name: str, schema: Json) -> None:
        inherited = ("apiVersion", "kind", "metadata")
        fields = {k: v for k, v in schema.get("properties", {}).items() if k not in inherited}
        required = {*schema.get("required", ())} - {"status"}
        # CRDs seldom demand a spec, but one that has required fields cannot be done without.
        required |= {"spec"} if fields.get("spec", {}).get("required") else set()
        whole = schema | {"properties": fields, "required": required}
        self.definitions[name] = self._class(whole, [name], Resource)

    def _class(self, schema: Json, path: list[str], base: type[Schema]) -> Json:
        properties, required, names = dict[str, Json](), [], set[str]()
        for wire, field in schema["properties"].items():
            name = key = _field_name(wire, base, names)
            names.add(name)
            if camel_case(name) != wire:
                self.field_names[key := f"{ALIASED}{name}:{wire}"] = name
            made = self._type(field, [*path, wire])
            is_required = wire in schema.get("required", ()) and "default" not in field
            if is_required and not field.get("nullable"):
                required.append(key)
            elif made.get("type") in ("array", "object"):
                made["default"] = [] if made["type"] == "array" else {}
            elif field.get("type") in _SCALARS and "default" in field and "format" not in made:
                made["default"] = field["default"]
            properties[key] = made | _description(field)
        return {"type": "object", "properties": properties, "required": required} | _description(
            schema
        )

    def _type(self, schema: Json, path: list[str]) -> Json:
        """Limits and patterns are left to the server, as a stored object may be older than they."""
        match schema.get("type"):
            case _ if schema.get("x-kubernetes-int-or-string"):
                return {"type": ["integer", "string"]}
            case "object" if schema.get("properties"):
                if model := built_in_for(schema):
                    return {
                        "type": "string",
                        "customTypePath": f"{model.__module__}.{model.__name__}",
                    }
                return {"$ref": f"#/$defs/{self._define(schema, path)}"}
            case "object":
                values = self._member(schema.get("additionalProperties"), path)
                return {"type": "object"} | ({"additionalProperties": values} if values else {})
            case "array":
                return {"type": "array", "items": self._member(schema.get("items"), path)}
            case "string" if choices := [e for e in schema.get("enum", ()) if isinstance(e, str)]:
                # The type stays open, because a later version of the CRD may add a value.
                return {"anyOf": [{"type": "string", "enum": choices}, {"type": "string"}]}
            case "string" if schema.get("format") == "date-time":
                return {"type": "string", "format": "date-time"}
            case scalar if scalar in _SCALARS:
                return {"type": scalar}
        return {}

    def _member(self, schema: object, path: list[str]) -> Json:
        if not isinstance(schema, dict):
            return {}
        singular = re.sub(
            "(?<=ch|sh|ss)es$|(?<=lias)es$|(?<![isu])s$", "", re.sub("ies$", "y", path[-1])
        )
        made = self._type(schema, [*path[:-1], singular])
        return {"anyOf": [made, {"type": "null"}]} if made and schema.get("nullable") else made

    def _define(self, schema: Json, path: list[str]) -> str:
        """Fields of one name and shape share a class."""
        made = self._class(schema, path, Schema)
        fields = {k: v | {"description": ""} for k, v in made["properties"].items()}
        is_top = len(path) == 2
        shape = json.dumps([path if is_top else path[-1], fields, made["required"]], sort_keys=True)
        if shape not in self._by_shape:
            self._by_shape[shape] = name = self.reserve(_class_names(path, shortest=1 + is_top))
            self.definitions[name] = made
        return self._by_shape[shape]


def title_case(text: str) -> str:
    return "".join(each[0].upper() + each[1:] for each in re.findall("[A-Za-z0-9]+", text))


def _class_names(path: list[str], shortest: int) -> Iterator[str]:
    for length in range(shortest, len(path) + 1):
        yield "".join(map(title_case, path[-length:]))


def _field_name(wire: str, base: type[Schema], taken: Collection[str]) -> str:
    plain = re.sub(r"([A-Z]{2,})s(?![a-z])", lambda plural: plural[1].title() + "s", wire)
    words = re.findall("[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+", plain)
    name = "_".join(words).lower()
    if not name[:1].isalpha():
        name = f"field_{name}".rstrip("_")
    inherited = {*dir(base), *base.model_fields, "resource_type", "self", *_TYPES}
    while keyword.iskeyword(name) or name in inherited or name in taken:
        name += "_"
    return name


def _description(schema: Json) -> Json:
    text = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", str(schema.get("description") or "")).strip()
    return {"description": text} if text else {}
