"""Scalars that Kubernetes spells in its own way."""

import base64
from datetime import UTC, datetime
from typing import Annotated, TypeAlias

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictInt,
    StrictStr,
    WithJsonSchema,
)

INT32_MAX = 2**31 - 1


def _in_utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise ValueError("the time has no time zone")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("in UTC, the time is outside the years 1 to 9999") from None


def _whole_seconds(moment: datetime) -> datetime:
    moment = _in_utc(moment)
    return moment.replace(microsecond=0) if moment.microsecond else moment


def _spelled_to(precision: str) -> PlainSerializer:
    def spell(moment: datetime) -> str:
        return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")

    return PlainSerializer(spell, when_used="json")


def _decoded(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        try:
            # Go's decoder skips line breaks, and `base64` on the command line writes them.
            return base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            pass
    raise ValueError("expected bytes, or text in base64")


def _encoded(value: bytes | str) -> str:
    return base64.b64encode(_decoded(value)).decode()


# The server keeps whole seconds, so a finer time would never equal what is read back.
Time: TypeAlias = Annotated[datetime, AfterValidator(_whole_seconds), _spelled_to("seconds")]
MicroTime: TypeAlias = Annotated[datetime, AfterValidator(_in_utc), _spelled_to("microseconds")]
# Go's controllers and clients hold counts in an int32.
Count: TypeAlias = Annotated[int, Field(ge=0, le=INT32_MAX)]
Positive: TypeAlias = Annotated[int, Field(ge=1, le=INT32_MAX)]
IntOrString: TypeAlias = StrictInt | StrictStr
Base64: TypeAlias = Annotated[
    bytes,
    PlainValidator(_decoded),
    PlainSerializer(_encoded, when_used="json"),
    WithJsonSchema({"type": "string", "format": "byte"}),
]
