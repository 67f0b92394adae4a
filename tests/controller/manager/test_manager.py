"""A manager's start and stop, its probes, its metrics and its warnings."""

import asyncio
import time

import pytest
from aiohttp import web

from tests.controller.proxy import is_watch
from tests.controller.support import (
    GROUP,
    Widget,
    WidgetStatus,
    config_map,
    event_about,
    eventually,
    fetch,
    free_address,
    has_size,
    install,
    logged,
    metrics_at,
    widget,
    widgets,
)
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Event, Secret
from trimtab.apis.rbac.v1 import PolicyRule, Role, RoleBinding, RoleRef, Subject
from trimtab.controller import Client, ConfigError, Controller, Manager
from trimtab.controller.manager import lifecycle
from trimtab.controller.reconcile import diagnostics
from trimtab.controller.testing import ControlPlane


async def grant(client, user, *resources):
    metadata = ObjectMeta(name="granted")
    rule = PolicyRule(api_groups=["", GROUP], resources=list(resources), verbs=["*"])
    await client.apply(Role(metadata=metadata, rules=[rule]))
    reference = RoleRef(api_group="rbac.authorization.k8s.io", kind="Role", name="granted")
    subject = Subject(kind="User", name=user)
    await client.apply(RoleBinding(metadata=metadata, role_ref=reference, subjects=[subject]))


async def status_of(address, path):
    return (await fetch(address, path))[0]


async def test_a_stop_lets_the_run_in_progress_finish_and_begins_no_other(client, manager, logs):
    began, may_end = asyncio.Event(), asyncio.Event()

    async def reconcile(obj, ctx):
        began.set()
        await may_end.wait()
        obj.status = WidgetStatus(size=1)

    for name in "ab":
        await client.create(widget(name))
    async with manager(Controller(Widget, reconcile, workers=1)) as running:
        await began.wait()
        running.stop()
        await eventually(lambda: logged(logs, "stopping"))
        may_end.set()
    assert [each.status is not None for each in await client.list(Widget)] == [True, False]


async def test_a_run_that_outlasts_the_grace_is_cancelled(client, manager, logs, monkeypatch):
    monkeypatch.setattr(lifecycle, "DRAIN_SECONDS", 0.01)
    began = asyncio.Event()

    async def reconcile(obj, ctx):
        began.set()
        await asyncio.Event().wait()

    await client.create(widget())
    async with manager(Controller(Widget, reconcile)):
        await began.wait()
    assert logged(logs, "did not end in time")[0]["objects"] == [f"{client.namespace}/a"]


async def test_a_service_that_fails_stops_the_manager(manager):
    async def service(client):
        raise LookupError((await client.request("GET", "/version"))["major"])

    with pytest.raises(LookupError, match="1"):
        await manager(widgets, service).run()


async def test_a_port_in_use_is_named(manager):
    address = free_address()
    async with manager(health_address=address):
        with pytest.raises(ConfigError, match=f"cannot serve .* on {address}"):
            await manager(health_address=address).run()


def test_wrong_settings_are_refused_where_they_are_written():
    with pytest.raises(ConfigError, match="2 controllers are called widget"):
        Manager(widgets, widgets)
    with pytest.raises(ConfigError, match="HOST:PORT"):
        Manager(widgets, metrics_address="8080")
    with pytest.raises(TypeError, match="takes a list"):
        Manager(widgets, namespaces="default")


async def test_pitfall_04_a_missing_role_is_reported_and_outlasted(plane, client, manager, logs):
    address, user = free_address(), f"{client.namespace}-user"
    await client.create(widget())
    async with manager(widgets, kubeconfig=plane.kubeconfig_for(user), health_address=address):
        assert await status_of(address, "/healthz") == 200
        status, text = await fetch(address, "/readyz")
        assert status == 500
        assert 'cannot list resource "widgets"' in text
        assert await status_of(address, "/readyz?exclude=caches") == 200
        assert len(logged(logs, "cannot watch")) == 2
        await grant(client, user, "widgets", "widgets/status", "widgets/finalizers", "configmaps")
        await client.wait_for(Widget, "a", has_size(1))
        assert "[+]caches ok" in (await fetch(address, "/readyz?verbose"))[1]


