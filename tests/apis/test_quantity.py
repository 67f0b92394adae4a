from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import LimitRange
from trimtab.controller import Client

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e2", "E-3"]
quantities = st.builds(
    "{}{}".format, st.decimals(-9999, 9999, places=3), st.sampled_from(SUFFIXES)
).map(Quantity)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("500m", Fraction(1, 2)),
        (0.1, Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("1E", 10**18),
        ("1e3", 1000),
        ("-.5k", -500),
        ("0.1n", Fraction(1, 10**9)),
    ],
)
def test_values_are_exact(text, value):
    assert Quantity(text).value == value


@pytest.mark.parametrize("text", ["", "1 Gi", "1K", "1gi", "Mi", "1e", "nan", "1e9999", True, None])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        Quantity(text)


def test_it_keeps_its_spelling_and_compares_by_value():
    assert str(Quantity("0.5")) == "0.5"
    assert {Quantity("0.5")} == {Quantity("500m")}
    assert Quantity("1Gi") > Quantity("1G") > 1
    assert str(sum([Quantity("512Mi"), Quantity("1536Mi")])) == "2Gi"
    assert int(Quantity("100m")) == 1


@settings(derandomize=True, deadline=None)
@given(quantities, quantities, st.integers(-9, 9))
def test_arithmetic_loses_nothing(a, b, factor):
    assert (a + b).value == a.value + b.value
    assert (a + b - b) == a
    assert Quantity(str(a * factor)).value == a.value * factor


async def test_the_server_reads_each_spelling_as_we_do(control_plane):
    numbers = ["1", "0.5", "1.0001", ".25", "12.", "+3", "0.0000001"]
    sent = {
        f"example.com/r{index}": Quantity(text)
        for index, text in enumerate(n + suffix for n in numbers for suffix in SUFFIXES)
    }
    spec = {"limits": [{"type": "Pod", "max": {name: str(q) for name, q in sent.items()}}]}
    async with Client(control_plane.kubeconfig) as client:
        limits = LimitRange.from_dict({"metadata": {"name": "a"}, "spec": spec})
        stored = (await client.create(limits, dry_run=True)).spec.limits[0].max
    # Resource lists are rounded up to thousandths.
    assert {name: q.value * 1000 for name, q in stored.items()} == {
        name: int(q * 1000) for name, q in sent.items()
    }
