"""What a reconcile reads: tracked reads, its own writes, selectors and indexes."""

import asyncio

import pytest

from tests.controller.proxy import is_watch
from tests.controller.support import (
    GROUP,
    Widget,
    WidgetSpec,
    WidgetStatus,
    config_map,
    eventually,
    has_note,
    has_size,
    install,
    logged,
    reconcile_widget,
    widget,
    widgets,
)
from trimtab.apis import ObjectMeta, PartialObjectMetadata, Resource, Unstructured
from trimtab.apis.core.v1 import ConfigMap, Namespace, Secret
from trimtab.controller import (
    AlreadyExists,
    ConnectionFailed,
    Controller,
    Key,
    Result,
    Uncached,
    Watch,
)
from trimtab.controller.cache import own_writes


def noting(read, **options):
    """A controller that puts what `read` returns into the status."""

    async def reconcile(obj, ctx):
        obj.status = WidgetStatus(note=str(await read(obj, ctx.client)))

    return Controller(Widget, reconcile, **options)


async def names(client, kind=ConfigMap, **query):
    return " ".join(each.name for each in await client.list(kind, **query))


async def test_a_get_is_tracked_also_when_it_finds_nothing(client, manager):
    async def read(obj, cached):
        found = await cached.find(ConfigMap, obj.spec.source)
        return found and found.data["v"]

    async with manager(noting(read, reads=[ConfigMap])):
        await client.create(widget(source="input"))
        await client.wait_for(Widget, "a", has_note("None"))
        await client.create(config_map("input", v="1"))
        await client.wait_for(Widget, "a", has_note("1"))
        await client.patch(config_map("input"), {"data": {"v": "2"}})
        await client.wait_for(Widget, "a", has_note("2"))
        await client.delete(config_map("input"))
        await client.wait_for(Widget, "a", has_note("None"))


async def test_a_list_is_tracked_and_other_changes_cause_no_run(client, manager):
    reasons = []

    async def reconcile(obj, ctx):
        reasons.append(ctx.why)
        obj.status = WidgetStatus(note=await names(ctx.client, labels="team in (x,y)") or "none")

    async with manager(Controller(Widget, reconcile, reads=[ConfigMap])):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("none"))
        await client.create(config_map("other", {"team": "z"}))
        await client.create(config_map("ours", {"team": "x"}))
        await client.wait_for(Widget, "a", has_note("ours"))
        await client.patch(config_map("ours"), {"metadata": {"labels": {"team": "z"}}})
        await client.wait_for(Widget, "a", has_note("none"))
    assert not any("other" in why for why in reasons)


async def test_a_mapped_watch_and_an_index(client, manager):
    async def read(obj, cached):
        return await names(cached, fields={"target": obj.name}) or "none"

    def targets(each):
        return each.data.values()

    watch = Watch(
        ConfigMap,
        keys=lambda each: [Key(each.namespace, name) for name in targets(each)],
        indexes={"target": targets},
    )
    async with manager(noting(read, watches=[watch])):
        for name in "ab":
            await client.create(widget(name))
        await client.create(config_map("pointer", to="a"))
        await client.wait_for(Widget, "a", has_note("pointer"))
        await client.patch(config_map("pointer"), {"data": {"to": "b"}})
        await client.wait_for(Widget, "a", has_note("none"))
        await client.wait_for(Widget, "b", has_note("pointer"))


async def test_selectors_and_namespaces_narrow_what_runs(client, manager):
    seen, second, outside = set(), f"{client.namespace}-2", f"{client.namespace}-3"

    async def reconcile(obj, ctx):
        seen.add((obj.namespace, obj.name))

    for namespace in (second, outside):
        await client.create(Namespace(metadata=ObjectMeta(name=namespace)))
    for namespace in (client.namespace, second, outside):
        for name, labels in [("a", {"on": "1"}), ("b", {}), ("c", {"on": "1"})]:
            await client.create(widget(name, namespace=namespace, labels=labels))
    watch = Watch(Widget, labels="on", fields="metadata.name!=c")
    async with manager(Controller(watch, reconcile), namespaces=[client.namespace, second]):
        await client.create(widget("last", labels={"on": "1"}))
        await eventually(lambda: len(seen) >= 3)
    assert seen == {(client.namespace, "a"), (second, "a"), (client.namespace, "last")}


