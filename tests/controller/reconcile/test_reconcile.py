"""The reconcile loop: status, errors, requeues and finalizers."""

import asyncio
import weakref

import pytest

from tests.controller.support import (
    Widget,
    WidgetSpec,
    WidgetStatus,
    config_map,
    event_about,
    eventually,
    has_note,
    has_size,
    logged,
    reconcile_widget,
    widget,
    widgets,
)
from trimtab.apis import Schema
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import (
    Controller,
    ExponentialBackoff,
    Key,
    Result,
    TerminalError,
    Watch,
    generation_changed,
)


def never_retry():
    return ExponentialBackoff(1000, 1000)


async def test_a_new_object_costs_two_writes_and_a_restart_none(client, manager, requests, writes):
    names, settled = ["a", "b", "c"], set()

    async def reconcile(obj, ctx):
        had_status = obj.status is not None
        await reconcile_widget(obj, ctx)
        if had_status:
            settled.add(obj.name)

    controller = Controller(Widget, reconcile, owns=[ConfigMap])
    async with manager(controller):
        for name in names:
            await client.create(widget(name))
        await eventually(lambda: len(settled) == len(names))
    expected = [
        ("patch", what, name) for what in ("configmaps", "widgets/status") for name in names
    ]
    assert sorted(writes()) == expected

    settled.clear()
    async with manager(controller):
        await eventually(lambda: len(settled) == len(names))
    assert sorted(writes()) == expected
    assert {each.verb for each in requests()} == {"list", "watch", "patch"}


async def test_pitfall_10_an_object_that_does_not_fit_harms_no_other(client, manager):
    class SmallSpec(WidgetSpec):
        source: int | None = None

    class Picky(Widget):
        spec: SmallSpec

    await client.create(widget("odd", source="text"))
    await client.create(widget("fine"))
    async with manager(Controller(Picky, reconcile_widget, owns=[ConfigMap])):
        await client.wait_for(Widget, "fine", has_size(1))
        event = await event_about(client, "odd", "ModelMismatch")
        assert event.type == "Warning"
        assert "spec.source" in event.message
        await client.patch(widget("odd"), {"spec": {"source": None}})
        await client.wait_for(Widget, "odd", has_size(1))


async def test_an_error_is_retried_and_its_status_is_saved(client, manager, logs):
    notes = []

    async def reconcile(obj, ctx):
        notes.append(obj.status and obj.status.note)
        obj.status = WidgetStatus(note="done" if notes[2:] else "failing")
        if not notes[2:]:
            raise RuntimeError("not yet")

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("done"))
    assert notes[:3] == [None, "failing", "failing"]
    first, second = logged(logs, "the reconcile failed")
    assert (first["controller"], first["object"]) == ("widget", f"{client.namespace}/a")
    assert first["reconcile_id"] != second["reconcile_id"]
    assert (first["why"], second["why"]) == ("Widget a was created", "a retry")
    assert second["retry_in"] == 2 * first["retry_in"]


async def test_pitfall_19_own_status_writes_do_not_defeat_backoff(client, manager):
    runs = []

    async def reconcile(obj, ctx):
        runs.append(obj.name)
        obj.status = WidgetStatus(note=f"attempt {runs.count(obj.name)}")
        raise RuntimeError("always")

    async with manager(Controller(Widget, reconcile, workers=1, rate_limiter=never_retry)):
        # The echo of each status comes before the next object, on one watch and to one worker.
        for name in "abc":
            await client.create(widget(name))
            await client.wait_for(Widget, name, has_note("attempt 1"))
    assert runs == ["a", "b", "c"]


async def test_a_terminal_error_is_reported_and_waits_for_a_change(client, manager):
    runs = []

    async def reconcile(obj, ctx):
        runs.append(obj.spec.size)
        if obj.spec.size == 1:
            raise TerminalError("too small")
        obj.status = WidgetStatus(size=obj.spec.size)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        assert (await event_about(client, "a", "TerminalError")).message == "too small"
        await client.patch(widget(), {"spec": {"size": 2}})
        await client.wait_for(Widget, "a", has_size(2))
    assert runs.count(1) == 1


