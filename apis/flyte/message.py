"""Protobuf's JSON rules, for pydantic."""

import copy
import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Self, cast, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from trimtab.apis.scalars import INT32_MAX
from trimtab.apis.schema import camel_case, problems_of

# Kubernetes' limit for the pods of an Indexed Job.
_MOST_PODS = 100_000
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?")


def _whole(value: Any) -> Any:
    """Read `2.0` or `"2"` as 2: a Struct holds numbers as doubles, and integers may be quoted."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_text(value: Any) -> Any:
    """Accept `4` and `true` as text, because their quotes are easily forgotten in YAML."""
    return str(value).lower() if isinstance(value, int) else value


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return _whole(value) if isinstance(value, float) and abs(value) < 2**63 else value


Count = Annotated[int, Field(ge=0, le=INT32_MAX), BeforeValidator(_whole)]
UInt32 = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_whole)]
Text = Annotated[str, BeforeValidator(_as_text)]
Struct = Annotated[dict[str, Any], BeforeValidator(_with_integers)]


def or_number(names: object) -> BeforeValidator:
    """Lets a `Literal` take an enum's numbers, which count its names from 0."""
    by_number = dict(enumerate(get_args(names)))

    def name_of(value: Any) -> Any:
        return by_number.get(number, value) if type(number := _whole(value)) is int else value

    return BeforeValidator(name_of)


def within(path: str, value: int, least: int, most: int = _MOST_PODS) -> Iterator[str]:
    if not least <= value <= most:
        yield f"{path}: must be {least}" if least == most else f"{path}: must be {least} to {most}"


class Message(BaseModel):
    """Takes each field by its proto name or its JSON name. As in protobuf, `null` is absent."""

    model_config = ConfigDict(
        alias_generator=camel_case,
        validate_by_name=True,
        strict=True,
        extra="allow",
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data

    @classmethod
    def read(cls, data: dict[str, Any]) -> tuple[Self, list[str]]:
        """Returns the message without its unreadable fields, and every problem that it has."""
        unreadable: list[str] = []
        while True:
            try:
                message = cls.model_validate(data)
                break
            except ValidationError as error:
                # Once one spelling of a field is removed, its other spelling may fail too.
                unreadable += problems_of(error)
                data = _without(data, [each["loc"] for each in error.errors()])
        blamed = {_place(each) for each in unreadable}
        above = {start for place in blamed for start in _starts(place)}
        found = [path + text for path, inner in _parts(message, "") for text in inner.problems()]
        # A field that was removed as unreadable must not be reported as missing too.
        fresh = [e for e in found if (p := _place(e)) not in above and not blamed & _starts(p)]
        return message, [*unreadable, *fresh]

    def problems(self) -> Iterator[str]:
        """What is wrong beyond the types. Each problem starts with the name of a field."""
        return iter(())

    def unknown_fields(self) -> list[str]:
        return [path + name for path, inner in _parts(self, "") for name in inner.model_extra or ()]


def _parts(message: Message, path: str) -> Iterator[tuple[str, Message]]:
    yield path, message
    for name, field in type(message).model_fields.items():
        value = getattr(message, name)
        for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(item, Message):
                place = "" if index is None else f"[{index}]"
                yield from _parts(item, f"{path}{field.alias}{place}.")


def _without(data: dict[str, Any], locations: list[tuple[str | int, ...]]) -> dict[str, Any]:
    """A list with a wrong item is removed whole, so that no other item changes its index."""
    data, doomed = copy.deepcopy(data), []
    for location in locations:
        last = max(index for index, step in enumerate(location) if isinstance(step, str))
        doomed.append((reduce(getitem, location[:last], cast("Any", data)), location[last]))
    for holder, key in doomed:
        holder.pop(key, None)
    return data


def _place(problem: str) -> tuple[str, ...]:
    path = problem.partition(":")[0].replace("_", "").lower()
    return tuple(re.split(r"[.\[]", path, maxsplit=20))


def _starts(place: tuple[str, ...]) -> set[tuple[str, ...]]:
    return {place[: length + 1] for length in range(len(place))}
