"""A program written against a release keeps working."""

from pathlib import Path

import pytest

from tests.compatibility import surface
from trimtab.apis import Schema
from trimtab.features import Shared
from trimtab.features.edge.settings import EdgeSettings
from trimtab.plugins.tasks.settings import TaskSettings

RELEASES = sorted(each.parent for each in Path(__file__).parent.glob("*/names.txt"))


def breaks(file, current):
    assert RELEASES
    released = [surface.from_text((each / file).read_text()) for each in RELEASES]
    return [problem for each in released for problem in surface.breaks(each, current)]


def test_python_names_commands_and_settings():
    # Nobody publishes that image. `install` still falls back on it where it is known to run.
    corrected = ['trimtab install lost --image="trimtab:latest"']
    current = surface.python_names() | surface.commands()
    # `Shared` takes any keyword and finds its attributes on use, so those are tried and not listed.
    for name, words in tried_on_shared().items():
        current[name] = current.get(name, set()) | words
    assert breaks("names.txt", current) == corrected


def tried_on_shared():
    given = {"edge": EdgeSettings(), "tasks": TaskSettings(), "trial_kinds": ["Job.v1.batch"]}
    given |= {"stock_runtimes": True, "trainjob_progress": True}
    words = {
        name for name, value in given.items() if getattr(Shared(**{name: value}), name) is value
    }
    words |= {f"{name}=false" for name in given if getattr(Shared(), name) is False}
    names = [*given, "namespaces", "image", "hub", "services", "uses_agents"]
    attributes = {f"features.Shared.{name}": set() for name in names if hasattr(Shared(), name)}
    return attributes | {"features.Shared": words}


def test_a_manager_put_together_by_hand_gets_the_gateway_from_shared():
    shared = Shared(edge=EdgeSettings(agent_address=":9000"))
    assert shared.services() == []
    assert shared.hub is shared.hub
    assert (shared.uses_agents, len(shared.services())) == (True, 1)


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
