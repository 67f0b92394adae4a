"""A network between a client and the real API server that a test can make misbehave."""

import asyncio
import json
import ssl
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL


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

    def __init__(self, plane, directory):
        self.kubeconfig = directory / "proxied"
        self.requests = []
        self.intercept = None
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

    async def _send(self, request):
        headers = {k: v for k, v in request.headers.items() if k in ("Accept", "Content-Type")}
        url = URL(self._plane.url + request.raw_path, encoded=True)
        body = await request.content.read() or None
        return await self._session.request(
            request.method, url, data=body, headers=headers, ssl=self._tls
        )
