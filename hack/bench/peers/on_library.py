"""The README's operator with a library's HTTP client in place of trimtab's, and all else the same.

The adapters leave out timeouts, proxies and new credentials, which favours the libraries.
"""

import ssl
import sys
from pathlib import Path

from examples.operators.widgets import widgets
from trimtab.controller import Manager
from trimtab.controller.client import backend
from trimtab.controller.rest.transport import Reply

LIBRARY, CREDENTIALS, *FLAGS = sys.argv[1:]
AUTHORITY, KEY_PAIR = Path(CREDENTIALS, "ca.crt"), Path(CREDENTIALS, "client.pem")


class Stream:
    is_pinged = False

    def __init__(self, chunks):
        self._chunks = chunks

    async def read(self):
        return bytes(await anext(self._chunks, b""))

    def close(self):
        """The server ends each watch."""


class Adapter:
    def __init__(self, target, *_):
        self.host, self._client = target.server, self.connect()

    async def send(self, request):
        headers = {"Accept": request.accept, "Content-Type": request.content_type}
        return await self.exchange(request, f"{self.host}{request.path}?{request.query}", headers)

    async def close(self):
        """The benchmark kills the program."""


class Pyqwest(Adapter):
    def connect(self):
        import pyqwest

        version = pyqwest.HTTPVersion.HTTP2 if LIBRARY == "http2" else pyqwest.HTTPVersion.HTTP1
        pair, authority = KEY_PAIR.read_bytes(), AUTHORITY.read_bytes()
        tls = {"tls_ca_cert": authority, "tls_cert": pair, "tls_key": pair}
        return pyqwest.Client(pyqwest.HTTPTransport(**tls, http_version=version, enable_otel=False))

    async def exchange(self, request, url, headers):
        if request.stream:
            return Reply(200, stream=Stream(self.chunks(url, headers)))
        reply = await self._client.execute(request.method, url, headers, request.body)
        return Reply(reply.status, reply.content)

    async def chunks(self, url, headers):
        async with self._client.stream("GET", url, headers) as reply:
            async for chunk in reply.content:
                yield chunk


class Aiohttp(Adapter):
    def connect(self):
        import aiohttp

        tls = ssl.create_default_context(cafile=AUTHORITY)
        tls.load_cert_chain(KEY_PAIR)
        connector = aiohttp.TCPConnector(ssl=tls)
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    async def exchange(self, request, url, headers):
        body = request.body or None
        reply = await self._client.request(request.method, url, headers=headers, data=body)
        if request.stream:
            return Reply(reply.status, stream=Stream(reply.content.iter_any()))
        return Reply(reply.status, await reply.read())


backend.HttpTransport = Aiohttp if LIBRARY == "aiohttp" else Pyqwest
Manager(widgets).main(FLAGS)
