"""A network between a client and the real API server that a test can make misbehave."""

import asyncio
import json
import ssl
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from trimtab.controller.tasks import cancel


def write_kubeconfig(path, server, user=None, **cluster):
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "test", "user": user or {}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(json.dumps(config))
    return path


def is_watch(request):
    return "watch" in request.query


class Proxy:
    """`intercept(request)` may answer in the server's place. Clear `flowing` to delay watches."""

    _passed = ("Accept", "Content-Type", "Origin")

    def __init__(self, plane, directory):
        self.kubeconfig = directory / "proxied"
        self.requests = []
        self.intercept = None
        # Otherwise it ignores a watch's wish for a WebSocket, as some proxies do.
        self.relays_upgrades = False
        # The watches on which nothing passes any more, not even their end.
        self.stalled = set()
        self.flowing = asyncio.Event()
        self.flowing.set()
        self._plane = plane
        self._watches = set()
        self._tls = ssl.create_default_context(cafile=plane.directory / "pki/ca.crt")
        self._tls.load_cert_chain(plane.directory / "pki/admin.pem")

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        write_kubeconfig(self.kubeconfig, self.url)
        return self

    async def __aexit__(self, *_):
        self.cut_watches()
        await self._runner.cleanup()
        await self._session.close()

    @property
    def open_watches(self):
        return len(self._watches)

    def cut_watches(self):
        for transport in self._watches:
            transport.abort()

    def stall_watches(self):
        self.stalled = set(self._watches)

    def answer(self, matches, respond, times=1):
        """Let `respond(request)` answer the next requests that match."""
        answered = []

        async def intercept(request):
            if len(answered) < times and matches(request):
                answered.append(request)
                response = respond(request)
                return await response if asyncio.iscoroutine(response) else response
            return None

        self.intercept = intercept
        return answered

    async def reset(self, request):
        request.transport.abort()
        return web.Response()

    async def lose_reply(self, request):
        async with await self._send(request):
            return await self.reset(request)

    async def _handle(self, request):
        self.requests.append(request)
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        if self.relays_upgrades and "Upgrade" in request.headers:
            return await self._relay_socket(request)
        async with await self._send(request) as reply:
            passed = ("Content-Type", "Retry-After", "Warning")
            headers = {k: v for k, v in reply.headers.items() if k in passed}
            response = web.StreamResponse(status=reply.status, headers=headers)
            transport = request.transport
            try:
                if is_watch(request):
                    self._watches.add(transport)
                with suppress(ConnectionError, aiohttp.ClientError):
                    await response.prepare(request)
                    async for chunk in reply.content.iter_any():
                        if is_watch(request):
                            await self.flowing.wait()
                        await response.write(chunk)
            finally:
                self._watches.discard(transport)
            return response

    async def _relay_socket(self, request):
        """Pings pass from end to end, as they do through a load balancer."""
        transport, near = request.transport, web.WebSocketResponse(autoping=False)

        async def pass_on(source, sink):
            async for message in source:
                if transport not in self.stalled:
                    is_text = isinstance(message.data, str)
                    data = message.data.encode() if is_text else message.data
                    await sink.send_frame(data, message.type)

        url = URL(self._plane.url + request.raw_path, encoded=True)
        options = {"ssl": self._tls, "autoping": False, "max_msg_size": 0}
        try:
            far = await self._session.ws_connect(url, headers=self._headers(request), **options)
        except aiohttp.WSServerHandshakeError:
            # aiohttp has dropped the refusal's body.
            async with await self._send(request) as reply:
                headers = {k: v for k, v in reply.headers.items() if k == "Retry-After"}
                status, body = (429, b"") if reply.ok else (reply.status, await reply.read())
                return web.Response(status=status, body=body, headers=headers)
        await near.prepare(request)
        self._watches.add(transport)
        upward, downward = (asyncio.create_task(pass_on(*e)) for e in ((near, far), (far, near)))
        try:
            await asyncio.wait([upward, downward], return_when=asyncio.FIRST_COMPLETED)
            if transport in self.stalled:
                await upward
            return near
        finally:
            self._watches.discard(transport)
            self.stalled.discard(transport)
            with suppress(ConnectionError):
                await cancel(upward, downward)
            await far.close()

    def _headers(self, request):
        return {k: v for k, v in request.headers.items() if k in self._passed}

    async def _send(self, request):
        url = URL(self._plane.url + request.raw_path, encoded=True)
        body = await request.content.read() or None
        return await self._session.request(
            request.method, url, data=body, headers=self._headers(request), ssl=self._tls
        )
