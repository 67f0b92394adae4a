"""The fake as an API server, through the typed client.

The conformance suite compares the details with a real server's. Here is also what that suite cannot
compare, as a bare API server has no garbage collector.
"""

from contextlib import aclosing
from typing import Annotated

import pytest
from pydantic import Field

from tests.controller.testing.widgets import Widget, WidgetSpec, WidgetStatus, widget, widgets
from trimtab.apis import ObjectMeta, Resource, Rule, Schema, Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import ConfigMap, Container, Namespace, Pod, PodSpec, Secret
from trimtab.controller import (
    AlreadyExists,
    Conflict,
    Controller,
    Converter,
    Denied,
    Forbidden,
    Invalid,
    KindNotServed,
    Mutator,
    NotFound,
    Validator,
)
from trimtab.controller.testing import FakeCluster

HOLD = "example.com/hold"


class DialSpec(Schema):
    level: int = Field(default=3, le=10)
    unit: Annotated[str, Rule("self == oldSelf", message="it is fixed")] = "dB"


class Dial(Resource, group="example.com", version="v1"):
    spec: DialSpec


class OldWidget(Resource, group="example.com", version="v1alpha1", kind="Widget"):
    count: int


@pytest.fixture
async def client():
    async with FakeCluster() as cluster:
        yield cluster.client


def config_map(name="a", data=None, **metadata):
    return ConfigMap(metadata=ObjectMeta(name=name, **metadata), data=data or {})


def child(name, *owners, **metadata):
    references = [each.owner_reference(controller=each is owners[0]) for each in owners]
    return config_map(name, owner_references=references, **metadata)


async def names(client, kind=ConfigMap, **selectors):
    return [each.name for each in await client.list(kind, **selectors)]


async def release(client, obj):
    await client.patch(obj, {"metadata": {"finalizers": None}})


async def test_a_name_is_taken_once_and_each_life_has_its_own_uid(client):
    first = await client.create(widget())
    with pytest.raises(AlreadyExists):
        await client.create(widget())
    await client.delete(first)
    assert (await client.create(widget())).metadata.uid not in (None, first.metadata.uid)
    with pytest.raises(NotFound, match="uid in precondition"):
        await client.delete(first)


async def test_only_the_spec_raises_the_generation(client):
    live = await client.create(widget())
    await client.patch(live, {"metadata": {"labels": {"x": "1"}}})
    await client.patch(live, {"status": {"size": 1}}, subresource="status")
    assert (await client.patch(live, {"spec": {"size": 3}})).metadata.generation == 2
    with pytest.raises(Conflict):
        await client.update(live)


async def test_pitfall_21_status_goes_only_through_its_subresource(client):
    new = widget()
    new.status = WidgetStatus(size=7)
    live = await client.create(new)
    assert live.status is None
    live.status = WidgetStatus(size=7)
    assert (await client.update(live)).status is None
    live.spec.size = 9
    saved = await client.update_status(live)
    assert (saved.spec.size, saved.status.size) == (2, 7)


async def test_pitfall_21_a_stale_status_is_refused(client):
    stale = await client.create(widget())
    await client.patch(stale, {"spec": {"size": 3}})
    stale.status = WidgetStatus(size=2)
    with pytest.raises(Conflict):
        await client.update_status(stale)
    assert (await client.get(Widget, "a")).status is None


async def test_a_finalizer_holds_an_object_until_its_controller_lets_go(fake_cluster):
    async def reconcile(widget, ctx):
        pass

    async def finalize(widget, ctx):
        finalized.append(widget.name)

    finalized = []
    cluster = await fake_cluster(Controller(Widget, reconcile, finalize=finalize))
    live = await cluster.client.create(widget(finalizers=[HOLD]))
    await cluster.settle()
    await cluster.client.delete(live)
    await cluster.settle()
    held = (await cluster.client.get(Widget, "a")).metadata
    assert (held.deletion_timestamp, held.finalizers, finalized) == (cluster.now(), [HOLD], ["a"])
    await release(cluster.client, live)
    assert await cluster.client.find(Widget, "a") is None


