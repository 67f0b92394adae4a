"""The base of every model, and its way to and from the wire."""

import gc
import json
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError
from pydantic.fields import FieldInfo
from pydantic.types import Secret, SecretBytes, SecretStr
from pydantic_core import CoreSchema, to_json, to_jsonable_python

from trimtab.apis.interop import is_foreign, without_foreign
from trimtab.apis.json_text import has_more_maps_than
from trimtab.apis.markers import Atomic, Marker, Rule

_SCALARS = frozenset({type(None), str, int, bool, float, bytes, datetime})
_COLLECTIONS = (list, tuple, dict)
_CONTAINERS = (*_COLLECTIONS, set, frozenset, deque)
_SECRETS = (SecretStr, SecretBytes, Secret)
_MASK = "**********"
# Listing a problem takes a kilobyte of memory, and two bytes of input are enough to cause one.
_MOST_PROBLEMS = 20_000
_MOST_DESCRIBED = 20
_LARGE_BYTES = 100_000


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


class Schema(BaseModel):
    """A part of an object: snake_case in Python, camelCase on the wire.

    A field is sent if it was set or was changed in place, and `None` means absent. Fields that the
    model lacks survive from the wire, but raise in a constructor or an assignment.

    Class arguments: `rules` are CEL rules on the whole model, and `atomic` gives it one owner.
    """

    model_config = ConfigDict(
        alias_generator=camel_case,
        validate_by_name=True,
        serialize_by_alias=True,
        validate_assignment=True,
        extra="allow",
        defer_build=True,
        protected_namespaces=(),
        # The input may be a Secret, and errors end up in logs and events.
        hide_input_in_errors=True,
    )

    _markers: ClassVar[tuple[Marker, ...]] = ()
    # This limits memory: a map that is two bytes of JSON takes nearly a kilobyte as a model.
    _most_maps: ClassVar[int | None] = 50_000

    def __init_subclass__(cls, *, rules: Sequence[Rule] = (), atomic: bool = False) -> None:
        super().__init_subclass__()
        cls._markers = (*cls._markers, *rules, *[Atomic()] * atomic)

    # Type checkers must not see these methods, so that they derive signatures from the fields.
    if not TYPE_CHECKING:

        def __init__(self, /, **fields):
            validate = self.__pydantic_validator__.validate_python
            try:
                validate(fields, self_instance=self, extra="forbid")
            except ValidationError as error:
                validate(_in_wire_form(fields, error), self_instance=self, extra="forbid")
            if self.__pydantic_extra__ is None:
                object.__setattr__(self, "__pydantic_extra__", {})

        # Otherwise pydantic would route data from the wire through the constructor too.
        __init__.__pydantic_base_init__ = True

        def __setattr__(self, name, value):
            cls = type(self)
            if not (name in cls.__pydantic_fields__ or name[0] == "_" or hasattr(cls, name)):
                raise AttributeError(f"{cls.__name__} has no field {name!r}")
            try:
                BaseModel.__setattr__(self, name, value)
            except ValidationError as error:
                BaseModel.__setattr__(self, name, _in_wire_form(value, error))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Nearly twice as fast as pydantic's, which visits each of the many empty fields."""
        if self.__pydantic_extra__ or self.__pydantic_private__:
            return super().__deepcopy__(memo)
        made = self.__copy__()
        fields = made.__dict__
        for name, value in fields.items():
            if (kind := type(value)) not in _SCALARS:
                is_empty = kind in _COLLECTIONS and not value
                fields[name] = kind() if is_empty else deepcopy(value, memo)
        return made

    @classmethod
    def from_dict(cls, data: Any, *, strict: bool = False) -> Self:
        """Read the wire form. `strict`, for files that people wrote, refuses unknown fields and
        values of another type. Raises pydantic's `ValidationError`.
        """
        return cls.from_json(to_json(data), strict=strict)

    @classmethod
    def from_json(cls, data: bytes | str, *, strict: bool = False) -> Self:
        """As `from_dict`, from JSON text."""
        text = data.encode(errors="replace") if isinstance(data, str) else data
        if len(text) > _LARGE_BYTES and gc.isenabled():
            # Reading makes no cycles, and the collector's passes would take longer than it does.
            gc.disable()
            try:
                return cls.from_json(data, strict=strict)
            finally:
                gc.enable()
        if cls._most_maps and has_more_maps_than(text, cls._most_maps):
            raise _refusal(cls, f"it holds more than {cls._most_maps:,} maps, which is the limit")
        options: dict[str, Any] = {"strict": True, "extra": "forbid"} if strict else {}
        validate: Callable[..., Self] = cls.__pydantic_validator__.validate_json
        try:
            return validate(data, by_name=False, **options)
        except ValidationError as error:
            if error.error_count() > _MOST_PROBLEMS:
                raise _refusal(cls, f"{error.error_count():,} of its fields are wrong") from None
            problems = error.errors(include_url=False)
            if problems[0]["type"] == "json_invalid" and "recursion limit" in problems[0]["msg"]:
                raise _refusal(cls, "it is nested more than 200 deep, which is the limit") from None
            nulls = [each["loc"] for each in problems if each["input"] is None]
            if not nulls:
                raise
        # Go writes an empty list or map as null, and in YAML a key with no value is null too.
        document = json.loads(data)
        for location in nulls:
            _drop_null(document, location)
        return validate(to_json(document), by_name=False, **options)

    def to_dict(self) -> dict[str, Any]:
        """The wire form, as plain JSON values."""
        secrets: list[object] = []
        _mark_changed(self, secrets)
        dump: Callable[..., dict[str, Any]] = self.__pydantic_serializer__.to_python
        wire = dump(self, mode="json", exclude_unset=True, exclude_none=True)
        return _revealed(wire, self, type(self).__name__) if secrets else wire

    @classmethod
    def __get_pydantic_json_schema__(
        cls, source: CoreSchema, handler: GetJsonSchemaHandler, /
    ) -> dict[str, Any]:
        schema = handler(source)
        definition = handler.resolve_ref_schema(schema)
        definition["title"] = f"{cls.__module__}.{cls.__qualname__}"
        definition.pop("x-kubernetes-validations", None)
        for marker in cls._markers:
            marker.mark(definition)
        return schema


