"""What a model can tell the API server beyond its types. Use them inside `Annotated[...]`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema


class Marker:
    """Adds Kubernetes' own keywords to the schema of a field or a model."""

    def mark(self, schema: dict[str, Any]) -> None:
        raise NotImplementedError

    def __get_pydantic_json_schema__(
        self, source: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = dict(handler(source))
        self.mark(schema)
        return schema


@dataclass(frozen=True)
class Rule(Marker):
    """A CEL rule that the API server checks, such as `Rule("self == oldSelf")`.

    On a whole model, pass it as a class argument: `class Range(Schema, rules=[Rule(...)])`.
    """

    rule: str
    _: KW_ONLY
    message: str = ""

    def mark(self, schema: dict[str, Any]) -> None:
        rule = {"rule": self.rule} | ({"message": self.message} if self.message else {})
        schema["x-kubernetes-validations"] = [*schema.get("x-kubernetes-validations", ()), rule]


FIXED = Rule("self == oldSelf", message="field is immutable")


def unchanged(path: str) -> str:
    """CEL for a rule on a model: the field at `path` is neither added, removed nor changed."""
    new, old = f"self.{path}", f"oldSelf.{path}"
    return f"(has({new}) ? has({old}) && {new} == {old} : !has({old}))"


def immutable(path: str) -> Rule:
    return Rule(unchanged(path), message=f"{path} is immutable")


class ListMap(Marker):
    """Items are told apart by `keys`, as spelled on the wire, and each has its own owner."""

    def __init__(self, *keys: str) -> None:
        self.keys = keys

    def mark(self, schema: dict[str, Any]) -> None:
        schema["x-kubernetes-list-type"] = "map"
        schema["x-kubernetes-list-map-keys"] = list(self.keys)


class ListSet(Marker):
    """Items are unique scalars, and each has its own owner."""

    def mark(self, schema: dict[str, Any]) -> None:
        schema["x-kubernetes-list-type"] = "set"


class Atomic(Marker):
    """A mapping or model that has one owner and is replaced whole. Lists are so by default."""

    def mark(self, schema: dict[str, Any]) -> None:
        schema["x-kubernetes-map-type"] = "atomic"


class Required(Marker):
    """The server demands the field, but the model does not: servers omit it from some replies."""

    KEYWORD = "x-required"

    def mark(self, schema: dict[str, Any]) -> None:
        schema[self.KEYWORD] = True