async def test_a_metadata_watch_fetches_no_contents(client, manager, proxy):
    light = PartialObjectMetadata.of(Secret)

    async def read(obj, cached):
        return [sorted(each.to_dict()) for each in await cached.list(light)]

    async with manager(noting(read, reads=[light]), kubeconfig=proxy.kubeconfig):
        await client.create(widget())
        await client.create(Secret(metadata=ObjectMeta(name="s"), data={"k": b"v"}))
        await client.wait_for(Widget, "a", has_note("[['apiVersion', 'kind', 'metadata']]"))
    asked = [each.headers["Accept"] for each in proxy.requests if each.path.endswith("/secrets")]
    assert asked
    assert all("as=PartialObjectMetadata" in accept for accept in asked)


@pytest.mark.parametrize("reads", [[], [Uncached(ConfigMap, names=["input"])]])
async def test_an_uncached_or_undeclared_kind_starts_no_watch(client, manager, requests, reads):
    async def read(obj, cached):
        return (await cached.get(ConfigMap, "input")).data["v"]

    await client.create(config_map("input", v="1"))
    async with manager(noting(read, reads=reads)):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("1"))
    assert {each.verb for each in requests() if each.resource == "configmaps"} == {"get"}


async def in_one_run(client, manager, proxy, steps, owns=ConfigMap):
    """Run `steps(ctx.client)` in a reconcile whose watches deliver nothing."""
    done = asyncio.get_running_loop().create_future()

    async def reconcile(obj, ctx):
        await eventually(lambda: proxy.open_watches == 2)
        proxy.flowing.clear()
        proxy.requests.clear()
        try:
            done.set_result(await steps(ctx.client))
        except Exception as error:
            done.set_exception(error)

    await client.create(widget())
    async with manager(Controller(Widget, reconcile, owns=[owns]), kubeconfig=proxy.kubeconfig):
        await done


async def test_a_lagging_cache_shows_own_writes_with_no_request(client, manager, proxy):
    await client.create(config_map("old"))

    async def steps(cached):
        made = await cached.create(config_map("new", v="1"))
        assert await names(cached) == "new old"
        await cached.patch(made, {"data": {"v": "2"}})
        assert (await cached.get(ConfigMap, "new")).data == {"v": "2"}
        await cached.delete(config_map("old"))
        await cached.delete(made)
        assert await names(cached) == ""
        await cached.create(config_map("old", v="again"))
        assert (await cached.get(ConfigMap, "old")).data == {"v": "again"}
        assert all(each.method != "GET" for each in proxy.requests)

    await in_one_run(client, manager, proxy, steps)


async def test_a_write_of_unknown_outcome_is_looked_up(client, manager, proxy):
    async def steps(cached):
        proxy.answer(lambda request: request.method == "POST", proxy.lose_reply, times=2)
        for metadata in (ObjectMeta(name="named"), ObjectMeta(generate_name="random-")):
            with pytest.raises(ConnectionFailed):
                await cached.create(ConfigMap(metadata=metadata))
        assert await cached.find(ConfigMap, "named")
        assert (await names(cached)).startswith("named random-")

    await in_one_run(client, manager, proxy, steps)


@pytest.mark.parametrize("refused_meanwhile", ["a", "b"])
async def test_a_write_that_fails_during_a_look_up_hides_no_object(
    client, manager, proxy, monkeypatch, refused_meanwhile
):
    for name in "ab":
        await client.create(config_map(name))
    list_of = own_writes.list_of

    async def steps(cached):
        async def refuse(name):
            with pytest.raises(AlreadyExists):
                await cached.create(config_map(name))

        async def list_while_another_run_writes(*arguments):
            listed = await list_of(*arguments)
            await refuse(refused_meanwhile)
            return listed

        monkeypatch.setattr(own_writes, "list_of", list_while_another_run_writes)
        await refuse("a")
        assert await names(cached) == "a b"
        assert await cached.find(ConfigMap, refused_meanwhile)

    await in_one_run(client, manager, proxy, steps)


async def test_a_write_out_of_the_selector_leaves_the_cache(client, manager, proxy):
    await client.create(config_map("a", {"on": "1"}))

    async def steps(cached):
        await cached.patch(config_map("a"), {"metadata": {"labels": None}})
        assert await names(cached) == ""

    await in_one_run(client, manager, proxy, steps, Watch(ConfigMap, labels="on"))