def describe(error: ValidationError) -> str:
    """One line that names the wrong fields by their paths, and quotes no value."""
    problems = problems_of(error)
    if rest := problems[_MOST_DESCRIBED:]:
        problems[_MOST_DESCRIBED:] = [f"and {len(rest):,} more"]
    return "; ".join(problems)


def problems_of(error: ValidationError) -> list[str]:
    problems = []
    for problem in error.errors():
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        text = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        text = text.removeprefix("Value error, ")
        problems.append(f"{path.removeprefix('.')}: {text}" if path else text)
    return problems


def _refusal(model: type[Schema], problem: str) -> ValidationError:
    return ValidationError.from_exception_data(
        model.__name__, [{"type": "value_error", "input": "", "ctx": {"error": problem}}]
    )


def _in_wire_form(value: Any, error: ValidationError) -> Any:
    """Foreign models are looked for only after `error`, so that valid input is not slowed down."""
    if not any(is_foreign(type(problem["input"])) for problem in error.errors()):
        raise error
    return without_foreign(value)


def _drop_null(document: Any, location: Sequence[str | int]) -> None:
    for step in location:
        # A location also names the members of unions, which are no keys.
        if isinstance(document, list) and isinstance(step, int):
            document = document[step]
        elif isinstance(document, dict) and step in document:
            if document[step] is None:
                del document[step]
                return
            document = document[step]


def _mark_changed(model: BaseModel, secrets: list[object]) -> None:
    """Count as set every field under `model` whose default was changed in place.

    The same walk collects pydantic's secrets, which saves `to_dict` a second one.
    """
    fields, was_set = model.__dict__, model.__pydantic_fields_set__
    for name, differs in _changeable_fields(type(model)):
        field = fields[name]
        if field is not None:
            if field and type(field) not in _SCALARS:
                _mark_within(field, secrets)
            if name not in was_set and differs(field):
                was_set.add(name)


def _mark_within(value: Any, secrets: list[object]) -> None:
    if isinstance(value, _CONTAINERS):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _SCALARS:
                _mark_within(item, secrets)
    elif BaseModel in type(value).__mro__:
        _mark_changed(value, secrets)
    elif isinstance(value, _SECRETS):
        secrets.append(value)
    elif is_dataclass(value):
        _mark_within(_fields_by_name(value), secrets)


def _fields_by_name(value: Any) -> dict[str, Any]:
    fields = fields_of(value) if is_dataclass(value) else ()
    return {each.name: getattr(value, each.name) for each in fields}


def _revealed(wire: Any, value: Any, path: str) -> Any:
    """pydantic writes a secret as asterisks. Put its text into `wire`, the dump of `value`."""
    # Importing `RootModel` builds a validator, which would slow every operator's start.
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if wire == value:
        return wire
    if wire == _MASK and isinstance(value, _SECRETS):
        return to_jsonable_python(value.get_secret_value())
    if wire == _MASK or (isinstance(wire, dict) and _MASK in wire):
        fix = "keep it in a plain field, or have the serializer call get_secret_value()"
        raise TypeError(f"the secret in {path} would be stored as asterisks: {fix}")
    if isinstance(wire, list):
        is_alike = isinstance(value, _CONTAINERS) and len(wire) == len(value)
        pairs = zip(wire, value if is_alike else [None] * len(wire), strict=True)
        return [_revealed(each, item, path) for each, item in pairs]
    if isinstance(wire, dict):
        members = _by_wire_key(wire, value)
        return {k: _revealed(item, members.get(k), f"{path}.{k}") for k, item in wire.items()}
    return wire


def _by_wire_key(wire: dict[str, Any], value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        aliased = {e.serialization_alias: getattr(value, name) for name, e in fields}
        named = vars(value) | (value.model_extra or {})
        return named | {alias: item for alias, item in aliased.items() if alias}
    # The keys of a mapping or a dataclass may be respelled, but they keep their order.
    members = value if isinstance(value, dict) else _fields_by_name(value)
    keys = [key for key, item in wire.items() if item is not None]
    items = [item for item in members.values() if item is not None]
    return dict(zip(keys, items, strict=True)) if len(keys) == len(items) else {}


@cache
def _changeable_fields(model: type[BaseModel]) -> list[tuple[str, Callable[[Any], bool]]]:
    plain = [kind for scalar in (str, int, bool, float) for kind in (scalar, scalar | None)]
    return [
        (name, _differs_from_default(field))
        for name, field in model.model_fields.items()
        if field.annotation not in plain or field.default_factory
    ]


def _differs_from_default(field: FieldInfo) -> Callable[[Any], bool]:
    factory, default = field.default_factory, field.default
    if factory is None:
        return lambda value: bool(value != default)
    if factory in (list, dict, set):
        return bool
    if isinstance(factory, type) and issubclass(factory, BaseModel):
        return lambda value: bool(value.__pydantic_fields_set__)
    # The value of any other factory is always sent, because the server cannot know it.
    return lambda value: True


def markers_of(model: type[Schema]) -> tuple[Marker, ...]:
    return model._markers  # noqa: SLF001 (in the module of its class)
