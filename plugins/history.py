"""Keeps a job's metrics over time in bounded space."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from trimtab.apis.history.v1 import Curve, History

Points: TypeAlias = list[tuple[int, float]]

# A history's curves share `ALL_POINTS` evenly, so it takes at most about 64 KiB.
MOST_POINTS, ALL_POINTS, MOST_CURVES, LONGEST_NAME = 128, 1024, 128, 128
_VERSION = 1


def thinned(points: Sequence[tuple[int, float]], most: int) -> Points:
    """At most `most` of `points`, evenly spread, with the first, last, lowest and highest.

    The places must rise, and `most` must be 5 or more. The axis is cut into equal cells, and each
    cell keeps its first point. Cells only ever double, so thinning after each new point gives what
    thinning once would give, and the old part of a curve stays as dense as the new part.
    """
    if not points:
        return []
    first, last, width = points[0][0], points[-1][0], 1
    # Three points need not be the first of a cell, so room is left for them.
    while last - first >= most and last // width - first // width >= most - 3:
        width *= 2
    firsts = {point[0] // width: point for point in reversed(points)}
    values = [value for _, value in points]
    lowest, highest = values.index(min(values)), values.index(max(values))
    return sorted({*firsts.values(), points[lowest], points[highest], points[-1]})


def curves_of(history: History | None) -> dict[str, Points]:
    """Each metric's points, oldest first. A history of a later version has none."""
    is_known = history is not None and history.version == _VERSION
    found = {each.name: _parsed(each) for each in history.curves} if history and is_known else {}
    return {name: points for name, points in found.items() if points}


def extended(
    history: History | None, new: Mapping[str, Iterable[tuple[int, float]]]
) -> History | None:
    """`history` with the `new` points. A point replaces one at its place, so repeats do no harm.

    It leaves out values that are not finite, and the metrics for which there is no room.
    """
    if history and history.version != _VERSION:
        return history
    curves = {each.name: each for each in history.curves} if history else {}
    added: dict[str, Points] = {}
    for name, points in new.items():
        finite = [(place, value) for place, value in points if math.isfinite(value)]
        if finite and (name in curves or (len(curves) < MOST_CURVES and has_room_for(name))):
            curves.setdefault(name, Curve(name=name))
            added[name] = finite
    if not added:
        return history
    most = min(MOST_POINTS, ALL_POINTS // len(curves))
    kept = [_extended(each, added.get(name, []), most) for name, each in curves.items()]
    return History(version=_VERSION, curves=kept)


def has_room_for(name: str) -> bool:
    return len(name.encode(errors="replace")) <= LONGEST_NAME


def _extended(curve: Curve, new: Points, most: int) -> Curve:
    points = sorted(dict([*_parsed(curve), *new]).items())
    # Once a curve is thinned, its new points are too, or its end would be denser than the rest.
    is_thinned = curve.thinned or len(points) > most
    kept = thinned(points, most) if is_thinned else points
    text = " ".join(f"{place}:{value!r}".removesuffix(".0") for place, value in kept)
    return Curve(name=curve.name, points=text, thinned=is_thinned or None)


def _parsed(curve: Curve) -> Points:
    """A curve that somebody has garbled counts as empty, so that it stops no job."""
    try:
        pairs = (each.split(":") for each in curve.points.split())
        points = [(int(place), float(value)) for place, value in pairs]
    except ValueError:
        return []
    return [point for point in points if abs(point[0]) < 2**63 and math.isfinite(point[1])]