async def test_pitfall_22_deleting_an_owner_collects_children_and_grandchildren(fake_cluster):
    cluster = await fake_cluster(widgets)
    client = cluster.client
    owner, _ = [await client.create(widget(name)) for name in "ab"]
    await cluster.settle()
    await client.create(child("grandchild", await client.get(ConfigMap, "a")))
    await client.delete(owner)
    await cluster.settle()
    assert await names(client) == ["b"]


async def test_pitfall_22_an_owner_deleted_in_the_foreground_waits_for_its_children(client):
    owner = await client.create(widget())
    held = await client.create(child("held", owner, finalizers=[HOLD]))
    await client.delete(owner, propagation="Foreground")
    assert (await client.get(Widget, "a")).metadata.finalizers == ["foregroundDeletion"]
    assert (await client.get(ConfigMap, "held")).metadata.deletion_timestamp
    await release(client, held)
    assert (await names(client), await names(client, Widget)) == ([], [])


async def test_pitfall_22_orphans_stay_and_lose_their_reference(client):
    owner = await client.create(widget())
    await client.create(child("a", owner))
    await client.delete(owner, propagation="Orphan")
    assert await names(client, Widget) == []
    assert not (await client.get(ConfigMap, "a")).metadata.owner_references


async def test_pitfall_22_a_child_lasts_as_long_as_any_owner_by_uid(client):
    first, second = [await client.create(widget(name)) for name in "ab"]
    await client.create(child("shared", first, second))
    await client.delete(first)
    left = (await client.get(ConfigMap, "shared")).metadata.owner_references
    assert [each.name for each in left] == ["b"]
    await client.create(widget("a"))
    await client.create(child("late", first))
    await client.delete(second)
    assert await names(client) == []


async def test_a_namespace_must_exist_and_takes_its_contents_along(client):
    with pytest.raises(NotFound, match="team"):
        await client.create(config_map(namespace="team"))
    team = await client.create(Namespace(metadata=ObjectMeta(name="team")))
    held = await client.create(config_map("held", namespace="team", finalizers=[HOLD]))
    for namespace in ("team", "default"):
        await client.create(widget(namespace=namespace))
    await client.delete(team)
    assert [w.namespace for w in await client.list(Widget, all_namespaces=True)] == ["default"]
    with pytest.raises(Forbidden, match="being terminated"):
        await client.create(config_map(namespace="team"))
    await release(client, held)
    assert await client.find(Namespace, "team") is None


async def test_a_deleted_crd_takes_its_objects_and_stays_away(client):
    for name in "ab":
        await client.create(child(name, await client.create(widget(name))))
    await client.delete(await client.get(CustomResourceDefinition, "widgets.example.com"))
    assert await names(client) == []
    with pytest.raises(KindNotServed):
        await client.list(Widget)


async def test_a_pod_on_a_node_goes_when_its_grace_period_ends(fake_cluster):
    cluster = await fake_cluster()
    spec = PodSpec(node_name="one", containers=[Container(name="main", image="app")])
    await cluster.client.delete(
        await cluster.client.create(Pod(metadata=ObjectMeta(name="a"), spec=spec))
    )
    await cluster.advance(29)
    assert await names(cluster.client, Pod) == ["a"]
    await cluster.advance(1)
    assert await names(cluster.client, Pod) == []


async def test_lists_select_and_come_in_pages(fake_cluster, monkeypatch):
    monkeypatch.setattr("trimtab.controller.client.backend.PAGE_SIZE", 2)
    cluster = await fake_cluster()
    for name, tier in zip("edcba", "xyxyz", strict=True):
        await cluster.client.create(config_map(name, labels={"tier": tier}))
    assert await names(cluster.client) == list("abcde")
    assert [each.verb for each in cluster.requests()].count("list") == 3
    assert await names(cluster.client, labels="tier in (x,z)") == list("ace")
    assert await names(cluster.client, fields={"metadata.name": "d"}) == ["d"]


