"""The HTTP transport, against servers that say exactly what a test gives them."""

import asyncio
import gzip
import ssl
import weakref
from contextlib import asynccontextmanager, closing, suppress

import pytest
import uvloop

from tests.controller.proxy import write_kubeconfig
from tests.controller.support import eventually
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import Client, ConfigError, ConnectionFailed, NotLeader
from trimtab.controller.client.client import connection_of
from trimtab.controller.rest.tls import load_key_pair
from trimtab.controller.rest.transport import Request, text_lines
from trimtab.controller.tasks import cancel
from trimtab.controller.webhooks.pki import issue, new_authority

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
ZIPPED = gzip.compress(b"hello", mtime=0)
HANG_UP = object()


@asynccontextmanager
async def serving(handle, tls=None):
    tasks = []

    async def accept(reader, writer):
        tasks.append(asyncio.current_task())
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            await handle(reader, writer)

    server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


class Script:
    """Answers each request with the next of `replies`: a list of parts, which may be events."""

    def __init__(self, *replies):
        self.replies, self.heads, self.connections = list(replies), [], 0
        self.asked, self.left = asyncio.Event(), asyncio.Event()

    async def __call__(self, reader, writer):
        self.connections += 1
        try:
            while True:
                self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                self.asked.set()
                for part in self.replies.pop(0):
                    if part is HANG_UP:
                        return
                    if isinstance(part, asyncio.Event):
                        await part.wait()
                    else:
                        writer.write(part)
                        await writer.drain()
                        await asyncio.sleep(0)
        finally:
            self.left.set()


@pytest.fixture
def talking(tmp_path):
    @asynccontextmanager
    async def talking(script, server="http://{}", **options):
        async with serving(script) as place:
            config = write_kubeconfig(tmp_path / "config", server.format(place), **options)
            async with Client(config) as client:
                yield client

    return talking


def send(client, method="GET", **options):
    return connection_of(client).transport.send(Request(method, "/", **options))


@pytest.mark.parametrize("bytewise", [False, True])
@pytest.mark.parametrize(
    ("reply", "ending", "connections"),
    [
        (HELLO, [], 1),
        (CHUNKED + b"2\r\nhe\r\n3;a=b\r\nllo\r\n0\r\nTrailer: x\r\n\r\n", [], 1),
        (b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + HELLO, [], 1),
        (OK + b"content-encoding: gzip\r\nCONTENT-LENGTH: 25\r\n\r\n" + ZIPPED, [], 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", [], 2),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", [HANG_UP], 2),
    ],
)
async def test_a_reply_however_framed(talking, reply, ending, connections, bytewise):
    parts = [bytes([each]) for each in reply] if bytewise else [reply]
    async with talking(script := Script(parts + ending, parts + ending)) as client:
        assert [await client.request("POST", "/") for _ in range(2)] == ["hello"] * 2
    assert script.connections == connections


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "the server closed the connection"),
        (HELLO[:-1], "the server closed the connection"),
        (CHUNKED + b"5\r\nhello\r\n", "the server closed the connection"),
        (b"SSH-2.0-OpenSSH\r\n", "the reply is not HTTP"),
        (OK + b"A: " + b"a" * 2**21, "headers do not end"),
        (OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nhello", "gzip is damaged"),
    ],
    ids=range(6),
)
async def test_a_broken_reply_is_no_answer(talking, reply, cause):
    async with talking(Script([reply, HANG_UP])) as client:
        with pytest.raises(ConnectionFailed, match=cause):
            await client.request("GET", "/")


async def test_the_reply_to_head_has_no_body(talking):
    async with talking(Script([HELLO[:-5]], [HELLO])) as client:
        assert [await client.request(each, "/") for each in ("HEAD", "GET")] == ["", "hello"]


