"""What a run does when somebody else changes its object, its children or its kinds."""

import pytest

from tests.controller.support import Widget, WidgetStatus, event_about, has_note, install, widget
from trimtab.apis import Resource, crd
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Toleration
from trimtab.controller import Controller, KindNotServed, Mutator, Watch
from trimtab.controller.testing import FakeCluster

FINALIZER = "library.trimtab.dev/widget"
OTHERS = "example.com/other"


def labelled(**labels):
    return {"metadata": {"labels": labels}}


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize(
    "metadata",
    [{"labels": {"team": "blue"}}, {"annotations": {"a": "b"}}, {"finalizers": [OTHERS]}],
)
async def test_a_status_survives_a_change_of_the_metadata(client, manager, saves, metadata):
    orders = []

    async def reconcile(obj, ctx):
        if not obj.status:
            orders.append(f"order-{len(orders)}")
            await client.patch(obj, {"metadata": metadata})
            obj.status = WidgetStatus(note=orders[-1])
            if saves:
                await ctx.save_status()

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        live = await client.wait_for(Widget, "a", lambda each: each.status)
    assert (orders, live.status.note) == (["order-0"], "order-0")
    assert metadata.items() <= live.metadata.to_dict().items()


@pytest.mark.parametrize(
    ("change", "part"), [({"spec": {"size": 2}}, None), ({"status": {"size": 2}}, "status")]
)
async def test_a_status_from_an_older_spec_or_status_is_not_stored(client, manager, change, part):
    runs = []

    async def reconcile(obj, ctx):
        runs.append(obj)
        if len(runs) == 1:
            await client.patch(obj, change, subresource=part)
            await client.patch(obj, labelled(team="blue"))
        obj.status = obj.status or WidgetStatus()
        obj.status.note = obj.status.note or ("stale" if len(runs) == 1 else "fresh")

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        live = await client.wait_for(Widget, "a", lambda each: each.status and each.status.note)
    assert live.status.note == "fresh"


async def test_an_update_after_a_saved_status_cannot_undo_anothers_label(client, manager):
    async def reconcile(obj, ctx):
        if not obj.status:
            await client.patch(obj, labelled(team="blue"))
            obj.status = WidgetStatus(note="saved")
            await ctx.save_status()
        if obj.spec.size == 1:
            obj.spec.size = 2
            await ctx.client.update(obj)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        live = await client.wait_for(Widget, "a", lambda each: each.spec.size == 2)
    assert live.metadata.labels == {"team": "blue"}


def cleaning(cleaned, during=None, **selector):
    async def reconcile(obj, ctx):
        obj.status = WidgetStatus(note=str(selector.get("labels")))

    async def finalize(obj, ctx):
        cleaned.append(obj.name)
        if during:
            await during(obj)

    return Controller(Watch(Widget, **selector), reconcile, finalize=finalize)


async def test_a_cleanup_is_not_repeated_for_a_label(client, manager):
    cleaned = []
    async with manager(
        cleaning(cleaned, lambda obj: client.patch(obj, labelled(n=str(len(cleaned)))))
    ):
        await client.create(widget())
        await client.delete(await client.wait_for(Widget, "a", has_note("None")))
        await client.wait_until_gone(Widget, "a")
    assert cleaned == ["a"]


def is_free(obj):
    return not (obj.metadata.finalizers or obj.metadata.annotations)


async def test_an_object_that_leaves_the_selector_is_released_with_no_cleanup(client, manager):
    cleaned = []
    async with manager(cleaning(cleaned, labels="ours")):
        obj = await client.create(widget(labels={"ours": "yes"}))
        assert (await client.wait_for(Widget, "a", has_note("ours"))).metadata.finalizers == [
            FINALIZER
        ]
        await client.patch(obj, labelled(ours=None))
        await client.wait_for(Widget, "a", is_free)
        assert "selector" in (await event_about(client, "a", "Released")).message
    assert cleaned == []


@pytest.mark.parametrize("shards", [0, 2])
async def test_objects_that_left_while_no_manager_ran_are_found(client, manager, shards):
    cleaned = []
    controller = cleaning(cleaned, labels="ours")
    async with manager(controller):
        for name in ("left", "deleted"):
            await client.create(widget(name, labels={"ours": "yes"}))
            await client.wait_for(Widget, name, has_note("ours"))
    for name in ("left", "deleted"):
        await client.patch(widget(name), labelled(ours=None))
    await client.delete(widget("deleted"))
    async with manager(controller, shards=shards):
        await client.wait_for(Widget, "left", is_free)
        await client.wait_until_gone(Widget, "deleted")
    assert cleaned == ["deleted"]


