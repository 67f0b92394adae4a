"""Turns a model into the structural schema that a CRD needs."""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import PydanticSerializationError, SchemaError, SchemaSerializer, core_schema

from trimtab.apis.markers import Required
from trimtab.apis.meta.v1 import Condition, ObjectMeta

_KEPT = {
    *("type", "description", "enum", "pattern", "minimum", "maximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
_FORMATS = {"date-time", "date", "byte", "uuid", "ipv4", "ipv6", "email", "uri", "int32", "int64"}
_TEMPLATE_METADATA = ("name", "generateName", "namespace", "labels", "annotations", "finalizers")
_UNFIT = "x-unfit"
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


class _Generator(GenerateJsonSchema):
    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        factory = schema.get("default_factory")
        if isinstance(factory, type) and issubclass(factory, BaseModel):
            return {}
        default = super().get_default_value(schema)
        # pydantic spells a default by its class, and ignores a serializer such as `Duration`'s.
        if default is not NoDefault and not isinstance(default, BaseModel | int | float):
            with suppress(SchemaError, PydanticSerializationError):
                spell = SchemaSerializer(schema["schema"]).to_python
                return spell(default, mode="json", by_alias=True, warnings=False)
        return default

    # These mark what cannot be stored, so that `_Converter` can refuse it by its field's path.

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {_UNFIT: "JSON has no form for its type"}

    def is_subclass_schema(self, schema: Any) -> dict[str, Any]:
        return {_UNFIT: "JSON has no form for a class"}

    def json_schema(self, schema: Any) -> dict[str, Any]:
        return {_UNFIT: "Json is read from text but not written as text"}

    def generator_schema(self, schema: Any) -> dict[str, Any]:
        return {_UNFIT: "an iterator is empty once it has been read"}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> dict[str, Any]:
        # The server's format `date-time` demands a time zone.
        return (
            {"type": "string"}
            if schema.get("tz_constraint") == "naive"
            else super().datetime_schema(schema)
        )

    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        made, model = super().model_schema(schema), schema["cls"]
        # pydantic's `use_attribute_docstrings` would read the source at every program's start.
        for base in model.__mro__:
            for name, text in _docstrings(base.__module__).get(base.__qualname__, {}).items():
                if field := model.model_fields.get(name):
                    described = made.get("properties", {}).get(field.alias or name, {})
                    described.setdefault("description", text)
        return made

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> dict[str, Any]:
        made = super().model_fields_schema(schema)
        for name, field in schema["fields"].items():
            written = field.get("serialization_alias", name)
            if field.get("serialization_exclude"):
                made["properties"][written] = {_UNFIT: "it is excluded, so it would not be written"}
            elif (
                written not in made["properties"] and field.get("validation_alias", name) != written
            ):
                made["properties"][written] = {
                    _UNFIT: "it is read under another name than it is written"
                }
        return made


def structural_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The model's OpenAPI schema with every `$ref` inlined. Raises `TypeError` if none fits."""
    document = model.model_json_schema(schema_generator=_Generator)
    return _Converter(document.get("$defs", {})).convert(document, model.__name__, ())


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """The texts under the attributes of a module's classes, by qualified name and attribute."""
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def visit(node: ast.AST, path: str) -> None:
        for each, after in pairwise([*ast.iter_child_nodes(node), None]):
            match each, after:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[path.rstrip(".")][name] = inspect.cleandoc(text)
                case ast.ClassDef(name), _:
                    visit(each, f"{path}{name}.")
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name), _:
                    visit(each, f"{path}{name}.<locals>.")
                case ast.stmt(), _:
                    visit(each, path)

    # trimtab's own docstrings are written for programmers, and a notebook has no source.
    if not module.startswith(("trimtab.apis.", "pydantic.")):
        with suppress(KeyError, OSError, TypeError):
            visit(ast.parse(inspect.getsource(sys.modules[module])), "")
    return found


class _Converter:
    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self._definitions = definitions

    def convert(self, node: dict[str, Any], path: str, within: tuple[str, ...]) -> dict[str, Any]:
        """`path` names the field for errors, and `within` the models that it lies inside."""
        if cause := node.get(_UNFIT) or (node.get("type") == "null" and "its only value is None"):
            raise _unfit(path, cause, "give it a plain type")
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            if name in within:
                raise _unfit(path, f"{name} contains itself", "hold the inner level as a dict")
            return self.convert(_over(self._definitions[name], node, "$ref"), path, (*within, name))
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                options = [option for option in node[keyword] if option.get("type") != "null"]
                if len(options) == 1:
                    return self.convert(_over(options[0], node, keyword), path, within)
                converted = [self.convert(each, path, within) for each in options]
                return _union(converted, path) | _keywords(node)
        schema = _keywords(node)
        if "properties" in node:
            schema |= self._model(node, path, within)
        elif schema.get("type") == "object":
            if node.get("propertyNames", {}).get("writeOnly"):
                raise _unfit(path, "its keys are secrets", "make them plain text")
            values = node.get("additionalProperties", True)
            if values in (True, {}):
                schema |= _ANYTHING
            else:
                schema["additionalProperties"] = self._member(values, path, within)
        elif schema.get("type") == "array":
            schema |= self._list(node, path, within)
        elif "enum" in schema and "type" not in schema:
            raise _unfit(path, "its values have different types", "give them one type")
        elif "type" not in schema:
            schema |= _ANYTHING
        return schema

    def _model(self, node: dict[str, Any], path: str, within: tuple[str, ...]) -> dict[str, Any]:
        fields = node["properties"]
        if _is(node, ObjectMeta):
            fields = {name: fields[name] for name in _TEMPLATE_METADATA}
        properties, required = {}, list(node.get("required", ()))
        for name, field in fields.items():
            properties[name] = schema = self.convert(field, f"{path}.{name}", within)
            if field.get(Required.KEYWORD):
                required.append(name)
            elif _worth_a_default(field.get("default"), schema):
                schema["default"] = _without_nulls(field["default"])
        # The server drops empty keywords, and its copy of the CRD must compare equal to ours.
        return {k: v for k, v in (("properties", properties), ("required", required)) if v}

    def _member(self, node: dict[str, Any], path: str, within: tuple[str, ...]) -> dict[str, Any]:
        """An item of a list or a value of a mapping. Unlike a field's, its `None` is sent."""
        schema = self.convert(node, f"{path}[*]", within)
        is_nullable = {"type": "null"} in node.get("anyOf", ()) or None in node.get("enum", ())
        if not is_nullable:
            return schema
        # The server refuses a null wherever there is an enum, even one that lists null.
        schema.pop("enum", None)
        return schema | {"nullable": True}

    def _list(self, node: dict[str, Any], path: str, within: tuple[str, ...]) -> dict[str, Any]:
        if "prefixItems" in node:
            raise _unfit(path, "a tuple's items each have their own type", "use a list or a model")
        items = node.get("items", {})
        schema: dict[str, Any] = {"items": self._member(items, path, within)}
        if "x-kubernetes-list-type" not in node:
            # The server has sets only of values that are owned whole.
            if node.get("uniqueItems") and schema["items"].get("type") != "object":
                schema["x-kubernetes-list-type"] = "set"
            elif _is(self._definitions.get(items.get("$ref", "").rpartition("/")[2]), Condition):
                schema["x-kubernetes-list-type"] = "map"
                schema["x-kubernetes-list-map-keys"] = ["type"]
        return schema


def _is(node: Mapping[str, Any] | None, model: type) -> bool:
    return node is not None and node.get("title") == f"{model.__module__}.{model.__qualname__}"


def _over(inner: Mapping[str, Any], outer: Mapping[str, Any], link: str) -> dict[str, Any]:
    """Lay a field's schema (`outer`) over its type's (`inner`). The CEL rules of both apply."""
    merged = {**inner, **{k: v for k, v in outer.items() if k not in (link, "title")}}
    if rules := [r for each in (inner, outer) for r in each.get("x-kubernetes-validations", ())]:
        merged["x-kubernetes-validations"] = rules
    return merged


def _keywords(node: Mapping[str, Any]) -> dict[str, Any]:
    schema = {k: v for k, v in node.items() if k in _KEPT or k.startswith("x-kubernetes-")}
    if node.get("format") in _FORMATS:
        schema["format"] = node["format"]
    if "const" in node:
        schema["enum"] = [node["const"]]
    if "enum" in schema:
        schema["enum"] = [value for value in schema["enum"] if value is not None]
        if "type" not in schema and all(isinstance(value, str) for value in schema["enum"]):
            schema["type"] = "string"
    # OpenAPI 3.0 spells an open bound as a closed one and a flag.
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if flag in node:
            schema |= {bound: node[flag], flag: True}
    return schema


def _union(options: list[dict[str, Any]], path: str) -> dict[str, Any]:
    types = {option.get("type") for option in options}
    if types == {"integer", "string"}:
        either = [{"type": "integer"}, {"type": "string"}]
        return {"anyOf": either, "x-kubernetes-int-or-string": True}
    if types == {"integer", "number"}:
        return {"type": "number"}
    if len(types) == 1 and types <= {"string", "integer", "number"}:
        if all("enum" in option for option in options):
            return {"type": types.pop(), "enum": [v for each in options for v in each["enum"]]}
        return {"type": types.pop()}
    fix = "give each choice an optional field of its own, or declare it as Any"
    raise _unfit(path, "the only union a CRD has is `int | str`", fix)


def _worth_a_default(default: Any, schema: Mapping[str, Any]) -> bool:
    if default == {}:
        # The server defaults a model's fields only if the model itself is there.
        inner = schema.get("properties", {}).values()
        return "required" not in schema and any(field.get("default") for field in inner)
    # A secret default would be stored as asterisks. The model fills it in when it reads.
    return default not in (None, []) and "**********" not in str(default)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _unfit(path: str, cause: str, fix: str) -> TypeError:
    return TypeError(f"no CRD can express {path}: {cause}; {fix}")