async def test_only_a_read_is_repeated_when_a_kept_connection_was_closed(talking):
    async with talking(script := Script([HELLO], [HANG_UP], [HELLO], [HANG_UP])) as client:
        assert [await client.request("GET", "/") for _ in range(2)] == ["hello"] * 2
        with pytest.raises(ConnectionFailed):
            await client.request("POST", "/")
    assert [head.split()[0] for head in script.heads] == ["GET", "GET", "GET", "POST"]


async def test_a_reply_that_nobody_waits_for_is_never_taken_for_another(talking):
    late, unasked = asyncio.Event(), asyncio.Event()
    wrong = HELLO.replace(b"hello", b"wrong")
    async with talking(script := Script([late, wrong], [HELLO, unasked, wrong], [HELLO])) as client:
        abandoned = asyncio.create_task(client.request("POST", "/"))
        await script.asked.wait()
        abandoned.cancel()
        late.set()
        await script.left.wait()
        script.left.clear()
        assert await client.request("POST", "/") == "hello"
        unasked.set()
        await script.left.wait()
        assert await client.request("POST", "/") == "hello"


async def test_silence_ends_a_request_and_a_stream(talking):
    async with talking(Script([HELLO], [HELLO[:-1]], [CHUNKED])) as client:
        await send(client)
        with pytest.raises(ConnectionFailed, match="timed out"):
            await send(client, timeout=0.01)
        stream = (await send(client, stream=True)).stream
        stream.longest_silence = 0.01
        with pytest.raises(ConnectionFailed, match="timed out"):
            await stream.read()


async def test_an_idle_connection_is_closed(talking, monkeypatch):
    monkeypatch.setattr("trimtab.controller.rest.http.transport._IDLE_SECONDS", 0.01)
    async with talking(script := Script([HELLO], [HELLO])) as client:
        await send(client)
        await script.left.wait()
        assert (await send(client, "POST")).body == b"hello"
    assert script.connections == 2


@pytest.mark.usefixtures("no_cycle_collector")
async def test_a_closed_connection_does_not_wait_for_the_cycle_collector(talking):
    async with talking(Script([HELLO])) as client:
        await send(client)
        [wire] = map(weakref.ref, connection_of(client).transport._idle)
    await eventually(lambda: wire() is None, timeout=10)


async def test_a_stream_that_is_not_read_holds_back_the_server_and_loses_nothing(talking):
    chunks = [b"10000\r\n" + b"a" * 2**16 + b"\r\n"] * 200
    async with talking(Script([CHUNKED, *chunks, b"0\r\n\r\n"], [HELLO])) as client:
        with closing((await send(client, stream=True)).stream) as stream:
            while stream.wire.transport.is_reading():
                await asyncio.sleep(0)
            sizes = []
            while chunk := await stream.read():
                sizes.append(len(chunk))
        assert sum(sizes) == 200 * 2**16 and max(sizes) < 2**21
        assert (await send(client)).body == b"hello"


async def test_a_fenced_request_is_not_sent(talking):
    def fence():
        raise NotLeader("no")

    async with talking(script := Script([HELLO])) as client:
        with pytest.raises(NotLeader):
            await send(client, "DELETE", fence=fence)
        await send(client)
    assert [head.split()[0] for head in script.heads] == ["GET"]


async def test_text_cannot_add_to_a_request(talking):
    async with talking(script := Script([HELLO]), "http://me:p%40ss@{}/k8s/c-1/") as client:
        await client.request("GET", "/a b\r\nX: é?q=\r\n")
        with pytest.raises(ValueError, match="not an HTTP method"):
            await client.request("GET /\r\n", "/")
    assert script.heads[0].startswith("GET /k8s/c-1/a%20b%0D%0AX:%20%C3%A9?q=%0D%0A HTTP/1.1\r\n")
    assert "\r\nAuthorization: Basic bWU6cEBzcw==\r\n" in script.heads[0]
    async with talking(Script(), user={"token": "a\r\nX: y"}) as client:
        with pytest.raises(ConfigError, match="Authorization has a control character"):
            await client.request("GET", "/")