async def test_two_controllers_with_one_finalizer_leave_each_others_objects_alone():
    by_a, by_b = [], []
    a, b = cleaning(by_a, labels="class=a"), cleaning(by_b, labels="class=b")
    b.name = "other"
    async with FakeCluster(a, b) as cluster:
        client = cluster.client
        obj = await client.create(widget(labels={"class": "a"}))
        await client.wait_for(Widget, "a", has_note("class=a"))
        await client.patch(obj, labelled(**{"class": "b"}))
        await cluster.settle()
        version = (await client.get(Widget, "a")).metadata.resource_version
        await cluster.restart()
        await cluster.settle()
        live = await client.get(Widget, "a")
        assert (live.metadata.resource_version, live.metadata.finalizers) == (version, [FINALIZER])
        await client.delete(obj)
        await client.wait_until_gone(Widget, "a")
    assert (by_a, by_b) == ([], ["a"])


def add_a_toleration(pod):
    if all(each.key != "spot" for each in pod.tolerations):
        pod.tolerations.append(Toleration(key="spot", operator="Exists"))


def rewrite_an_argument(pod):
    pod.containers[0].args = ["rewritten"]


def choose_other_nodes(pod):
    pod.node_selector["pool"] = "spot"


@pytest.mark.parametrize(
    ("admit", "after_a_restart"),
    [(add_a_toleration, 0), (rewrite_an_argument, 0), (choose_other_nodes, 1)],
)
async def test_apply_rests_when_admission_changes_an_atomic_value(admit, after_a_restart):
    async def mutate(deployment, admission):
        admit(deployment.spec.template.spec)

    async def reconcile(obj, ctx):
        pod = {
            "containers": [{"name": "web", "image": "web", "args": ["a"]}],
            "nodeSelector": {"pool": "gpu"},
        }
        pod["tolerations"] = [{"key": "gpu", "operator": "Exists"}]
        template = labelled(app="a") | {"spec": pod}
        spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
        await ctx.apply(Deployment.from_dict({"metadata": {"name": "a"}, "spec": spec}))

    def writes():
        return sum(e.is_write for e in cluster.requests("manager") if e.resource == "deployments")

    async def run_thrice():
        for turn in "abc":
            await cluster.client.patch(obj, labelled(turn=turn))
            await cluster.settle()

    widgets = Controller(Widget, reconcile, owns=[Deployment])
    async with FakeCluster(widgets, Mutator(Deployment, mutate)) as cluster:
        obj = await cluster.client.create(widget())
        await cluster.settle()
        before = writes()
        await run_thrice()
        assert writes() == before
        await cluster.restart()
        await run_thrice()
        assert writes() == before + after_a_restart
        drift = {
            "spec": {"template": {"spec": {"tolerations": [{"key": "x", "operator": "Exists"}]}}}
        }
        await cluster.client.patch(await cluster.client.get(Deployment, "a"), drift)
        await cluster.settle()
        assert (await cluster.client.get(Deployment, "a")).spec.template.spec.tolerations[
            0
        ].key == "gpu"


@pytest.mark.parametrize("declared", ["reads", "watches", "owns"])
async def test_all_objects_run_again_when_an_optional_crd_comes(client, manager, declared):
    class Monitor(Resource, group=f"{declared}.optional.trimtab.dev", version="v1"):
        pass

    async def reconcile(obj, ctx):
        try:
            await ctx.client.list(Monitor)
            obj.status = WidgetStatus(note="installed")
        except KindNotServed:
            obj.status = WidgetStatus(note="absent")

    keys = {"keys": lambda each: []} if declared == "watches" else {}
    async with manager(
        Controller(Widget, reconcile, **{declared: [Watch(Monitor, optional=True, **keys)]})
    ):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("absent"))
        await install(client, Monitor)
        await client.wait_for(Widget, "a", has_note("installed"))
        await client.delete(crd(Monitor))
        await client.wait_for(Widget, "a", has_note("absent"))
