"""Children in other namespaces and at cluster scope."""

import pytest

from tests.controller.support import Widget, config_map, eventually, widget
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.apis.rbac.v1 import ClusterRole
from trimtab.controller import ConfigError, Controller, NotOwned, ServerError, Watch
from trimtab.controller.testing import FakeCluster, simulate


def child(name, namespace, size=1):
    made = config_map(name, size=str(size))
    made.metadata.namespace = namespace
    return made


async def spread(obj, ctx):
    """The spec's source lists the namespaces."""
    for namespace in obj.spec.source.split():
        await ctx.apply(child(obj.name, namespace, obj.spec.size))
    await ctx.apply(ClusterRole(metadata=ObjectMeta(name=f"{obj.namespace}-{obj.name}")))
    await ctx.prune()


def spreading(kind=Widget, **options):
    owns = [Watch(ConfigMap, anywhere=True), Watch(ClusterRole, anywhere=True)]
    return Controller(kind, spread, owns=owns, **options)


async def make_namespaces(client, *names):
    for name in names:
        await client.create(Namespace(metadata=ObjectMeta(name=name)))


async def children(cluster):
    await cluster.settle()
    maps = await cluster.client.list(ConfigMap, all_namespaces=True)
    roles = await cluster.client.list(ClusterRole)
    return {e.namespace: e.data["size"] for e in maps} | {e.name: "" for e in roles}


@pytest.fixture
async def cluster():
    async with FakeCluster(spreading(Watch(Widget, labels="!ignored"))) as cluster:
        await make_namespaces(cluster.client, "x", "y")
        yield cluster


async def test_they_are_made_repaired_pruned_and_collected(cluster):
    client = cluster.client
    made = await client.create(widget(source="default x y"))
    whole = {"default": "1", "x": "1", "y": "1", "default-a": ""}
    assert await children(cluster) == whole
    near, far = [await client.get(ConfigMap, "a", namespace=each) for each in ("default", "x")]
    assert (len(near.metadata.owner_references), far.metadata.owner_references) == (1, [])
    assert far.metadata.annotations["trimtab.dev/owner-v1"] == (
        f"Widget.library.trimtab.dev/default/a/{made.metadata.uid}"
    )

    await client.patch(far, {"data": {"size": "9"}})
    await client.delete(await client.get(ClusterRole, "default-a"))
    assert await children(cluster) == whole
    before = len(cluster.requests("manager"))
    await cluster.restart()
    await cluster.settle()
    assert [each for each in cluster.requests("manager")[before:] if each.is_write] == []

    await client.patch(made, {"spec": {"source": "y"}})
    assert await children(cluster) == {"y": "1", "default-a": ""}
    await client.delete(made)
    assert await children(cluster) == {}


async def test_an_owner_that_left_the_selector_keeps_them_and_a_copy_is_not_ours(cluster):
    made = await cluster.client.create(widget(source="x"))
    await cluster.settle()
    copy = child("a", "y")
    original = await cluster.client.get(ConfigMap, "a", namespace="x")
    copy.metadata.annotations = original.metadata.annotations
    await cluster.client.create(copy)
    await cluster.client.patch(made, {"metadata": {"labels": {"ignored": "yes"}}})
    assert await children(cluster) == {"x": "1", "y": "1", "default-a": ""}
    await cluster.client.delete(made)
    await cluster.restart()
    assert await children(cluster) == {"y": "1"}


async def test_an_owner_of_the_same_name_elsewhere_takes_nothing_over(cluster):
    await cluster.client.create(widget(source="x"))
    await cluster.settle()
    await cluster.client.create(widget(size=2, source="x", namespace="y"))
    with pytest.raises(NotOwned, match=r"controlled by Widget\.library\.trimtab\.dev default/a"):
        await cluster.settle()
    await cluster.client.delete(widget())
    assert await children(cluster) == {"x": "2", "y-a": ""}


async def test_another_managers_children_stay():
    async with FakeCluster(spreading(Watch(Widget, namespaces=["default"]))) as cluster:
        await make_namespaces(cluster.client, "x")
        await cluster.client.create(widget(source="x"))
        await cluster.settle()
        theirs = await cluster.client.get(ConfigMap, "a", namespace="x")
        mark = {"trimtab.dev/owner-v1": "Widget.library.trimtab.dev/y/a/some-uid"}
        await cluster.client.patch(theirs, {"metadata": {"annotations": mark}})
        await cluster.client.delete(widget())
        assert await children(cluster) == {"x": "1"}


@pytest.mark.parametrize(
    ("owned", "error", "text"),
    [
        (ConfigMap, ValueError, r"declare `owns=\[Watch\(ConfigMap, anywhere=True\)\]`"),
        (Watch(ConfigMap, anywhere=True, namespaces=["default"]), ConfigError, "is not watched"),
    ],
)
async def test_a_child_that_would_not_be_followed_is_refused(owned, error, text):
    async with FakeCluster(Controller(Widget, spread, owns=[owned])) as cluster:
        await cluster.client.create(widget(source="kube-system"))
        with pytest.raises(error, match=text):
            await cluster.settle()


async def test_no_fault_leaves_a_child_behind_or_to_a_new_owner_of_its_name():
    async def scenario(cluster):
        await make_namespaces(cluster.client, "x", "y")
        await cluster.client.delete(await cluster.client.create(widget(source="x y")))
        await cluster.client.create(widget(size=2, source="x"))
        assert await children(cluster) == {"x": "2", "default-a": ""}

    await simulate(scenario, spreading(), random_runs=20)


async def test_on_a_real_server_they_go_with_an_owner_that_went_while_it_was_down(client, manager):
    far = f"{client.namespace}-far"
    await make_namespaces(client, far)
    owns = [Watch(ConfigMap, anywhere=True, namespaces=[far]), Watch(ClusterRole, anywhere=True)]
    controller = Controller(Widget, spread, owns=owns)
    async with manager(controller):
        made = await client.create(widget(source=far))
        await client.wait_for(ClusterRole, f"{client.namespace}-a")
        await client.delete(await client.get(ConfigMap, "a", namespace=far))
        await eventually(lambda: client.find(ConfigMap, "a", namespace=far))
    await client.delete(made)
    async with manager(controller):
        await client.wait_until_gone(ConfigMap, "a", namespace=far)
        await client.wait_until_gone(ClusterRole, f"{client.namespace}-a")


async def test_a_finalizer_that_prunes_makes_the_deletion_wait_for_them():
    async def finalize(obj, ctx):
        await ctx.prune()

    async with FakeCluster(spreading(finalize=finalize)) as cluster:
        made = await cluster.client.create(widget(source="kube-public"))
        await cluster.settle()
        cluster.fail("delete", ClusterRole)
        await cluster.client.delete(made)
        with pytest.raises(ServerError):
            await cluster.settle()
        assert await cluster.client.find(Widget, "a")
        assert (await children(cluster), await cluster.client.list(Widget)) == ({}, [])