@pytest.mark.parametrize("server", ["ftp://a", "https://a..b", "https://"])
def test_a_server_that_is_no_address_is_named(tmp_path, server):
    with pytest.raises(ConfigError, match="is not an HTTP address"):
        Client(write_kubeconfig(tmp_path / "config", server))


async def test_a_proxy_is_told_the_whole_address_or_may_refuse(tmp_path):
    refusal = b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"
    async with serving(script := Script([HELLO], [refusal])) as place:
        through = {"proxy-url": f"http://me:p%40ss@{place}"}
        async with Client(write_kubeconfig(tmp_path / "a", "http://127.0.0.1:1", **through)) as c:
            assert await c.request("GET", "/version") == "hello"
        async with Client(write_kubeconfig(tmp_path / "b", "https://[::1]:1", **through)) as c:
            with pytest.raises(ConnectionFailed, match=f"http://{place} refused with HTTP 407"):
                await c.request("GET", "/version")
    targets = [head.split()[1] for head in script.heads]
    assert targets == ["http://127.0.0.1:1/version", "[::1]:1"]
    assert all("\r\nProxy-Authorization: Basic bWU6cEBzcw==\r\n" in head for head in script.heads)


@pytest.mark.parametrize("loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_real_server_is_reached_through_a_tunnel(plane, tmp_path, monkeypatch, scheme, loop):
    authority, tls, tunnels = new_authority("proxies"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    own = issue(authority, "proxy", hosts=["localhost"])
    load_key_pair(tls, own.certificate, own.key)
    (tmp_path / "roots").write_bytes(authority.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots"))

    async def pipe(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        onward = await asyncio.open_connection("127.0.0.1", int(plane.url.rpartition(":")[2]))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with closing(onward[1]):
            await asyncio.gather(pipe(reader, onward[1]), pipe(onward[0], writer))

    async def main():
        async with serving(tunnel, tls if scheme == "https" else None) as place:
            pem = str(plane.directory / "pki/admin.pem")
            cluster = {
                "proxy-url": f"{scheme}://{place.replace('127.0.0.1', 'localhost')}",
                "certificate-authority": str(plane.directory / "pki/ca.crt"),
            }
            user = {"client-certificate": pem, "client-key": pem}
            async with Client(write_kubeconfig(tmp_path / "c", plane.url, user, **cluster)) as c:
                return await c.get(Namespace, "kube-system")

    with asyncio.Runner(loop_factory=loop) as runner:
        assert runner.run(main()).name == "kube-system"
    assert tunnels == [plane.url.removeprefix("https://")]


async def test_a_handshake_outlasts_a_cancelled_request_and_serves_the_next(talking, monkeypatch):
    async with talking(script := Script([HELLO])) as client:
        transport, begun, may_end = (
            connection_of(client).transport,
            asyncio.Event(),
            asyncio.Event(),
        )
        connect = transport._route.connect

        async def slowly(tls):
            begun.set()
            await may_end.wait()
            return await connect(tls)

        monkeypatch.setattr(transport._route, "connect", slowly)
        abandoned = asyncio.create_task(send(client, "DELETE"))
        await begun.wait()
        await cancel(abandoned)
        may_end.set()
        await asyncio.gather(*transport._connecting)
        await send(client)
    assert (script.connections, [head.split()[0] for head in script.heads]) == (1, ["GET"])


@pytest.mark.parametrize("size", [1, 2, 5, 100])
async def test_lines_of_text_do_not_depend_on_the_chunks(size):
    data = "aé\n\nabc\nabcdefg\nabcdef\n".encode() + b"z\xc3"
    chunks = (data[start : start + size] for start in range(0, len(data), size))

    class Stream:
        async def read(self):
            return next(chunks, b"")

    expected = ["aé", "", "abc", "abc", "def", "g", "abc", "def", "z\ufffd"]
    assert [line async for line in text_lines(Stream(), 3)] == expected
