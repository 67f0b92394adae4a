"""The informer against the real API server, over a network that misbehaves."""

import asyncio
import json
import random
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.controller.proxy import is_watch
from tests.controller.support import config_map, eventually
from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.controller import Client, Informer, Key
from trimtab.controller.client import listwatch

EXPIRED = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}


def is_list(request):
    return request.path.endswith("/configmaps") and not is_watch(request)


def expired_in_stream(_):
    return web.Response(text=json.dumps({"type": "ERROR", "object": EXPIRED}) + "\n")


def expired_as_status(_):
    return web.json_response(EXPIRED, status=410)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(listwatch, "_FIRST_BACKOFF", 0.002)
    monkeypatch.setattr(listwatch, "_LONGEST_BACKOFF", 0.02)


@pytest.fixture
def informing(client, proxy):
    @asynccontextmanager
    async def informing(kind=ConfigMap, **options):
        async with (
            Client(proxy.kubeconfig) as proxied,
            Informer(proxied, kind, namespace=client.namespace, **options) as informer,
        ):
            yield informer

    return informing


async def hears_of_a_new_object(client, informer, **data):
    await client.create(config_map("new", **data))
    return await eventually(lambda: informer.find(Key(client.namespace, "new")))


async def test_pitfall_01_a_silent_watch_is_replaced(client, proxy, informing, monkeypatch):
    monkeypatch.setattr(listwatch, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(listwatch, "SILENCE_MARGIN", 0.2)

    async def stay_silent(request):
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()

    silent = proxy.answer(is_watch, stay_silent)
    async with informing() as informer:
        await hears_of_a_new_object(client, informer)
    assert silent


async def test_pitfall_02_a_429_does_not_end_the_watch(client, proxy, informing):
    refused = proxy.answer(is_watch, lambda _: web.Response(status=429, text="slow down"), times=3)
    async with informing() as informer:
        await hears_of_a_new_object(client, informer)
    assert len(refused) == 3
    assert len(list(filter(is_list, proxy.requests))) == 1


async def test_pitfall_03_resets_do_not_end_the_watch(client, proxy, informing):
    reset = proxy.answer(is_watch, proxy.reset, times=15)
    async with informing() as informer:
        await hears_of_a_new_object(client, informer)
    assert len(reset) == 15


async def test_pitfall_05_an_event_may_be_of_any_size(client, informing):
    # The server escapes each of these into six bytes.
    text = "<" * 900_000
    async with informing() as informer:
        assert (await hears_of_a_new_object(client, informer, big=text)).data["big"] == text


async def test_pitfall_06_half_a_line_is_dropped(client, proxy, informing):
    cut = proxy.answer(is_watch, lambda _: web.Response(text='{"type":"ADDED","object":{"meta'))
    async with informing() as informer:
        await hears_of_a_new_object(client, informer)
    assert cut
    assert len(list(filter(is_list, proxy.requests))) == 1


async def test_pitfall_07_a_watch_starts_at_the_version_of_the_list(client, proxy, informing):
    await client.create(config_map("kept"))
    gone = await client.create(config_map("gone"))
    await client.delete(gone)
    async with informing():
        watch = await eventually(lambda: next(filter(is_watch, proxy.requests), None))
    assert int(watch.query["resourceVersion"]) > int(gone.metadata.resource_version)


async def test_pitfall_08_it_is_synced_after_the_last_page(client, proxy, informing, monkeypatch):
    monkeypatch.setattr(listwatch, "PAGE_SIZE", 2)
    for name in "abcde":
        await client.create(config_map(name))
    async with informing() as informer:
        assert [each.name for each in informer.list()] == list("abcde")
    assert len(list(filter(is_list, proxy.requests))) == 3


async def test_a_lost_page_token_starts_the_list_again(client, proxy, informing, monkeypatch):
    monkeypatch.setattr(listwatch, "PAGE_SIZE", 2)
    for name in "abc":
        await client.create(config_map(name))
    lost = proxy.answer(lambda request: "continue" in request.query, expired_as_status)
    async with informing() as informer:
        assert [each.name for each in informer.list()] == list("abc")
    assert lost


async def test_pitfall_09_a_refusal_is_not_read_as_events(client, proxy, informing):
    status = json.dumps({"kind": "Status", "code": 503, "message": "down"}, indent=2)
    refused = proxy.answer(is_watch, lambda _: web.Response(status=503, text=status))
    changes = []
    async with informing() as informer:
        informer.subscribe(lambda old, new: changes.append(new.name))
        await hears_of_a_new_object(client, informer)
    assert refused
    assert changes == ["new"]


@pytest.mark.parametrize(
    ("items", "count"), [(None, 0), ([{"metadata": {"name": "p"}, "spec": {"volumes": None}}], 1)]
)
async def test_pitfall_11_null_lists_and_missing_fields_are_read(proxy, informing, items, count):
    page = {"metadata": {"resourceVersion": "1"}, "items": items}
    proxy.answer(lambda request: request.path.endswith("/pods"), lambda _: web.json_response(page))
    proxy.flowing.clear()
    async with informing(Pod) as informer:
        assert len(informer.list()) == count


async def test_a_bookmark_moves_the_place_to_resume(client, proxy, informing):
    async def bookmark(_):
        made = await client.create(config_map("skipped"))
        versions.append(made.metadata.resource_version)
        event = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": versions[0]}}}
        return web.Response(text=json.dumps(event) + "\n")

    versions = []
    proxy.answer(is_watch, bookmark)
    async with informing() as informer:
        await eventually(lambda: proxy.open_watches)
        assert informer.list() == []
    assert proxy.requests[-1].query["resourceVersion"] == versions[0]


@pytest.mark.parametrize("expire", [expired_in_stream, expired_as_status])
async def test_a_relist_tells_what_was_missed(client, proxy, informing, expire):
    for name in ("deleted", "replaced", "same"):
        await client.create(config_map(name, v="old"))
    changes = []
    proxy.flowing.clear()
    async with informing() as informer:
        await eventually(lambda: proxy.open_watches)
        informer.subscribe(
            lambda *pair: changes.append([o and (o.name, o.data["v"]) for o in pair])
        )
        changes.clear()
        await client.delete(config_map("deleted"))
        await client.delete(config_map("replaced"))
        await client.create(config_map("replaced", v="new"))
        proxy.answer(is_watch, expire)
        proxy.cut_watches()
        await eventually(lambda: len(changes) >= 3)
    assert changes == [
        [("deleted", "old"), None],
        [("replaced", "old"), None],
        [None, ("replaced", "new")],
    ]


@pytest.mark.parametrize("seed", range(4))
async def test_handlers_and_indexes_end_equal_to_the_server(client, proxy, informing, seed):
    """Whatever is cut, delayed or expired, each change continues the one before it."""
    dice, replica, breaks = random.Random(seed), {}, []

    def handler(old, new):
        name = (old or new).name
        held = replica.pop(name, None)
        if (held and held.metadata.uid) != (old and old.metadata.uid):
            breaks.append((held, old))
        if held and new and int(new.data["step"]) <= int(held.data["step"]):
            breaks.append((held, new))
        if new:
            replica[name] = new

    indexes = {"parity": lambda each: [str(int(each.data["step"]) % 2)]}
    async with informing(labels="on=yes", indexes=indexes) as informer:
        informer.subscribe(handler)
        informer.list(fields={"parity": "0"})
        for step in range(60):
            labels = {"on": dice.choice(["yes", "yes", "no"])}
            obj, roll = config_map(dice.choice("abcd"), labels, step=str(step)), dice.random()
            await (client.delete(obj, missing_ok=True) if roll < 0.25 else client.apply(obj))
            if dice.random() < 0.25:
                proxy.answer(is_watch, dice.choice([expired_in_stream, proxy.reset]))
                proxy.cut_watches()
            (proxy.flowing.set if dice.random() < 0.6 else proxy.flowing.clear)()
        proxy.flowing.set()
        stored = {c.name: c.data for c in await client.list(ConfigMap, labels="on=yes")}
        await eventually(lambda: {name: each.data for name, each in replica.items()} == stored)
        assert {each.name: each.data for each in informer.list()} == stored
        for parity in (0, 1):
            expected = [name for name, data in stored.items() if int(data["step"]) % 2 == parity]
            assert [c.name for c in informer.list(fields={"parity": str(parity)})] == expected
    assert breaks == []


async def test_each_reader_gets_its_own_copy(client, informing):
    async with informing() as informer:
        (await hears_of_a_new_object(client, informer, v="1")).data["v"] = "changed"
        assert informer.list()[0].data == {"v": "1"}
