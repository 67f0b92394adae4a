"""Watches as WebSockets: on the real server, through proxies, and frame by frame."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

import pytest
from aiohttp import web

from tests.controller.proxy import is_watch, write_kubeconfig
from tests.controller.rest.test_http import HANG_UP, Script, serving
from tests.controller.support import config_map, eventually, logged
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import Client, ConnectionFailed, Informer, Key
from trimtab.controller.client import listwatch
from trimtab.controller.client.client import connection_of
from trimtab.controller.client.listwatch import Scope
from trimtab.controller.rest.http import frames
from trimtab.controller.rest.transport import Request, lines

SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
CLOSE = b"\x88\x02\x03\xe8"


@pytest.fixture
def informing(client, proxy):
    @asynccontextmanager
    async def informing():
        async with (
            Client(proxy.kubeconfig) as proxied,
            Informer(proxied, ConfigMap, namespace=client.namespace) as informer,
        ):

            async def hears_of(name):
                await client.create(config_map(name))
                await eventually(lambda: informer.find(Key(client.namespace, name)))

            yield hears_of

    return informing


def watches(proxy):
    """Whether each asked for a WebSocket, and for how many seconds."""
    found = filter(is_watch, proxy.requests)
    return [("Upgrade" in each.headers, int(each.query["timeoutSeconds"])) for each in found]


async def test_the_server_answers_pings_and_ends_the_watch_in_time(client, monkeypatch):
    monkeypatch.setattr(frames, "PING_SECONDS", 1)
    await client.create(config_map(text="é" * 300_000))
    call = Scope(ConfigMap, client.namespace).call("watch", watch="true", timeoutSeconds="4")
    async with connection_of(client).stream(call, 60) as stream:
        [event] = [line async for batch in lines(stream) for line in batch]
    assert stream.is_pinged
    assert ("é" * 300_000).encode() in event


async def test_a_stalled_watch_is_replaced_long_before_it_would_end(proxy, informing, monkeypatch):
    monkeypatch.setattr(frames, "PING_SECONDS", 1)
    monkeypatch.setattr(listwatch, "WATCH_SECONDS", (1000, 1000))
    monkeypatch.setattr(listwatch, "PINGED_WATCH_SECONDS", (2000, 2000))
    proxy.relays_upgrades = True
    async with informing() as hears_of:
        await hears_of("before")
        proxy.stall_watches()
        await hears_of("after")
    assert watches(proxy)[:2] == [(True, 1000), (True, 2000)]


async def test_watches_are_short_again_once_pings_no_longer_pass(proxy, informing):
    proxy.relays_upgrades = True
    async with informing() as hears_of:
        await hears_of("before")
        proxy.relays_upgrades = False
        proxy.cut_watches()
        await hears_of("after")
    assert [seconds >= 60 for _, seconds in watches(proxy)] == [False, True, False]


@pytest.mark.parametrize("code", [400, 403, 426, 501, 502, None])
async def test_a_proxy_that_refuses_websockets_is_no_outage(proxy, informing, logs, code):
    refuse = (lambda _: web.Response(status=code)) if code else proxy.reset
    proxy.answer(lambda request: "Upgrade" in request.headers, refuse, times=100)
    async with informing() as hears_of:
        await hears_of("before")
        assert not logged(logs, "cannot watch") + logged(logs, "unavailable")
    assert [asks for asks, _ in watches(proxy)][:2] == [True, False]


@pytest.fixture
async def watch_at(client, proxy, monkeypatch):
    """Opens one watch at a given time, and tells whether it is pinged."""
    async with Client(proxy.kubeconfig) as proxied:
        connection = connection_of(proxied)
        query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": "60"}
        call = Scope(ConfigMap, client.namespace).call("watch", **query)

        async def watch_at(second):
            monkeypatch.setattr(connection.clock, "monotonic", lambda: second)
            async with connection.stream(call, 60) as stream:
                return stream.is_pinged

        yield watch_at


async def test_a_proxy_that_refuses_websockets_is_asked_ever_more_rarely(proxy, watch_at):
    proxy.answer(lambda r: "Upgrade" in r.headers, lambda _: web.Response(status=400), times=100)
    asked = []
    for second in range(0, 2100, 50):
        proxy.requests.clear()
        assert not await watch_at(second)
        asked += [second for asks, _ in watches(proxy) if asks]
    assert asked == [0, 50, 100, 200, 400, 800, 1400, 2000]


@pytest.mark.parametrize("code", [403, 500, 503, None])
async def test_a_passing_error_costs_only_its_own_watch_the_pings(proxy, watch_at, code):
    proxy.relays_upgrades = True
    fail = (lambda _: web.Response(status=code)) if code else proxy.reset
    for second in (0, 100):
        proxy.answer(is_watch, fail, times=1)
        assert [await watch_at(second), await watch_at(second + 1)] == [False, True]


@asynccontextmanager
async def stream_of(handle, tmp_path):
    async with (
        serving(handle) as address,
        Client(write_kubeconfig(tmp_path / "config", f"http://{address}")) as client,
    ):
        request = Request("GET", "/", stream=True, may_upgrade=True)
        with closing((await connection_of(client).send(request, "watch")).stream) as stream:
            yield stream


async def all_of(stream):
    return [line async for batch in lines(stream) for line in batch]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
async def test_each_message_is_a_line_however_it_is_cut(tmp_path, size):
    sent = SWITCH + b"\x81\x02a\n" + b"\x01\x01b" + b"\x8a\x00" + b"\x80\x01c"
    sent += b"\x81\x7e\x00\xc8" + b"d" * 200 + b"\x81\x7f" + (3).to_bytes(8) + b"eee" + CLOSE
    parts = [sent[start : start + size] for start in range(0, len(sent), size)]
    async with stream_of(Script(parts), tmp_path) as stream:
        assert await all_of(stream) == [b"a", b"bc", b"d" * 200, b"eee"]


@pytest.mark.parametrize(
    ("rest", "problem"),
    [([b"\x81\x05ab", HANG_UP], "closed the connection"), ([b"\x81\x81maskx"], "is masked")],
)
async def test_a_broken_websocket_is_an_error(tmp_path, rest, problem):
    async with stream_of(Script([SWITCH, *rest]), tmp_path) as stream:
        with pytest.raises(ConnectionFailed, match=problem):
            await all_of(stream)


async def test_a_proxys_ping_is_answered(tmp_path):
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(SWITCH + b"\x89\x02hi")
        pong = await reader.readexactly(8)
        echo = bytes(a ^ b for a, b in zip(pong[6:], pong[2:4], strict=True))
        writer.write(b"\x81\x04" + pong[:2] + echo + CLOSE)

    async with stream_of(handle, tmp_path) as stream:
        assert await all_of(stream) == [b"\x8a\x82hi"]


async def test_a_blocked_loop_is_not_taken_for_a_stall(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "PING_SECONDS", 0.3)

    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(SWITCH)
        await reader.readexactly(6)
        time.sleep(1.5)
        await reader.readexactly(6)
        writer.write(b"\x81\x05alive" + CLOSE)
        await asyncio.Event().wait()

    async with stream_of(handle, tmp_path) as stream:
        assert await all_of(stream) == [b"alive"]
