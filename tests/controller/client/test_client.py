"""The client, against the real API server."""

import asyncio
from contextlib import aclosing
from datetime import datetime, timedelta

import kubernetes
import kubernetes_asyncio
import pytest
from aiohttp import web

from tests.controller.proxy import write_kubeconfig
from tests.controller.support import GROUP, Widget, WidgetStatus, config_map, logged, widget
from trimtab.apis import ObjectMeta, PartialObjectMetadata, Unstructured
from trimtab.apis.core.v1 import ConfigMap, Namespace, Service
from trimtab.controller import (
    AlreadyExists,
    Client,
    Conflict,
    ConnectionFailed,
    Forbidden,
    Invalid,
    KindNotServed,
    NotFound,
    TooManyRequests,
)
from trimtab.controller.client.client import connection_of
from trimtab.controller.controlplane.ports import free_ports


async def test_an_independent_client_reads_what_was_written(plane, client):
    await client.create(config_map(text="é\n<&>"))
    with kubernetes.config.new_client_from_config(str(plane.kubeconfig)) as other:
        read = kubernetes.client.CoreV1Api(other).read_namespaced_config_map("a", client.namespace)
    assert read.data == {"text": "é\n<&>"}
    read.data["more"] = "x"
    assert (await client.update(read)).data == {"text": "é\n<&>", "more": "x"}


@pytest.mark.parametrize("package", [kubernetes, kubernetes_asyncio])
async def test_foreign_models_are_taken_as_objects_kinds_and_parts(client, package):
    sdk = package.client
    await client.create(sdk.V1ConfigMap(metadata=sdk.V1ObjectMeta(name="a"), data={"k": "v"}))
    await client.create(ConfigMap(metadata=sdk.V1ObjectMeta(name="b")))
    assert (await client.get(sdk.V1ConfigMap, "a")).data == {"k": "v"}
    assert [each.name for each in await client.list(sdk.V1ConfigMap)] == ["a", "b"]


async def test_each_refusal_has_its_type_and_names_the_object(plane, client):
    stale = await client.create(widget())
    await client.patch(stale, {"spec": {"size": 2}})
    with pytest.raises(AlreadyExists, match=f"cannot create Widget {client.namespace}/a"):
        await client.create(widget())
    with pytest.raises(Conflict):
        await client.update(stale)
    with pytest.raises(Invalid, match=r"spec\.size"):
        await client.patch(stale, {"spec": {"size": 0}})
    with pytest.raises(NotFound):
        await client.get(Widget, "b")
    assert await client.find(Widget, "b") is None
    with pytest.raises(KindNotServed, match="is its CRD installed"):
        await client.find(Unstructured.of(f"{GROUP}/v1", "Nothing"), "a")
    async with Client(plane.kubeconfig_for("nobody")) as stranger:
        with pytest.raises(Forbidden, match='cannot list resource "widgets"'):
            await stranger.list(Widget)


async def test_pitfall_15_each_patch_states_its_type(client):
    made = await client.create(widget())
    assert (await client.patch(made, {"spec": {"size": 2}})).spec.size == 2
    steps = [{"op": "replace", "path": "/spec/size", "value": 3}]
    assert (await client.patch(made, steps, type="json")).spec.size == 3

    def port(number):
        return {"spec": {"ports": [{"name": f"p{number}", "port": number}]}}

    service = await client.create(Service.from_dict({"metadata": {"name": "a"}, **port(1)}))
    assert len((await client.patch(service, port(2), type="strategic")).spec.ports) == 2
    assert len((await client.patch(service, port(3))).spec.ports) == 1


async def test_apply_owns_fields_and_takes_others_only_by_force(plane, client):
    await client.apply(config_map(a="1", b="1"))
    assert (await client.apply(config_map(a="1"))).data == {"a": "1"}
    async with Client(plane.kubeconfig, namespace=client.namespace, field_manager="rival") as rival:
        with pytest.raises(Conflict, match=r"\.data\.a"):
            await rival.apply(config_map(a="2"))
        assert (await rival.apply(config_map(a="2"), force=True)).data == {"a": "2"}


async def test_status_and_spec_are_written_apart(client):
    made = await client.create(widget())
    made.spec.size, made.status = 5, WidgetStatus(size=7)
    stored = await client.update_status(made)
    assert (stored.spec.size, stored.status.size) == (1, 7)


async def test_a_dry_run_stores_nothing(client):
    assert (await client.create(config_map(), dry_run=True)).metadata.uid
    await client.delete(await client.create(config_map()), dry_run=True)
    assert await client.find(ConfigMap, "a")


async def test_a_delete_spares_a_newer_object_of_the_name(client):
    old = await client.create(config_map())
    await client.delete(old)
    await client.create(config_map())
    with pytest.raises(NotFound):
        await client.delete(old)
    await client.delete(old, missing_ok=True)
    assert await client.find(ConfigMap, "a")


@pytest.mark.parametrize("name", ["", "..", "a/status"])
async def test_a_name_cannot_address_something_else(client, name):
    await client.create(config_map())
    with pytest.raises(ValueError, match="is not a name"):
        await client.delete(config_map(name))
    assert await client.find(ConfigMap, "a")