async def test_a_watch_tells_of_objects_that_enter_and_leave_its_selector(client):
    live = await client.create(config_map(labels={"on": "1"}))
    async with aclosing(client.watch(ConfigMap, labels="on")) as events:
        seen = [(await anext(events)).type]
        for labels in ({"on": "2"}, {"on": None}, {"on": "3"}):
            await client.patch(live, {"metadata": {"labels": labels}})
            seen.append((await anext(events)).type)
    assert seen == ["ADDED", "MODIFIED", "DELETED", "ADDED"]


@pytest.mark.parametrize(
    ("type", "patch", "finalizers"),
    [
        ("merge", {"metadata": {"finalizers": ["a/new"]}}, {"a/new"}),
        ("strategic", {"metadata": {"finalizers": ["a/new"]}}, {HOLD, "a/new"}),
        ("json", [{"op": "add", "path": "/metadata/finalizers/-", "value": "a/b"}], {HOLD, "a/b"}),
    ],
)
async def test_each_type_of_patch_treats_a_list_in_its_own_way(client, type, patch, finalizers):
    live = await client.create(config_map(finalizers=[HOLD]))
    assert set((await client.patch(live, patch, type=type)).metadata.finalizers) == finalizers


async def test_an_apply_owns_its_fields(client):
    await client.apply(config_map(data={"mine": "1", "dropped": "1"}))
    client.field_manager = "other"
    with pytest.raises(Conflict, match=r'conflict with "trimtab": \.data\.mine'):
        await client.apply(config_map(data={"mine": "2"}))
    await client.apply(config_map(data={"theirs": "1"}))
    client.field_manager = "trimtab"
    assert (await client.apply(config_map(data={"mine": "1"}))).data == {"mine": "1", "theirs": "1"}


async def test_a_crd_defaults_prunes_and_validates(fake_cluster):
    client = (await fake_cluster(crds=[Dial])).client
    body = {"apiVersion": "example.com/v1", "kind": "Dial", "metadata": {"name": "a"}}
    path = "/apis/example.com/v1/namespaces/default/dials"
    stored = await client.request("POST", path, body=body | {"spec": {"unknown": 1}})
    assert stored["spec"] == {"level": 3, "unit": "dB"}
    live = await client.get(Dial, "a")
    with pytest.raises(Invalid, match=r"spec\.level"):
        await client.patch(live, {"spec": {"level": 11}})
    with pytest.raises(Invalid, match="it is fixed"):
        await client.patch(live, {"spec": {"unit": "V"}})
    with pytest.raises(KindNotServed):
        await client.create(widget())


async def test_a_kind_with_no_model_is_served_too(client):
    body = {"apiVersion": "example.org/v1", "kind": "Thing", "metadata": {"name": "a"}}
    await client.create(Unstructured.from_dict(body | {"spec": {"any": [1]}}))
    assert (await client.get(Unstructured.of("example.org/v1", "Thing"), "a"))["spec"] == {
        "any": [1]
    }


async def test_mutators_run_before_validators_and_may_read(fake_cluster):
    async def double(widget, admission):
        widget.spec.size *= 2

    async def limit(widget, admission):
        if widget.spec.size > 4 and not await admission.client.find(Secret, "permit"):
            raise Denied("too large")

    async def idle(widget, ctx):
        pass

    parts = Validator(Widget, limit), Mutator(Widget, double)
    client = (await fake_cluster(*parts, Controller(Widget, idle, reads=[Secret]))).client
    assert (await client.create(widget("a", size=2))).spec.size == 4
    with pytest.raises(Forbidden, match="too large"):
        await client.create(widget("b", size=3))
    await client.create(Secret(metadata=ObjectMeta(name="permit")))
    assert (await client.create(widget("b", size=3))).spec.size == 6


async def test_a_converter_serves_another_version(fake_cluster):
    converter = Converter(Widget).serving(
        OldWidget,
        to_stored=lambda old: Widget(spec=WidgetSpec(size=old.count)),
        from_stored=lambda new: OldWidget(count=new.spec.size),
    )
    cluster = await fake_cluster(widgets, converter)
    await cluster.client.create(OldWidget(metadata=ObjectMeta(name="a"), count=5))
    await cluster.settle()
    assert (await cluster.client.get(ConfigMap, "a")).data == {"size": "5"}
    assert [each.count for each in await cluster.client.list(OldWidget)] == [5]