async def test_pitfall_17_a_forbidden_read_fails_at_once_and_by_name(plane, client, manager, logs):
    async def reconcile(obj, ctx):
        await ctx.client.get(Secret, "s")

    user = f"{client.namespace}-user"
    await grant(client, user, "widgets")
    await client.create(widget())
    async with manager(Controller(Widget, reconcile), kubeconfig=plane.kubeconfig_for(user)):
        failure, *_ = await eventually(lambda: logged(logs, "the reconcile failed"))
    assert 'cannot get resource "secrets"' in failure["error"]
    assert f'namespace "{client.namespace}"' in failure["error"]


async def test_pitfall_02_a_dead_informer_fails_both_probes(client, manager, proxy, clocks, logs):
    address = free_address()
    async with manager(widgets, kubeconfig=proxy.kubeconfig, health_address=address):
        await eventually(lambda: proxy.open_watches == 2)
        proxy.answer(lambda _: True, lambda _: web.Response(status=429), times=10_000)
        proxy.cut_watches()
        await eventually(lambda: logged(logs, "unavailable"))
        assert await status_of(address, "/healthz") == 200
        clocks[0].skip(120)
        assert [await status_of(address, path) for path in ("/healthz", "/readyz")] == [500, 500]

        async def is_healthy():
            return await status_of(address, "/healthz") == 200

        proxy.intercept = None
        await eventually(is_healthy)


async def test_an_outage_logs_a_summary_and_is_made_up_for(client, manager, proxy, logs):
    names = [f"w{number}" for number in range(20)]
    for name in names:
        await client.create(widget(name))
    down = proxy.answer(lambda r: r.method == "PATCH", lambda _: web.Response(status=503), 10_000)
    async with manager(widgets, kubeconfig=proxy.kubeconfig):
        await eventually(lambda: len(down) > 2 * len(names))
        proxy.intercept = None
        for name in names:
            await client.wait_for(Widget, name, has_size(1))
    complaints = [line["event"] for line in logs if line["log_level"] != "info"]
    assert set(complaints) == {"the API server is unavailable"}
    assert len(complaints) < 5


async def test_a_server_that_is_starting_is_not_blamed_for_each_kind(client, manager, proxy, logs):
    codes = iter([503, 503, 403, 403, 403, 403])
    async with manager(widgets, kubeconfig=proxy.kubeconfig):
        await eventually(lambda: proxy.open_watches == 2)
        answered = proxy.answer(is_watch, lambda _: web.Response(status=next(codes)), 6)
        proxy.cut_watches()
        await eventually(lambda: len(answered) == 6 and proxy.open_watches == 2)
    assert {e["event"] for e in logs if e["log_level"] != "info"} == {
        "the API server is unavailable"
    }


async def test_a_role_that_is_withdrawn_is_logged_once_and_made_up_for(
    client, manager, proxy, logs
):
    names = [f"w{number}" for number in range(20)]
    for name in names:
        await client.create(widget(name))
    denial = {"kind": "Status", "code": 403, "message": 'configmaps is forbidden: User "a" cannot'}
    refused = proxy.answer(
        lambda r: r.method == "PATCH", lambda _: web.json_response(denial, status=403), 10_000
    )
    async with manager(widgets, kubeconfig=proxy.kubeconfig):
        await eventually(lambda: len(refused) > 2 * len(names))
        proxy.intercept = None
        for name in names:
            await client.wait_for(Widget, name, has_size(1))
    assert 0 < [line["event"] for line in logs].count("the reconcile failed") < 5


async def test_work_goes_on_after_the_api_server_restarts():
    with ControlPlane() as plane:
        async with Client(plane.kubeconfig) as client:
            await install(client, Widget)
            async with Manager(widgets, kubeconfig=plane.kubeconfig):
                await client.create(widget())
                await client.wait_for(Widget, "a", has_size(1))
                plane.stop_apiserver()
                await asyncio.to_thread(plane.start_apiserver)
                await asyncio.to_thread(plane.kubectl, "delete", "configmap", "a", "--wait=false")
                assert (await client.wait_for(ConfigMap, "a")).data == {"size": "1"}


