import math
import random
from itertools import pairwise

import pytest

from trimtab.apis.history.v1 import Curve, History
from trimtab.plugins.history import (
    ALL_POINTS,
    LONGEST_NAME,
    MOST_CURVES,
    MOST_POINTS,
    curves_of,
    extended,
    thinned,
)


def walk(chance, count):
    place, points = chance.randrange(-50, 10**6), []
    for _ in range(count):
        place += chance.choice([1, 1, 1, 7, 1000])
        points.append((place, chance.choice([chance.gauss(0, 1), 0.5])))
    return points


@pytest.mark.parametrize("seed", range(40))
def test_thinning_is_bounded_keeps_the_ends_and_extremes_and_ignores_batches(seed):
    chance = random.Random(seed)
    points, most = walk(chance, chance.randrange(1, 600)), chance.randrange(5, 130)
    kept, values = thinned(points, most), [value for _, value in points]
    assert len(kept) <= most
    assert kept == [each for each in points if each in set(kept)]
    assert (kept[0], kept[-1]) == (points[0], points[-1])
    assert {min(values), max(values)} <= {value for _, value in kept}
    growing, rest = [], points
    while rest:
        size = chance.randrange(1, 20)
        growing, rest = thinned(growing + rest[:size], most), rest[size:]
    assert growing == kept == thinned(kept, most)


def test_after_a_million_points_the_old_part_is_as_dense_as_the_new():
    chance, history, batch = random.Random(0), None, 2000
    for start in range(1, 10**6, batch):
        new = [(step, chance.random()) for step in range(start, start + batch)]
        history = extended(history, {"loss": new})
    places = [place for place, _ in curves_of(history)["loss"]]
    assert (places[0], places[-1]) == (1, 10**6)
    assert MOST_POINTS // 2 <= len(places) <= MOST_POINTS
    gaps = [later - earlier for earlier, later in pairwise(places)]
    # Only the two ends and the two extremes make a shorter gap.
    assert gaps.count(max(gaps)) >= len(gaps) - 6


def test_a_short_curve_is_whole_however_its_points_are_spaced():
    points = walk(random.Random(0), MOST_POINTS)
    assert curves_of(extended(None, {"a": points})) == {"a": points}


def test_a_repeat_changes_nothing_and_a_late_point_finds_its_place():
    history = extended(None, {"a": [(1, 10), (3, 1e-300)]})
    assert extended(history, {"a": [(3, 1e-300)]}) == history
    late = extended(history, {"a": [(2, -0.1), (1, 100.0)]})
    assert curves_of(late) == {"a": [(1, 100), (2, -0.1), (3, 1e-300)]}


def test_what_is_not_finite_is_left_out():
    assert extended(None, {"a": [(1, math.nan), (2, math.inf)]}) is None


def test_many_long_names_and_values_take_bounded_room():
    chance, history = random.Random(0), None
    points = [(10**12 + step, -chance.random() * 1e-200) for step in range(150)]
    for turn in range(3):
        names = ["é" * LONGEST_NAME, *(f"{turn}-{n}".ljust(LONGEST_NAME, "x") for n in range(60))]
        history = extended(history, dict.fromkeys(names, points))
    curves = curves_of(history)
    assert (len(curves), "é" * LONGEST_NAME in curves) == (MOST_CURVES, False)
    assert sum(map(len, curves.values())) <= ALL_POINTS
    assert len(history.model_dump_json()) < 64 * 1024


def test_a_later_version_is_left_alone_and_a_garbled_curve_begins_anew():
    later = History(version=2, curves=[Curve(name="a", points="1:1")])
    assert (curves_of(later), extended(later, {"a": [(2, 2)]})) == ({}, later)
    garbled = History(version=1, curves=[Curve(name="a", points="1:1 what")])
    assert curves_of(extended(garbled, {"a": [(2, 2)]})) == {"a": [(2, 2)]}
