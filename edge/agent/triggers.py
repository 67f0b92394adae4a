"""Evaluates a trigger's timer and its condition."""

import math
import statistics
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from trimtab.apis.edge.triggers import Timer, TriggerCondition, minutes_of

_TOLERANCE = 1e-6
_DELTA = "_delta"
# For each operator, the signs of `value - threshold` that satisfy it.
_SIGNS = {
    **dict.fromkeys((">", "gt"), (1,)),
    **dict.fromkeys((">=", "ge"), (0, 1)),
    **dict.fromkeys(("=", "==", "eq"), (0,)),
    **dict.fromkeys(("!=", "ne"), (-1, 1)),
    **dict.fromkeys(("<=", "le"), (-1, 0)),
    **dict.fromkeys(("<", "lt"), (-1,)),
}


class UnusableMetric(Exception):
    pass


def zone_named(name: str) -> tzinfo:
    """UTC works also in an image that has no time zone data."""
    return UTC if name == "UTC" else ZoneInfo(name)


def seconds_until_open(timer: Timer | None, now: datetime) -> float:
    """Counts in local time. The clocks may change meanwhile, so ask again after the wait."""
    if timer is None:
        return 0
    local = now.astimezone(zone_named(timer.time_zone))
    minute, start, end = local.hour * 60 + local.minute, *map(minutes_of, (timer.start, timer.end))
    if start <= minute <= end or (start > end and (minute >= start or minute <= end)):
        return 0
    return max((start - minute) % (24 * 60) * 60 - local.second, 0)


def window_of(timer: Timer) -> str:
    start, end = (divmod(minutes_of(each), 60) for each in (timer.start, timer.end))
    return f"{start[0]:02}:{start[1]:02} to {end[0]:02}:{end[1]:02} {timer.time_zone}"


def judge(
    condition: TriggerCondition, new: Mapping[str, Any], old: Mapping[str, Any] | None = None
) -> tuple[bool, str]:
    """Whether the condition holds, and why. The metric `x_delta` is the new `x` less the old."""
    name, _, index = condition.metric.removesuffix("]").partition("[")
    if old is not None and name not in new and name.endswith(_DELTA):
        name = name.removesuffix(_DELTA)
        after, before = _value(new, name, index, "new"), _value(old, name, index, "old")
        value = after - before
        found = f"{condition.metric} is {value:.4g} (from {before:.4g} to {after:.4g})"
    else:
        value = _value(new, name, index, "new")
        found = f"{condition.metric} is {value:.10g}"
    difference = value - condition.threshold
    sign = 0 if abs(difference) < _TOLERANCE else math.copysign(1, difference)
    wanted = f"{condition.operator} {condition.threshold:.10g}"
    return sign in _SIGNS[condition.operator], f"{found}, and the trigger needs {wanted}"


def _value(metrics: Mapping[str, Any], name: str, index: str, which: str) -> float:
    if name not in metrics:
        known = ", ".join(sorted(metrics)) or "none"
        raise UnusableMetric(f"the {which} model has no metric {name!r}; it has {known}")
    items = metrics[name] if isinstance(metrics[name], list) else [metrics[name]]
    if index and int(index) >= len(items):
        raise UnusableMetric(f"the {which} model's {name} has {len(items)} items, so no [{index}]")
    items = [items[int(index)]] if index else items
    try:
        value = statistics.fmean(items)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise UnusableMetric(f"the {which} model's {name} is no number, nor a list of numbers")
    return value
