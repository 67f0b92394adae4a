"""`ctx.apply`, `ctx.children` and `ctx.prune`."""

import secrets

import kubernetes
import pytest

from tests.controller.support import (
    Widget,
    WidgetStatus,
    config_map,
    event_about,
    eventually,
    has_size,
    logged,
    widget,
    widgets,
)
from trimtab.apis import ObjectMeta, Unstructured
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Secret, Service, ServiceAccount
from trimtab.apis.networking.v1 import NetworkPolicy
from trimtab.apis.rbac.v1 import Role
from trimtab.controller import Controller

CONTAINER = {
    "name": "main",
    "image": "app",
    "args": [],
    "env": [{"name": "EMPTY", "value": ""}, {"name": "A", "value": "1"}],
    "ports": [{"containerPort": 80}],
    "resources": {"limits": {"cpu": "0.5", "memory": "1024Mi"}, "requests": {}},
    "stdin": False,
    "volumeMounts": [],
    "securityContext": {},
}
POD = {
    "containers": [CONTAINER],
    "hostNetwork": False,
    "volumes": [{"name": "scratch", "emptyDir": {}}],
    "nodeSelector": {},
    "tolerations": [],
}
LABELS = {"app": "a"}
# Each holds values that the server rewrites, fills in or drops.
CHILDREN = {
    ConfigMap: {"data": {}, "immutable": False},
    Secret: {"stringData": {"a": "é", "empty": ""}},
    ServiceAccount: {"secrets": [], "automountServiceAccountToken": False},
    Service: {"spec": {"ports": [{"port": 80}], "selector": LABELS, "externalIPs": []}},
    Role: {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]},
    NetworkPolicy: {"spec": {"podSelector": {}, "ingress": [{}], "egress": []}},
    Job: {"spec": {"template": {"spec": POD | {"restartPolicy": "Never"}}}},
    Deployment: {
        "spec": {
            "replicas": 0,
            "paused": False,
            "strategy": {},
            "selector": {"matchLabels": LABELS},
            "template": {"metadata": {"labels": LABELS}, "spec": POD},
        }
    },
}


def child(kind):
    return kind.from_dict({"metadata": {"name": "a", "labels": {}}, **CHILDREN[kind]})


def applying(make, *kinds, **options):
    """A controller that applies `make(widget)`, and then reports the widget's size."""

    async def reconcile(obj, ctx):
        for each in make(obj):
            await ctx.apply(each, **options)
        await ctx.prune()
        obj.status = WidgetStatus(size=obj.spec.size)

    return Controller(Widget, reconcile, owns=kinds)


async def resize(client, size):
    await client.patch(widget(), {"spec": {"size": size}})
    await client.wait_for(Widget, "a", has_size(size))


async def test_a_deleted_or_edited_child_is_repaired(client, manager):
    async with manager(widgets):
        owner = await client.create(widget(size=2))
        first = await client.wait_for(ConfigMap, "a")
        assert first.metadata.owner_references == [owner.owner_reference()]

        await client.delete(first)
        await client.wait_for(ConfigMap, "a", lambda c: c.metadata.uid != first.metadata.uid)
        for edit in ({"size": "9", "theirs": "x"}, {"size": None}):
            await client.patch(config_map(), {"data": edit})
            repaired = await client.wait_for(ConfigMap, "a", lambda c: c.data.get("size") == "2")
            assert repaired.data == {"size": "2", "theirs": "x"}


async def test_values_that_the_server_rewrites_cause_no_second_write(client, manager, writes):
    controller = applying(lambda _: map(child, CHILDREN), *CHILDREN)
    await client.create(widget())
    async with manager(controller):
        await resize(client, 2)
    async with manager(controller):
        await resize(client, 3)
    applied = [resource for _, resource, _ in writes() if resource != "widgets/status"]
    assert applied == [kind.resource_type.plural for kind in CHILDREN]


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "replace", "path": "/spec/replicas", "value": 3},
        {"op": "replace", "path": "/spec/paused", "value": True},
        {"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["x"]},
        {"op": "add", "path": "/spec/template/spec/containers/0/env/0/value", "value": "x"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/env/1"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/ports"},
        {"op": "remove", "path": "/spec/template/spec/containers/0/resources/limits/cpu"},
        {"op": "remove", "path": "/spec/template/spec/volumes"},
    ],
    ids=lambda edit: edit["path"],
)
async def test_drift_deep_inside_a_child_is_repaired(client, manager, edit):
    async with manager(applying(lambda _: [child(Deployment)], Deployment)):
        await client.create(widget())
        wanted = await client.wait_for(Deployment, "a")
        assert (await client.patch(wanted, [edit], type="json")).spec != wanted.spec
        await client.wait_for(Deployment, "a", lambda live: live.spec == wanted.spec, timeout=20)


