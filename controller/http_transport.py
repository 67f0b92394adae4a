"""The transport to a real server."""

import ipaddress
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from urllib.parse import quote, urlencode

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from trimtab.controller.clock import Clock
from trimtab.controller.credentials import Credentials, Identity
from trimtab.controller.errors import ConfigError, ConnectionFailed, TrimtabError
from trimtab.controller.kubeconfig import Target
from trimtab.controller.transport import Reply, Request

_CONNECT_SECONDS = 10


class HttpTransport:
    def __init__(self, target: Target, clock: Clock, user_agent: str) -> None:
        self._server = target.server
        try:
            url = URL(target.server)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise ConfigError(f"the kubeconfig's server {target.server!r} is not an HTTP address")
        self.host = f"{url.host}:{url.port}"
        self._proxy = target.cluster.get("proxy-url") or proxy_from_environment(url)
        if self._proxy and self._proxy.startswith("socks"):
            raise ConfigError("a SOCKS proxy is not supported; use an HTTP proxy")
        self._server_name = target.cluster.get("tls-server-name") if url.scheme == "https" else None
        self._credentials = Credentials(target, clock)
        self._user_agent = user_agent
        self._pools: dict[str, aiohttp.ClientSession] = {}

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[Reply]:
        identity = await self._credentials.current()
        response = await self._send(request, identity)
        if response.status == 401:
            response.close()
            response = await self._send(request, await self._credentials.current(refused=identity))
        try:
            retry_after = response.headers.get("Retry-After", "")
            warnings = response.headers.getall("Warning", ())
            yield Reply(response.status, _Chunks(response, self._failure), retry_after, warnings)
        finally:
            response.release()

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()

    async def _send(self, request: Request, identity: Identity) -> aiohttp.ClientResponse:
        query = _query(*request.query.items())
        body = _FencedBody(request) if request.body else None
        try:
            return await self._pool(request).request(
                request.method,
                URL(f"{self._server}{request.path}{query}", encoded=True),
                data=body,
                headers=[("Accept", request.accept), *identity.headers],
                ssl=identity.tls,
                server_hostname=self._server_name,
                proxy=self._proxy,
                timeout=_timeout(request.timeout, request.stream),
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise (body and body.refusal) or self._failure(error) from error

    def _pool(self, request: Request) -> aiohttp.ClientSession:
        # Watches hold their connections, and a lease cannot wait behind a burst of writes.
        name = "unbounded" if request.stream or "/leases" in request.path else "bounded"
        if name not in self._pools:
            self._pools[name] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=100 if name == "bounded" else 0),
                headers={"User-Agent": self._user_agent},
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._pools[name]

    def _failure(self, error: Exception) -> ConnectionFailed:
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, aiohttp.ClientSSLError):
            cause = f"TLS failed: {getattr(error, 'certificate_error', None) or error.os_error}"
        elif isinstance(error, OSError) and (error.errno or 0) > 0:
            cause = os.strerror(error.errno or 0).lower()
        else:
            cause = str(error) or type(error).__name__
        return ConnectionFailed(f"no answer from {self._server}: {cause}")


@lru_cache(maxsize=256)
def _query(*pairs: tuple[str, str]) -> str:
    return f"?{urlencode(pairs, quote_via=quote)}" if pairs else ""


@lru_cache(maxsize=64)
def _timeout(seconds: float | None, is_stream: bool) -> aiohttp.ClientTimeout:
    total, between = (None, seconds) if is_stream else (seconds, None)
    return aiohttp.ClientTimeout(total=total, sock_read=between, sock_connect=_CONNECT_SECONDS)


class _Chunks:
    def __init__(
        self, response: aiohttp.ClientResponse, failure: Callable[[Exception], Exception]
    ) -> None:
        self._content = response.content
        self._failure = failure

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise self._failure(error) from error
        if not chunk:
            raise StopAsyncIteration
        return chunk


class _FencedBody(aiohttp.BytesPayload):
    """Checks the fence after the waits for credentials, a pool slot and a handshake."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.body, content_type=request.content_type)
        self._fence = request.fence
        self.refusal: TrimtabError | None = None

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        try:
            if self._fence:
                self._fence()
        except TrimtabError as error:
            self.refusal = error
            raise
        await super().write_with_length(writer, content_length)


def proxy_from_environment(server: URL) -> str | None:
    """As Go chooses one: NO_PROXY may hold address ranges, and loopback is never proxied."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name, "")

    proxy = variable(f"{server.scheme}_proxy")
    exceptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or any(_covers(each.strip(), server) for each in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, server: URL) -> bool:
    host = server.host or ""
    exception = exception.removesuffix(f":{server.port}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception, strict=False)
    except ValueError:
        domain = exception.lstrip("*.")
        return exception == "*" or bool(domain and f".{host}".endswith(f".{domain}"))