async def test_past_the_deadline_a_read_goes_to_the_server(client, manager, proxy, monkeypatch):
    monkeypatch.setattr(own_writes, "LAG_SECONDS", 0)

    async def steps(cached):
        await client.patch(await cached.create(config_map(v="ours")), {"data": {"v": "theirs"}})
        assert (await cached.get(ConfigMap, "a")).data == {"v": "theirs"}

    await in_one_run(client, manager, proxy, steps)


async def test_pitfall_16_the_next_run_sees_its_own_status(client, manager, proxy):
    counts = []

    async def reconcile(obj, ctx):
        proxy.flowing.clear()
        counts.append(obj.status.size if obj.status else 0)
        obj.status = WidgetStatus(size=counts[-1] + 1)
        return Result(requeue_after=0 if counts[-1] < 4 else None)

    await client.create(widget())
    async with manager(Controller(Widget, reconcile), kubeconfig=proxy.kubeconfig):
        await client.wait_for(Widget, "a", has_size(5))
    assert counts == [0, 1, 2, 3, 4]
    assert [r.method for r in proxy.requests if "/a" in r.path[-10:] and not is_watch(r)] == (
        ["PATCH"] * 5
    )


async def test_pitfall_20_a_crd_may_come_after_the_start(client, manager, logs):
    class Latecomer(Resource, group=GROUP, version="v1"):
        spec: WidgetSpec
        status: WidgetStatus | None = None

    async with manager(widgets, Controller(Latecomer, reconcile_widget, owns=[ConfigMap])):
        assert "is its CRD installed?" in logged(logs, "cannot watch")[0]["error"]
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
        await install(client, Latecomer)
        await client.create(Latecomer(metadata=ObjectMeta(name="late"), spec=WidgetSpec(size=2)))
        await client.wait_for(Latecomer, "late", has_size(2))


async def test_an_optional_kind_holds_nothing_up(client, manager):
    class Extra(Resource, group=GROUP, version="v1"):
        pass

    async def reconcile(obj, ctx):
        obj.status = WidgetStatus(note=f"{len(await ctx.children(Extra))} extras")

    async with manager(Controller(Widget, reconcile, owns=[Watch(Extra, optional=True)])):
        owner = await client.create(widget())
        await client.wait_for(Widget, "a", has_note("0 extras"))
        await install(client, Extra)
        metadata = ObjectMeta(name="x", owner_references=[owner.owner_reference()])
        await client.create(Extra(metadata=metadata))
        await client.wait_for(Widget, "a", has_note("1 extras"))


async def test_an_uncached_kind_is_found_outside_the_selection_that_is_cached(client, manager):
    async def read(obj, cached):
        return (await cached.get(ConfigMap, "input")).data["v"]

    await client.create(config_map("input", v="1"))
    children = Watch(ConfigMap, labels="child")
    async with manager(noting(read, owns=[children], reads=[Uncached(ConfigMap)])):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("1"))


async def test_an_optional_kind_whose_absence_an_outage_hid_holds_up_no_controller(
    manager, client, proxy
):
    absent = Watch(Unstructured.of("absent.example.com/v1", "Thing"), optional=True)
    failed = proxy.answer(lambda request: "absent." in request.path, proxy.reset, times=4)
    controller = Controller(Widget, reconcile_widget, owns=[ConfigMap], reads=[absent])
    async with manager(controller, kubeconfig=proxy.kubeconfig):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1), timeout=30)
    assert len(failed) == 4


async def test_two_models_of_a_kind_share_a_watch_and_each_reads_its_own(client, manager, proxy):
    class Named(Resource, version="v1", kind="ConfigMap"):
        def widgets(self):
            return [Key(self.namespace, "a")]

    first = Controller(ConfigMap, lambda obj, ctx: asyncio.sleep(0))
    second = noting(lambda obj, cached: names(cached), watches=[Watch(Named, keys=Named.widgets)])
    async with manager(first, second, kubeconfig=proxy.kubeconfig):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note(""))
        await client.create(config_map("input"))
        await client.wait_for(Widget, "a", has_note("input"))
        # The other watch is that of the Widgets.
        await eventually(lambda: proxy.open_watches == 2)
