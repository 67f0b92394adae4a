"""When an incremental job trains, and when it deploys."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field

from trimtab.apis import IntOrString, Schema

Operator: TypeAlias = Literal[
    ">", "gt", ">=", "ge", "=", "==", "eq", "!=", "ne", "<=", "le", "<", "lt"
]

_CLOCK = r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$"
# PyYAML reads an unquoted `2:00` as 120. No time is read as less than 60, so a smaller number
# was meant as an hour, and is refused.
_FEWEST_MINUTES, _MOST_MINUTES = 60, 24 * 60


def minutes_of(time_of_day: int | str) -> int:
    """Minutes since midnight."""
    if isinstance(time_of_day, int) and _FEWEST_MINUTES <= time_of_day <= _MOST_MINUTES:
        return time_of_day
    if isinstance(time_of_day, str) and re.fullmatch(_CLOCK, time_of_day):
        hours, minutes = time_of_day.split(":")
        return int(hours) * 60 + int(minutes)
    raise ValueError("expected a time of day from 00:00 to 24:00")


def _checked(time_of_day: int | str) -> int | str:
    minutes_of(time_of_day)
    return time_of_day


_LIMITS = {"pattern": _CLOCK, "minimum": _FEWEST_MINUTES, "maximum": _MOST_MINUTES}
_TimeOfDay = Annotated[IntOrString, AfterValidator(_checked), Field(json_schema_extra=_LIMITS)]


class Timer(Schema):
    """A daily window, with both of its minutes. One that ends before it starts spans midnight."""

    start: _TimeOfDay
    end: _TimeOfDay
    time_zone: str = Field(default="UTC", description="An IANA name, such as Europe/Oslo.")


class TriggerCondition(Schema):
    metric: str = Field(
        pattern=r"^[^\[\]]+(\[[0-9]{1,9}\])?$",
        description="A name, or name[i] for one item of a list. A whole list means its mean.",
    )
    operator: Operator
    threshold: float


class Trigger(Schema):
    """It fires when the timer is open and the condition holds. Either may be left out."""

    check_period_seconds: int = Field(default=60, ge=1)
    timer: Timer | None = None
    condition: TriggerCondition | None = None
