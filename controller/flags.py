"""Turns the fields of a pydantic model into command-line flags, and their text into the model."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, Union, get_args, get_origin

import pydantic

from trimtab.controller.errors import ConfigError

M = TypeVar("M", bound=pydantic.BaseModel)
# Flags as the user wrote them, by name. A repeated flag has a list.
Given: TypeAlias = Mapping[str, str | bool | Sequence[str]]


class Flag(NamedTuple):
    field: str
    names: Sequence[str]
    """The flag's names without leading dashes. Variables and files use the first."""
    type: Any
    metavar: str
    help: str
    default: Any

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def is_switch(self) -> bool:
        return self.type is bool

    @property
    def is_secret(self) -> bool:
        return hasattr(self.type, "get_secret_value")

    @property
    def is_repeated(self) -> bool:
        return issubclass(self.type, Collection) and not issubclass(self.type, str | bytes)


def flag_field(default: Any, usage: str, help: str) -> Any:
    """A field whose flag is spelled out, as in `--name,--other-name VALUE`."""
    names, _, metavar = usage.partition(" ")
    alias = pydantic.AliasChoices(*(each.removeprefix("--") for each in names.split(",")))
    return pydantic.Field(default, validation_alias=alias, title=metavar, description=help)


def checked_by(check: Callable[[Any], object]) -> pydantic.AfterValidator:
    """Marks a field whose value is refused if `check` raises `ConfigError`."""

    def validate(value: Any) -> Any:
        try:
            check(value)
        except ConfigError as error:
            raise ValueError(error) from None
        return value

    return pydantic.AfterValidator(validate)


def flags_of(model: type[pydantic.BaseModel]) -> Iterator[Flag]:
    """A flag is named by its field's `validation_alias`, or else by the field's own name."""
    for name, field in model.model_fields.items():
        if field.exclude:
            continue
        # Priority 1 marks an alias that the model generated, such as a name in camel case.
        alias = field.alias_priority != 1 and field.validation_alias
        names = alias.choices if isinstance(alias, pydantic.AliasChoices) else [alias or name]
        kind = _class_of(field.annotation)
        metavar = field.title or ("KEY=VALUE" if issubclass(kind, Mapping) else "VALUE")
        default = field.get_default(call_default_factory=True, validated_data={})
        if isinstance(default, timedelta):
            # Show it as it must be written, which depends on the field's type.
            default = pydantic.TypeAdapter(field.rebuild_annotation()).dump_python(
                default, mode="json"
            )
        dashed = [str(each).replace("_", "-") for each in names]
        yield Flag(name, dashed, kind, metavar, field.description or "", default)


def read_flags(model: type[M], given: Given, sources: Mapping[str, str] | None = None) -> M:
    """Ignore flags that the model lacks. A wrong value raises a `ConfigError` naming its flag.

    `sources` has what to name instead, by flag, for values that came from elsewhere.
    """
    try:
        return _validated(model, given)
    except pydantic.ValidationError as error:
        raise _refusal(model, error.errors()[0], sources or {}) from None


def check_flags(model: type[pydantic.BaseModel], given: Given) -> None:
    """As `read_flags`, where the required fields may yet come from elsewhere."""
    try:
        _validated(model, given)
    except pydantic.ValidationError as error:
        for problem in (each for each in error.errors() if each["type"] != "missing"):
            raise _refusal(model, problem, {}) from None


def as_arguments(model: type[pydantic.BaseModel], given: Given) -> Iterator[str]:
    """The command line that gives another process the model's part of `given`."""
    check_flags(model, given)
    for flag in (each for each in flags_of(model) if each.name in given):
        value = given[flag.name]
        if not flag.is_switch:
            for text in value if isinstance(value, list | tuple) else [value]:
                yield f"--{flag.name}={text}"
        elif (is_on := plain_value(flag, value)) != flag.default:
            yield f"--{flag.name}" if is_on else f"--no-{flag.name}"


def plain_value(flag: Flag, given: Any) -> Any:
    """What was given for a flag, as YAML would hold it."""
    if flag.is_switch:
        return pydantic.TypeAdapter(bool).validate_python(given)
    return list(given) if isinstance(given, tuple) else _value(flag, given)


def split_at_commas(given: Sequence[str]) -> list[str]:
    items = [item.strip() for each in given for item in each.split(",")]
    if not all(items):
        raise ValueError("it holds an empty name")
    return items


# Marks a repeated flag that also takes several names at once: `--namespace a,b`.
COMMA_SEPARATED = pydantic.BeforeValidator(split_at_commas)


def _validated(model: type[M], given: Given) -> M:
    values = {e.field: _value(e, given[e.name]) for e in flags_of(model) if e.name in given}
    return model.model_validate(values, strict=False, by_name=True, by_alias=False)


def _refusal(
    model: type[pydantic.BaseModel], problem: Mapping[str, Any], sources: Mapping[str, str]
) -> ConfigError:
    """pydantic's own text is not used, because it quotes the value, which may hold a password."""
    names = [each.name for each in flags_of(model) if (each.field,) == problem["loc"][:1]]
    where = [sources.get(name, f"--{name}") for name in names]
    return ConfigError(": ".join([*where, problem["msg"].removeprefix("Value error, ")]))


def _value(flag: Flag, given: Any) -> Any:
    if isinstance(given, Mapping) or not issubclass(flag.type, Mapping):
        return given
    pairs = [str(entry).partition("=")[::2] for entry in given]
    if not all(key and value for key, value in pairs):
        raise ConfigError(f"--{flag.name}: write each as {flag.metavar}")
    return dict(pairs)


def _class_of(annotation: Any) -> type:
    """The class that decides what a flag looks like: `list` for `list[str] | None`."""
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType, Annotated):
        return _class_of(next(each for each in get_args(annotation) if each is not NoneType))
    return origin if isinstance(origin, type) else str
