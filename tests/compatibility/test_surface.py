"""A program written against a release keeps working."""

from pathlib import Path

import pytest

from tests.compatibility import surface
from trimtab.apis import Schema

RELEASES = sorted(each.parent for each in Path(__file__).parent.glob("*/names.txt"))


def breaks(file, current):
    assert RELEASES
    released = [surface.from_text((each / file).read_text()) for each in RELEASES]
    return [problem for each in released for problem in surface.breaks(each, current)]


def test_python_names_commands_and_settings():
    # Nobody publishes that image. `install` still falls back on it where it is known to run.
    corrected = ['trimtab install lost --image="trimtab:latest"']
    assert breaks("names.txt", surface.python_names() | surface.commands()) == corrected


async def test_routes_metrics_and_leases(manager_kubeconfig, control_plane, tmp_path):
    current = await surface.served(control_plane, manager_kubeconfig, tmp_path)
    assert breaks("served.txt", current) == []


def function(kind, name, *, wait=1): ...


class Model(Schema):
    size: int = 1
    name: str | None = None


class Stricter(Schema):
    size: int = 1
    name: str


class Smaller(Schema):
    size: int = 1


@pytest.mark.parametrize(
    ("before", "after", "problems"),
    [
        (function, lambda kind, name=None, more=None, *, wait=1: None, []),
        (function, lambda kind, name: None, ["it lost wait", "it lost wait=1"]),
        (function, lambda kind, name, *, wait=2: None, ["it lost wait=1"]),
        (function, lambda name, kind, *, wait=1: None, ["it lost 0:kind", "it lost 1:name"]),
        (function, lambda kind, name, *, wait=1, more: None, ["it now needs more"]),
        (Smaller, Model, []),
        (Model, Smaller, ["it lost name"]),
        (Model, Stricter, ["it now needs name"]),
    ],
)
def test_what_counts_as_a_break(before, after, problems):
    released = surface.from_text(surface.as_text(surface.described("it", before)))
    assert sorted(surface.breaks(released, surface.described("it", after))) == problems
