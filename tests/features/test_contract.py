"""What follows from a feature's declaration, for features that trimtab has never seen."""

import re
import tomllib
from enum import Enum
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Literal

import pytest
import typer
from pydantic import BaseModel, Field, SecretStr
from typer.testing import CliRunner

from trimtab.apis import ObjectMeta, Schema
from trimtab.apis.core.v1 import PersistentVolumeClaim
from trimtab.apis.networking.v1 import NetworkPolicy
from trimtab.cli import manifests
from trimtab.controller import ConfigError, TrimtabError
from trimtab.controller.flags import as_arguments, read_flags
from trimtab.controller.testing import FakeCluster
from trimtab.features import Feature, Shared, entry_points, registry
from trimtab.features.edge.nodes.hub import Hub
from trimtab.ops.installation import FURTHER_KINDS, INSTALLED, Installation
from trimtab.ops.rollout import wait_for_kept
from trimtab.ops.settings import feature_flags, with_assignments
from trimtab.ops.uninstall import Removal

ROOT = Path(__file__).parents[2]


class Everything(Schema):
    is_loud: bool = True
    ratio: float = 0.5
    mode: Literal["a", "b"] = "a"
    folder: Path | None = None
    sizes: tuple[int, ...] = ()
    weights: dict[str, int] = Field(default_factory=dict)
    password: SecretStr = Field(default=SecretStr("long enough"), min_length=8)


@pytest.fixture
def add(monkeypatch):
    """Installs a feature called `added`."""

    def add(**fields):
        monkeypatch.setitem(globals(), "added", Feature(**{"factory": lambda _: []} | fields))
        entry = EntryPoint("added", f"{__name__}:added", entry_points.FEATURES)

        def installed(group):
            return [*entry_points.installed(group), *[entry] * (group == entry.group)]

        monkeypatch.setattr(registry, "installed", installed)

    return add


def test_each_kind_of_field_is_set_and_handed_on_as_it_was_written(add):
    add(settings=Everything)
    words = ["is-loud=no", "ratio=1e-3", "mode=b", "folder=/a b", "sizes=1", "sizes=2"]
    words += ["weights=a=1", "weights=b=2", "password=swordfish"]
    given = with_assignments({}, words)
    assert Shared(flags=given).settings(Everything) == Everything(
        is_loud=False,
        ratio=0.001,
        mode="b",
        folder=Path("/a b"),
        sizes=(1, 2),
        weights={"a": 1, "b": 2},
        password="swordfish",
    )
    assert list(as_arguments(Everything, given)) == ["--no-is-loud", *(f"--{e}" for e in words[1:])]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"ratio": "much"}, "--ratio: Input should be a valid number"),
        ({"mode": "c"}, "--mode: Input should be 'a' or 'b'"),
        ({"sizes": ["1", "x"]}, "--sizes: Input should be a valid integer"),
        ({"weights": ["a"]}, "--weights: write each as KEY=VALUE"),
        ({"password": "hunter2"}, "--password: "),
    ],
)
def test_a_wrong_value_names_its_flag_and_is_not_quoted(given, problem):
    with pytest.raises(ConfigError, match=f"^{problem}") as caught:
        read_flags(Everything, given)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("annotations", "defaults", "problem"),
    [
        ({"image": str}, {"image": ""}, "has the setting image too"),
        ({"shards": int}, {"shards": 1}, "has the setting shards too"),
        ({"hive_endpoint": str}, {"hive_endpoint": ""}, "has the setting hive-endpoint too"),
        ({"token": str}, {}, "needs a valid default: --token: Field required"),
    ],
)
def test_a_feature_with_unusable_settings_harms_no_other(add, annotations, defaults, problem):
    flags = feature_flags()
    add(settings=type("Settings", (BaseModel,), {"__annotations__": annotations} | defaults))
    found = registry.try_features()
    assert problem in str(found.pop("added"))
    assert all(isinstance(each, Feature) for each in found.values())
    assert feature_flags() == flags


class Colour(Enum):
    RED = "r"
    GREEN = "g"


class Painted(BaseModel):
    colour: Colour = Colour.RED


def test_a_choice_reaches_the_installed_manager_as_it_was_written(add):
    add(settings=Painted)
    app = typer.Typer()
    app.command(**manifests.OPTIONS)(manifests.manifests)
    assert "- --colour=g\n" in CliRunner().invoke(app, ["--features=added", "--colour=g"]).output
    with pytest.raises(ConfigError, match="--set: write colour=VALUE"):
        with_assignments({}, ["colour"])


async def test_install_waits_for_no_certificate_while_the_manager_listens_for_no_agents():
    silent = Installation(features=["dataset"], settings={"agent-bind-address": "0"})
    assert "DaemonSet" not in [each.kind for each in silent.objects()]
    async with FakeCluster() as cluster:
        await wait_for_kept(cluster.client, silent, 0)
        with pytest.raises(TrimtabError, match="has not made the Secret trimtab-edge"):
            await wait_for_kept(cluster.client, Installation(features=["dataset"]), 0)


def test_an_upgrade_that_drops_a_feature_still_knows_its_kinds():
    objects = Installation(features=["jobset"]).objects()
    Removal(None, 0, print, set(), [NetworkPolicy]).remember_kinds(objects)
    [account] = [each for each in objects if each.kind == "ServiceAccount"]
    assert account.metadata.annotations[FURTHER_KINDS] == "networking.k8s.io/v1/NetworkPolicy"


def test_further_manifests_go_beside_the_manager_and_users_data_is_never_marked_for_removal(add):
    kinds = NetworkPolicy, PersistentVolumeClaim
    add(manifests=lambda _: [kind(metadata=ObjectMeta(name="extra")) for kind in kinds])
    made = {
        each.kind: each for each in Installation(features=["added"], namespace="home").objects()
    }
    policy, claim = made["NetworkPolicy"], made["PersistentVolumeClaim"]
    assert (policy.namespace, policy.metadata.labels) == ("home", INSTALLED)
    assert (claim.namespace, claim.metadata.labels) == ("home", {})
    noted = made["ServiceAccount"].metadata.annotations[FURTHER_KINDS]
    assert noted == "networking.k8s.io/v1/NetworkPolicy"


def test_a_feature_that_only_reads_the_hub_gets_the_agents(add):
    add(factory=lambda shared: [] if isinstance(shared.hub, Hub) else None)
    assert "DaemonSet" in [each.kind for each in Installation(features=["added"]).objects()]


def test_the_webhooks_cannot_have_a_port_that_a_feature_listens_on():
    with pytest.raises(ConfigError, match="--webhook-port: the manager serves something else"):
        Installation(features=["dataset"], webhook_port=9000).objects()


def test_each_setting_is_spelled_in_one_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ]
    files = [file for folder in folders.values() for file in (ROOT / folder).rglob("*.py")]
    texts = {file.relative_to(ROOT): file.read_text() for file in files}
    # The agent has a flag of that name of its own, and the other is a function's name.
    namesakes = {"allowed-root": {"cli"}, "stock-runtimes": {"runtimes/stock", "cli"}}
    for flag in feature_flags():
        spelled = re.compile(flag.name.replace("-", "[-_]"), re.IGNORECASE)
        packages = {str(name.parent) for name, text in texts.items() if spelled.search(text)}
        [package] = packages - namesakes.get(flag.name, set())
        assert package.startswith("features/"), flag.name