async def test_metrics_have_the_names_of_controller_runtime(client, manager):
    async def reconcile(obj, ctx):
        if ctx.why != "a retry":
            raise RuntimeError("once")

    async def counted():
        found = await metrics_at(address)
        return found["controller_runtime_reconcile_total", "widget", "success"] and found

    address = free_address()
    async with manager(Controller(Widget, reconcile, workers=3), metrics_address=address):
        await client.create(widget())
        found = await eventually(counted)
    expected = {
        ("controller_runtime_reconcile_total", "widget", "error"): 1,
        ("controller_runtime_reconcile_errors_total", "widget"): 1,
        ("controller_runtime_terminal_reconcile_errors_total", "widget"): 0,
        ("controller_runtime_reconcile_panics_total", "widget"): 1,
        ("controller_runtime_reconcile_timeouts_total", "widget"): 0,
        ("controller_runtime_reconcile_time_seconds_count", "widget"): 2,
        ("controller_runtime_max_concurrent_reconciles", "widget"): 3,
        ("controller_runtime_active_workers", "widget"): 0,
        ("workqueue_depth", "widget", "widget", "0"): 0,
        ("workqueue_adds_total", "widget", "widget"): 2,
        ("workqueue_retries_total", "widget", "widget"): 1,
        ("workqueue_queue_duration_seconds_count", "widget", "widget"): 2,
        ("workqueue_work_duration_seconds_count", "widget", "widget"): 2,
        ("workqueue_unfinished_work_seconds", "widget", "widget"): 0,
        ("workqueue_longest_running_processor_seconds", "widget", "widget"): 0,
    }
    assert {name: found.get(name) for name in expected} == expected
    assert any(name[:2] == ("rest_client_requests_total", "200") for name in found)


async def test_repeated_events_are_counted_and_a_flood_is_merged(client, manager):
    async def reconcile(obj, ctx):
        for number in range(100):
            ctx.event("Same", "again")
            ctx.event("Varied", f"number {number}", warning=True)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        assert (await event_about(client, "a", "Same")).count == 100
    varied = await client.list(Event, fields={"reason": "Varied"})
    assert sorted(each.count for each in varied) == [1] * 10 + [90]


async def test_a_hot_loop_is_named(client, manager, logs):
    async def reconcile(obj, ctx):
        obj.status = WidgetStatus(note=ctx.now().isoformat())

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        (warning,) = await eventually(lambda: logged(logs, "a hot loop"))
    assert (warning["target"], warning["field"]) == (f"Widget {client.namespace}/a", "status.note")


async def test_a_hot_loop_over_many_fields_is_named_once(client, manager, logs):
    runs = []

    async def reconcile(obj, ctx):
        runs.append(ctx.why)
        await ctx.client.patch(obj, {"data": dict.fromkeys("xyz", str(min(len(runs), 30)))})

    async with manager(Controller(ConfigMap, reconcile)):
        await client.create(config_map())
        await eventually(lambda: len(runs) > 30)
    assert [each["field"] for each in logged(logs, "a hot loop")] == ["data.x"]


async def test_a_fight_is_named(client, manager, logs):
    async with manager(widgets):
        await client.create(widget())
        while not logged(logs, "a fight"):
            await client.wait_for(ConfigMap, "a", lambda each: each.data["size"] == "1")
            await client.patch(config_map(), {"data": {"size": "theirs"}})
    (warning,) = logged(logs, "a fight")
    assert (warning["target"], warning["field"]) == (f"ConfigMap {client.namespace}/a", "data.size")


async def test_following_many_edits_is_no_hot_loop(client, manager, logs):
    async with manager(widgets):
        for size in range(1, 25):
            await client.apply(widget(size=size))
            await client.wait_for(Widget, "a", has_size(size))
    assert logged(logs, "a hot loop") + logged(logs, "a fight") == []


async def test_a_reconcile_that_blocks_the_loop_is_named(client, manager, logs, monkeypatch):
    monkeypatch.setattr(diagnostics, "BLOCKING_SECONDS", 0.05)

    async def reconcile(obj, ctx):
        time.sleep(0.06)

    async with manager(Controller(Widget, reconcile)):
        await client.create(widget())
        (warning,) = await eventually(lambda: logged(logs, "blocked the loop"))
    assert warning["object"] == f"{client.namespace}/a"
    assert "to_thread" in warning["fix"]