async def test_a_result_asks_for_another_run(client, manager):
    reasons = []

    async def reconcile(obj, ctx):
        reasons.append(ctx.why)
        return Result(requeue_after=None if reasons[1:] else 0.01)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        await eventually(lambda: reasons[1:])
    assert reasons == ["Widget a was created", "a requeue"]


async def test_a_resync_runs_unchanged_objects(client, manager):
    reasons = []

    async def reconcile(obj, ctx):
        reasons.append(ctx.why)

    await client.create(widget())
    async with manager(Controller(Widget, reconcile, resync=0.05)):
        await eventually(lambda: "a resync" in reasons)
    assert reasons[0].startswith("Widget a exists")


async def test_a_run_past_its_timeout_is_cancelled_and_retried(client, manager, logs):
    async def reconcile(obj, ctx):
        if ctx.why != "a retry":
            await asyncio.Event().wait()
        retried.set()

    retried = asyncio.Event()
    async with manager(Controller(Widget, reconcile, timeout=0.05)):
        await client.create(widget())
        await retried.wait()
    assert "cancelled after 0.05 s" in logged(logs, "the reconcile failed")[0]["error"]


async def test_pitfall_16_a_conflict_reruns_quietly(client, manager, logs):
    sizes = []

    async def reconcile(obj, ctx):
        sizes.append(obj.spec.size)
        if obj.spec.size == 1:
            await client.patch(obj, {"spec": {"size": 2}})
        obj.status = WidgetStatus(size=obj.spec.size)

    statuses = []
    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        await client.wait_for(Widget, "a", lambda o: statuses.append(o.status) or o.status)
    assert statuses[-1].size == 2
    assert sizes[0] == 1
    assert [line for line in logs if line["log_level"] != "info"] == []


async def test_save_status_writes_before_the_run_goes_on(client, manager):
    stored = []

    async def reconcile(obj, ctx):
        if obj.status is None:
            obj.status = WidgetStatus(note="starting")
            await ctx.save_status()
            stored.append((await client.get(Widget, "a")).status.note)
            obj.status.note = "started"

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("started"))
    assert stored == ["starting"]


async def test_a_status_keeps_the_fields_that_the_model_lacks(client, manager):
    class OlderStatus(Schema):
        size: int | None = None

    class Older(Widget):
        status: OlderStatus | None = None

    async def reconcile(obj, ctx):
        obj.status = OlderStatus(size=5)

    await client.patch(
        await client.create(widget()), {"status": {"note": "x"}}, subresource="status"
    )
    async with manager(Controller(Older, reconcile)):
        assert (await client.wait_for(Widget, "a", has_size(5))).status.note == "x"


async def test_a_condition_follows_the_generation_and_settles(client, manager, writes):
    async def reconcile(obj, ctx):
        obj.set_condition("Ready", True, "Fine", now=ctx.now())

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        first = await client.wait_for(Widget, "a", "Ready")
        assert not (await client.patch(first, {"spec": {"size": 2}})).has_condition("Ready")
        second = await client.wait_for(Widget, "a", "Ready")
    assert second.condition("Ready").observed_generation == 2
    assert len(writes()) == 2


async def test_a_change_outside_the_status_is_an_error(client, manager):
    async def reconcile(obj, ctx):
        obj.metadata.labels["seen"] = "yes"

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        event = await event_about(client, "a", "TerminalError")
    assert "metadata.labels" in event.message


async def test_the_copy_may_be_written_with_update(client, manager, logs):
    async def reconcile(obj, ctx):
        if "seen" not in obj.metadata.labels:
            obj.metadata.labels["seen"] = "yes"
            await ctx.client.update(obj)
        obj.status = WidgetStatus(size=1)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        assert (await client.wait_for(Widget, "a", has_size(1))).metadata.labels == {"seen": "yes"}
    assert not logged(logs, "failed")