async def test_names_and_selectors_stay_text(client):
    await client.create(config_map())
    assert await client.find(ConfigMap, "a?watch=true#") is None
    assert await client.list(ConfigMap, fields={"metadata.name": "a,metadata.name=a"}) == []


async def test_untyped_and_partial_objects(client):
    kind = Unstructured.of(f"{GROUP}/v1", "Widget")
    await client.create(kind(metadata=ObjectMeta(name="a"), spec={"size": 4}))
    assert (await client.get(kind, "a"))["spec"] == {"size": 4}
    (partial,) = await client.list(PartialObjectMetadata.of(Widget))
    with pytest.raises(TypeError, match="patch it instead"):
        await client.update(partial)
    await client.patch(partial, {"metadata": {"labels": {"x": "y"}}})
    assert [each.spec.size for each in await client.list(Widget, labels={"x": "y"})] == [4]


async def test_a_cluster_wide_kind_ignores_the_default_namespace(client):
    assert (await client.get(Namespace, "default")).namespace == ""


async def test_a_watch_tells_what_exists_and_what_changes(client):
    await client.create(config_map())
    async with aclosing(client.watch(ConfigMap)) as events:
        assert (await anext(events)).type == "ADDED"
        await client.delete(await client.patch(config_map(), {"data": {"k": "v"}}))
        seen = [await anext(events), await anext(events)]
    assert [(e.type, e.object.data) for e in seen] == [
        ("MODIFIED", {"k": "v"}),
        ("DELETED", {"k": "v"}),
    ]


async def test_a_wait_that_times_out_shows_the_last_status(client):
    await client.patch(await client.create(widget()), {"status": {"size": 3}}, subresource="status")
    with pytest.raises(TimeoutError, match=r"its status is \{'size': 3\}"):
        await client.wait_for(Widget, "a", "Ready", timeout=2)


async def test_retry_after_is_obeyed_up_to_a_limit(client, proxy):
    def busy(_):
        return web.Response(status=429, text="Too many requests", headers={"Retry-After": "0"})

    async with Client(proxy.kubeconfig, namespace=client.namespace) as proxied:
        refused = proxy.answer(lambda request: request.method == "POST", busy, times=3)
        await proxied.create(config_map())
        assert len(refused) == 3
        proxy.answer(lambda request: True, busy, times=100)
        with pytest.raises(TooManyRequests, match="Too many requests"):
            await proxied.get(ConfigMap, "a")


@pytest.mark.parametrize(
    ("code", "body", "seconds"),
    [
        (503, '{"kind":"Status","reason":"ServiceUnavailable"}', 0.5),
        (503, "<html>A proxy is overloaded</html>", 5),
        (429, '{"kind":"Status","reason":"TooManyRequests"}', 5),
    ],
)
async def test_only_a_server_that_is_starting_is_asked_sooner_than_it_says(
    client, proxy, code, body, seconds
):
    async def note(seconds):
        waits.append(seconds)

    waits = []
    busy = web.Response(status=code, text=body, headers={"Retry-After": "5"})
    async with Client(proxy.kubeconfig, namespace=client.namespace) as proxied:
        connection_of(proxied).clock.sleep = note
        proxy.answer(lambda request: request.method == "POST", lambda _: busy)
        await proxied.create(config_map())
    assert waits == [seconds]


async def test_a_warning_of_the_server_is_logged_once(client, logs):
    await client.create(widget())
    for _ in range(2):
        await client.patch(widget(), {"spec": {"colour": "red"}})
    assert [line["warning"] for line in logged(logs, "warning")] == ['unknown field "spec.colour"']


async def test_a_request_keeps_its_whole_query(client):
    checks = await client.request("GET", "/readyz?verbose&exclude=log&exclude=ping")
    assert "[+]log excluded: ok" in checks and "[+]ping excluded: ok" in checks


async def test_logs_take_a_name_and_a_time_or_an_age(client, proxy):
    asked = proxy.answer(lambda r: r.path.endswith("/log"), lambda _: web.Response(text="a"), 2)
    async with Client(proxy.kubeconfig) as proxied:
        for since in (timedelta(seconds=1.5), datetime.fromisoformat("2020-01-01T02:00+02:00")):
            assert [line async for line in proxied.logs("p", since=since)] == ["a"]
        with pytest.raises(TypeError, match="a datetime or a timedelta, not int"):
            await anext(proxied.logs("p", since=5))
        with pytest.raises(TypeError, match="cannot get Pod: a name is text, not ConfigMap"):
            await anext(proxied.logs(config_map()))
    queries = [dict(request.query) for request in asked]
    assert queries == [{"sinceSeconds": "2"}, {"sinceTime": "2020-01-01T00:00:00Z"}]


async def test_an_unreachable_server_is_named(tmp_path):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    async with Client(write_kubeconfig(tmp_path / "config", server)) as client:
        with pytest.raises(ConnectionFailed, match=f"{server}: connection refused"):
            await client.list(ConfigMap)


async def test_watches_do_not_use_up_the_connections_of_writes(client):
    watches = [client.watch(ConfigMap) for _ in range(110)]
    waits = asyncio.gather(*map(anext, watches))
    await client.create(config_map())
    await waits
    waits = asyncio.gather(*map(anext, watches))
    await client.delete(config_map())
    assert {event.type for event in await waits} == {"DELETED"}
    for watch in watches:
        await watch.aclose()
