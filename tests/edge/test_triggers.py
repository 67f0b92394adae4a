from collections import Counter
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from trimtab.apis.edge.triggers import Timer, TriggerCondition
from trimtab.edge.agent.split import Split
from trimtab.edge.agent.triggers import UnusableMetric, judge, seconds_until_open


def holds(metric, operator, threshold, new, old=None):
    return judge(TriggerCondition(metric=metric, operator=operator, threshold=threshold), new, old)[
        0
    ]


@pytest.mark.parametrize(
    ("operators", "below_equal_above"),
    [
        ("> gt", [False, False, True]),
        (">= ge", [False, True, True]),
        ("= == eq", [False, True, False]),
        ("!= ne", [True, False, True]),
        ("<= le", [True, True, False]),
        ("< lt", [True, False, False]),
    ],
)
def test_operators(operators, below_equal_above):
    for operator in operators.split():
        assert [
            holds("m", operator, 1, {"m": v}) for v in (0.9, 1 + 1e-7, 1.1)
        ] == below_equal_above


def test_a_list_means_its_mean_and_an_index_one_item():
    new, old = {"precision": [0.9, 0.7], "loss": 0.2}, {"precision": [0.5, 0.7], "loss": 0.5}
    assert holds("precision", "==", 0.8, new, old)
    assert holds("precision_delta", "==", 0.2, new, old)
    assert holds("precision_delta[1]", "==", 0, new, old)
    assert holds("loss_delta", "==", -0.3, new, old)


@pytest.mark.parametrize(
    ("metric", "old", "problem"),
    [
        ("recall", {}, "the new model has no metric 'recall'; it has p"),
        ("p_delta", {}, "the old model has no metric 'p'; it has none"),
        ("p_delta[1]", {"p": [1]}, r"the old model's p has 1 items, so no \[1\]"),
        *(("p_delta", {"p": bad}, "is no number") for bad in ("high", None, [], [[1]], 10**400)),
    ],
)
def test_an_unusable_metric_is_named(metric, old, problem):
    with pytest.raises(UnusableMetric, match=problem):
        holds(metric, ">", 0, {"p": [1, 2]}, old)


@pytest.mark.parametrize(
    ("start", "end", "now", "minutes"),
    [
        ("2:00", "10:00", "09:00", 0),
        ("02:00", "04:00", "04:00", 0),
        ("02:00", "04:00", "04:01", 22 * 60 - 1),
        ("02:00", "24:00", "23:59", 0),
        ("02:00", "24:00", "01:30", 30),
        ("22:00", "02:00", "01:00", 0),
        ("22:00", "02:00", "21:00", 60),
    ],
)
def test_windows(start, end, now, minutes):
    moment = datetime.fromisoformat(f"2026-01-01T{now}Z")
    assert seconds_until_open(Timer(start=start, end=end), moment) == minutes * 60


def test_a_window_has_a_zone():
    timer = Timer(start="02:00", end="03:00", time_zone="Asia/Tokyo")
    assert seconds_until_open(timer, datetime(2026, 1, 1, 17, 30, tzinfo=UTC)) == 0
    assert seconds_until_open(timer, datetime(2026, 1, 1, 2, 30, tzinfo=UTC)) > 0


def test_times_that_pyyaml_takes_for_numbers():
    timer = Timer.from_dict(yaml.safe_load("{start: 2:00, end: 24:00}"))
    assert seconds_until_open(timer, datetime(2026, 1, 1, 1, tzinfo=UTC)) == 3600
    for wrong in (2, "25:00", "2:0", "2 am", "02:00\n"):
        with pytest.raises(ValidationError, match="from 00:00 to 24:00"):
            Timer(start=wrong, end="03:00")


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(st.floats(0.001, 0.999), st.integers(0, 500), st.integers(0, 500))
def test_the_split_does_not_depend_on_how_lines_arrive(train_prob, first, more):
    split, total = Split(train_prob), first + more
    whole = list(split.held_out(0, total))
    assert [*split.held_out(0, first), *split.held_out(first, total)] == whole
    assert split.count_held_out(first, total) == sum(each >= first for each in whole)
    assert abs(len(whole) - total * (1 - train_prob)) <= 1


def test_the_split_is_exact_and_meets_every_class_of_a_cycle():
    held_out = list(Split(0.8).held_out(0, 1000))
    assert len(held_out) == 200
    assert min(Counter(number % 10 for number in held_out)[digit] for digit in range(10)) > 10


def test_the_split_stays_as_it_is():
    """A running job's batches are read again by later releases."""
    assert list(Split(0.8).held_out(0, 40)) == [3, 8, 11, 18, 20, 26, 33, 37]