async def test_fields_and_children_that_are_no_longer_wanted_go(client, manager):
    def make(obj):
        keys = {f"k{n}": "v" for n in range(obj.spec.size)}
        return [Secret(metadata=ObjectMeta(name="a"), string_data=keys), *map(config_map, keys)]

    async with manager(applying(make, Secret, ConfigMap)):
        owner = await client.create(widget(size=3))
        await client.wait_for(Widget, "a", has_size(3))
        by_hand = config_map("by-hand")
        by_hand.metadata.owner_references = [owner.owner_reference(controller=False)]
        await client.create(by_hand)
        await resize(client, 1)
    assert (await client.get(Secret, "a")).data == {"k0": b"v"}
    assert [each.name for each in await client.list(ConfigMap)] == ["by-hand", "k0"]


async def test_an_object_of_somebody_else_is_refused_until_it_goes(client, manager):
    await client.create(config_map(theirs="x"))
    async with manager(widgets):
        await client.create(widget())
        assert "adopt=True" in (await event_about(client, "a", "NotOwned")).message
        assert (await client.get(ConfigMap, "a")).data == {"theirs": "x"}
        await client.delete(config_map())
        await client.wait_for(Widget, "a", has_size(1))


async def test_only_an_object_with_no_controller_is_adopted(client, manager):
    await client.create(config_map("shared", theirs="x"))
    async with manager(applying(lambda _: [config_map("shared", ours="y")], ConfigMap, adopt=True)):
        owner = await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
        await client.create(widget("b"))
        assert "controlled by Widget a" in (await event_about(client, "b", "NotOwned")).message
    adopted = await client.get(ConfigMap, "shared")
    assert adopted.data == {"theirs": "x", "ours": "y"}
    assert adopted.metadata.owner_references == [owner.owner_reference()]


async def test_create_only_keeps_a_generated_value(client, manager):
    def make(_):
        return [config_map(password=secrets.token_hex())]

    async with manager(applying(make, ConfigMap, create_only=True)):
        await client.create(widget())
        first = await client.wait_for(ConfigMap, "a")
        await resize(client, 2)
    assert (await client.get(ConfigMap, "a")).data == first.data


async def test_children_lists_what_this_owner_controls(client, manager):
    async def reconcile(obj, ctx):
        for number in range(obj.spec.size):
            await ctx.apply(config_map(f"{obj.name}-{number}"))
        obj.status = WidgetStatus(note=" ".join(c.name for c in await ctx.children(ConfigMap)))

    async with manager(Controller(Widget, reconcile, owns=[ConfigMap])):
        for name, note in [("a", "a-0 a-1"), ("b", "b-0 b-1")]:
            await client.create(widget(name, size=2))
            assert (await client.wait_for(Widget, name, lambda o: o.status)).status.note == note


async def test_an_undeclared_child_names_the_fix(client, manager, logs):
    async with manager(applying(lambda _: [config_map()])):
        await client.create(widget())
        failure, *_ = await eventually(lambda: logged(logs, "the reconcile failed"))
    assert "owns=" in failure["error"]


async def test_foreign_and_untyped_children(client, manager):
    sdk = kubernetes.client

    def make(_):
        account = Unstructured(api_version="v1", kind="ServiceAccount", metadata={"name": "a"})
        return [sdk.V1ConfigMap(metadata=sdk.V1ObjectMeta(name="a"), data={"k": "v"}), account]

    async with manager(applying(make, sdk.V1ConfigMap, Unstructured.of("v1", "ServiceAccount"))):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
    assert (await client.get(ConfigMap, "a")).data == {"k": "v"}
    assert (await client.get(ServiceAccount, "a")).metadata.owner_references[0].kind == "Widget"