async def test_the_finalizer_comes_first_and_goes_last(client, manager):
    held, attempts = [], []

    async def reconcile(obj, ctx):
        held.append((await client.get(Widget, "a")).metadata.finalizers)
        obj.status = WidgetStatus(size=1)

    async def finalize(obj, ctx):
        attempts.append(await client.find(Widget, "a") is not None)
        if len(attempts) == 1:
            raise RuntimeError("the outside is down")
        return Result(requeue_after=0.01) if len(attempts) == 2 else None

    controller = Controller(Widget, reconcile, finalize=finalize)
    async with manager(controller):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
    await client.delete(widget())
    async with manager(controller):
        await client.wait_until_gone(Widget, "a")
    assert held[0] == ["library.trimtab.dev/widget"]
    assert attempts == [True, True, True]


async def test_pitfall_14_removing_our_finalizer_restores_no_other(client, manager):
    ours, theirs, kept = "example.com/ours", "example.com/theirs", "example.com/kept"

    async def finalize(obj, ctx):
        if theirs in obj.metadata.finalizers:
            await client.patch(obj, {"metadata": {"finalizers": [ours, kept]}})

    await client.delete(await client.create(widget(finalizers=[ours, theirs, kept])))
    async with manager(Controller(Widget, reconcile_widget, finalize=finalize, finalizer=ours)):
        left = await client.wait_for(Widget, "a", lambda obj: ours not in obj.metadata.finalizers)
    assert left.metadata.finalizers == [kept]


async def test_a_predicate_filters_changes(client, manager):
    runs = []

    async def reconcile(obj, ctx):
        runs.append((obj.name, obj.spec.size))

    async with manager(Controller(Watch(Widget, when=generation_changed), reconcile, workers=1)):
        await client.create(widget())
        await eventually(lambda: runs)
        await client.patch(widget(), {"metadata": {"labels": {"x": "y"}}})
        await client.create(widget("b"))
        await eventually(lambda: ("b", 1) in runs)
        await client.patch(widget(), {"spec": {"size": 2}})
        await eventually(lambda: ("a", 2) in runs)
    assert runs == [("a", 1), ("b", 1), ("a", 2)]


async def test_a_by_key_reconcile_also_hears_of_missing_objects(client, manager):
    seen = []

    async def reconcile(key, ctx):
        seen.append((key, await ctx.client.find(ConfigMap, key.name) is not None))

    key = Key(client.namespace, "a")
    async with manager(Controller.by_key(ConfigMap, reconcile)):
        await client.create(config_map())
        await eventually(lambda: seen)
        await client.delete(config_map())
        await eventually(lambda: seen[1:])
    assert seen == [(key, True), (key, False)]


async def test_an_outside_source_causes_runs_and_is_restarted(client, manager):
    reasons, starts = [], []

    async def reconcile(obj, ctx):
        reasons.append(ctx.why)

    async def doorbell():
        starts.append(1)
        if len(starts) == 1:
            raise ConnectionError("the broker is down")
        yield Key(client.namespace, "a")

    await client.create(widget())
    async with manager(Controller(Widget, reconcile, sources=[doorbell])):
        await eventually(lambda: any("the source doorbell" in why for why in reasons))
    assert len(starts) == 2


async def test_two_managers_may_share_a_controller(client, manager):
    async with manager(widgets), manager(widgets):
        await client.create(widget(size=3))
        await client.wait_for(Widget, "a", has_size(3))
    assert (await client.get(ConfigMap, "a")).data == {"size": "3"}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("has_finalizer", [False, True])
@pytest.mark.usefixtures("no_cycle_collector")
async def test_a_run_leaves_nothing_for_the_cycle_collector(client, manager, fails, has_finalizer):
    made = []

    async def reconcile(obj, ctx):
        made.extend(map(weakref.ref, (obj, ctx, ctx.client)))
        await reconcile_widget(obj, ctx)
        if fails:
            raise TerminalError("for good")

    finalize = reconcile if has_finalizer else None
    async with manager(Controller(Widget, reconcile, owns=[ConfigMap], finalize=finalize)):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
    assert made
    assert [type(each()) for each in made if each()] == []


def test_a_plain_function_is_refused():
    def reconcile(obj, ctx): ...

    with pytest.raises(TypeError, match=r"asyncio\.to_thread"):
        Controller(Widget, reconcile)
