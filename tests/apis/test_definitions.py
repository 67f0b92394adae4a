import enum
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field, create_model

from tests.controller.support import install_on
from trimtab.apis import (
    Column,
    Condition,
    IntOrString,
    ListMap,
    ListSet,
    ObjectMeta,
    Quantity,
    Resource,
    Rule,
    ScalePaths,
    Schema,
    Time,
    Unstructured,
    crd,
)
from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.controller import Client, Invalid

GROUP = "definitions.trimtab.dev"


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Port(Schema):
    name: str
    number: int = Field(gt=0, lt=65536)


class Retry(Schema):
    limit: int = 3


class PoolSpec(Schema, rules=[Rule("self.replicas <= self.maxReplicas", message="too many")]):
    replicas: int = Field(1, ge=0)
    max_replicas: int = 5
    zone: Annotated[str, Rule("self == oldSelf", message="it cannot move")] = Field(
        "a", max_length=8, pattern="^[a-z]+$", description="Where it runs."
    )
    colour: Colour = Colour.RED
    mode: Literal["fast", "safe"] | None = None
    ports: Annotated[list[Port], ListMap("name")] = []
    tags: Annotated[list[str], ListSet()] = []
    memory: Quantity | None = None
    target: IntOrString | None = None
    since: Time | None = None
    retry: Retry = Field(default_factory=Retry)
    extra: dict[str, Any] = {}
    template: PodTemplateSpec | None = None


class PoolStatus(Schema):
    replicas: int = 0
    conditions: list[Condition] = []


class Pool(
    Resource,
    group=GROUP,
    version="v1",
    short_names=["pl"],
    categories=["pooled"],
    columns=[Column("Zone", ".spec.zone"), Column("Colour", ".spec.colour", wide=True)],
    scale=ScalePaths(),
):
    spec: PoolSpec
    status: PoolStatus | None = None


class BetaPool(Resource, group=GROUP, version="v1beta1", kind="Pool"):
    spec: PoolSpec


RawPool = Unstructured.of(f"{GROUP}/v1", "Pool")


@pytest.fixture(scope="module")
def plane(control_plane):
    install_on(control_plane, crd(Pool, BetaPool))
    return control_plane


@pytest.fixture
async def client(plane):
    async with Client(plane.kubeconfig) as client:
        yield client
        for each in await client.list(Pool):
            await client.delete(each)


def raw(**spec):
    return RawPool.from_dict({"metadata": {"name": "a"}, "spec": spec})


async def test_the_server_fills_in_the_models_defaults(client):
    stored = await client.create(raw())
    assert stored.to_dict()["spec"] == {
        "replicas": 1,
        "maxReplicas": 5,
        "zone": "a",
        "colour": "red",
        "retry": {"limit": 3},
    }


async def test_all_that_the_model_holds_is_stored(client):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main"}]}}
    spec = {"memory": "1Gi", "target": 80, "since": "2024-01-02T03:04:05Z", "template": template}
    spec["extra"] = {"any": [{"thing": 1.5}]}
    await client.create(raw(**spec))
    assert (await client.get(Pool, "a")).spec.to_dict().items() >= spec.items()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"replicas": -1}, "spec.replicas"),
        ({"replicas": 6}, "too many"),
        ({"zone": "A"}, "spec.zone"),
        ({"zone": "a" * 9}, "spec.zone"),
        ({"colour": "green"}, "spec.colour"),
        ({"mode": "slow"}, "spec.mode"),
        ({"memory": "1GB"}, "spec.memory"),
        ({"target": []}, "spec.target"),
        ({"since": "noon"}, "spec.since"),
        ({"tags": ["a", "a"]}, "Duplicate value"),
        ({"ports": [{"name": "a"}]}, "number: Required value"),
        ({"ports": [{"name": "a", "number": 0}]}, "greater than 0"),
        ({"ports": [{"name": "a", "number": 1}, {"name": "a", "number": 2}]}, "Duplicate value"),
    ],
)
async def test_the_server_refuses_what_the_model_forbids(client, spec, message):
    with pytest.raises(Invalid, match=message):
        await client.create(raw(**spec))


async def test_a_rule_can_forbid_a_change(client):
    with pytest.raises(Invalid, match="it cannot move"):
        await client.patch(await client.create(raw()), {"spec": {"zone": "b"}})


async def test_items_of_a_keyed_list_have_their_own_owners(client, plane):
    await client.apply(raw(ports=[{"name": "a", "number": 1}]))
    async with Client(plane.kubeconfig, field_manager="other") as other:
        await other.apply(raw(ports=[{"name": "b", "number": 2}]))
    assert [port.name for port in (await client.get(Pool, "a")).spec.ports] == ["a", "b"]


async def test_kubectl_knows_its_names_columns_scale_and_versions(client, plane):
    await client.create(BetaPool(metadata=ObjectMeta(name="a"), spec=PoolSpec(zone="north")))
    assert plane.kubectl("get", "pl").split()[:5] == ["NAME", "ZONE", "AGE", "a", "north"]
    assert "COLOUR" in plane.kubectl("get", "pooled", "-o", "wide")
    plane.kubectl("scale", "pl/a", "--replicas=4")
    assert (await client.get(BetaPool, "a")).spec.replicas == 4


class Tree(Schema):
    branches: list["Tree"] = []


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Tree, r"Odd\.spec\.branches\[\*\]: Tree contains itself"),
        (Port | Retry, r"Odd\.spec: the only union a CRD has"),
        (tuple[int, str], r"Odd\.spec: a tuple's items"),
        (Literal[1, "a"], r"Odd\.spec: its values have different types"),
        (Callable[[], None], r"Odd\.spec: JSON has no form"),
    ],
)
def test_a_model_that_no_schema_can_express_is_named(annotation, message):
    kind = {"group": GROUP, "version": "v1"}
    odd = create_model("Odd", __base__=Resource, __cls_kwargs__=kind, spec=(annotation, ...))
    with pytest.raises(TypeError, match=message):
        crd(odd)


def test_a_definition_that_the_server_would_refuse_is_named():
    class Loose(Resource, group="loose", version="v1"):
        pass

    class Eager(Resource, group=GROUP, version="v1"):
        status: PoolStatus

    with pytest.raises(TypeError, match="must be a domain"):
        crd(Loose)
    with pytest.raises(TypeError, match=r"Eager\.status cannot be required"):
        crd(Eager)
    with pytest.raises(TypeError, match="is no other version of Pool"):
        crd(Pool, Eager)
