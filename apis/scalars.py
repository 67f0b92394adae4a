"""Scalars that Kubernetes spells in its own way."""

import base64
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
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

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_AMOUNT = rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_NANOSECONDS)})"
_DURATION = f"^[-+]?(0|({_AMOUNT})+)$"


def literal(text: str) -> str:
    """Escape an argument or a variable, in which Kubernetes would expand `$(NAME)` and `$$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _in_utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise ValueError("the time has no time zone")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("in UTC, the time is outside the years 1 to 9999") from None


def _whole_seconds(moment: datetime) -> datetime:
    return _rounded_down(_in_utc(moment))


def _to_the_second(moment: datetime) -> datetime:
    """pydantic spells this as the server does, and far faster than `isoformat`."""
    return _rounded_down(moment.astimezone(UTC))


def _rounded_down(moment: datetime) -> datetime:
    return moment.replace(microsecond=0) if moment.microsecond else moment


def _to_the_microsecond(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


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


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        nanoseconds = Fraction(value // timedelta.resolution * 1000)
    elif isinstance(value, str) and re.fullmatch(_DURATION, value):
        amounts = (Fraction(n) * _NANOSECONDS[unit] for n, unit in re.findall(_AMOUNT, value))
        nanoseconds = sum(amounts, Fraction()) * (-1 if value[0] == "-" else 1)
    else:
        raise ValueError("expected a duration such as 90s, 1h30m or 250ms; Go has no days")
    if abs(nanoseconds) >= 2**63:
        raise ValueError("Go's durations are shorter than 292 years")
    return timedelta(microseconds=round(nanoseconds / 1000))


def _as_go_spells(duration: timedelta | str) -> str:
    micro = _duration(duration) // timedelta.resolution
    sign, micro = "-" * (micro < 0), abs(micro)
    if 0 < micro < 10**6:
        return f"{sign}{micro}µs" if micro < 1000 else f"{sign}{micro / 1000:.9g}ms"
    minutes, micro = divmod(micro, 60 * 10**6)
    larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" * (minutes > 0)
    return f"{sign}{larger}{f'{micro / 10**6:f}'.rstrip('0').rstrip('.')}s"


# The server keeps whole seconds, so a finer time would never equal what is read back.
Time: TypeAlias = Annotated[
    datetime, AfterValidator(_whole_seconds), PlainSerializer(_to_the_second, when_used="json")
]
MicroTime: TypeAlias = Annotated[
    datetime, AfterValidator(_in_utc), PlainSerializer(_to_the_microsecond, when_used="json")
]
Duration: TypeAlias = Annotated[
    timedelta,
    PlainValidator(_duration),
    PlainSerializer(_as_go_spells, when_used="json"),
    # OpenAPI's format `duration` would let in "1 day", which Go cannot read.
    WithJsonSchema({"type": "string", "pattern": _DURATION}),
]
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
