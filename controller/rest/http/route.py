"""The way to a server: how a connection is made, and how a request names it."""

import asyncio
import socket
import ssl
from collections.abc import Iterable, Mapping
from typing import Any

import aiohappyeyeballs
from yarl import URL

from trimtab.controller.errors import ConfigError
from trimtab.controller.rest.credentials import basic_auth
from trimtab.controller.rest.http.proxies import proxy_from_environment
from trimtab.controller.rest.http.wire import Wire

_CONNECT_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25
# The same interval as client-go's.
_KEEP_ALIVE_SECONDS = 30


class Route:
    """`cluster` is the server's entry in the kubeconfig."""

    def __init__(self, server: str, cluster: Mapping[str, Any]) -> None:
        self.url = _http_url(server, "the kubeconfig's server")
        proxy = cluster.get("proxy-url") or proxy_from_environment(self.url)
        if proxy and proxy.startswith("socks"):
            raise ConfigError("a SOCKS proxy is not supported; use an HTTP proxy")
        self.proxy = _http_url(proxy, "the proxy") if proxy else None
        is_secure = self.proxy and self.proxy.scheme == "https"
        self._proxy_tls = ssl.create_default_context() if is_secure else None
        self.server_name = cluster.get("tls-server-name") or self.url.raw_host
        self.prefix = self.url.raw_path.rstrip("/")
        """What comes before a request's path."""
        self.headers = [("Host", self.url.host_port_subcomponent or "")]
        if self.proxy and self.url.scheme == "http":
            self.prefix = f"{self.url.origin()}{self.prefix}"
            self.headers += basic("Proxy-Authorization", self.proxy)

    async def connect(self, tls: ssl.SSLContext) -> Wire:
        async with asyncio.timeout(_CONNECT_SECONDS):
            if self.proxy is None:
                return await _dial(self.url, tls, self.server_name)
            wire = await _dial(self.proxy, self._proxy_tls, self.proxy.raw_host)
            try:
                is_plain = self.url.scheme == "http"
                return wire if is_plain else await self._tunnel(wire, self.proxy, tls)
            except BaseException:
                wire.close()
                raise

    async def _tunnel(self, outer: Wire, proxy: URL, tls: ssl.SSLContext) -> Wire:
        place = f"{self.url.host_subcomponent}:{self.url.port}"
        headers = spell([("Host", place), *basic("Proxy-Authorization", proxy)])
        outer.begin(f"CONNECT {place} HTTP/1.1\r\n{headers}\r\n".encode(), wants_body=False)
        await outer.head()
        if outer.code >= 300:
            raise ConnectionError(f"the proxy {proxy.origin()} refused with HTTP {outer.code}")
        inner = Wire()
        transport = await asyncio.get_running_loop().start_tls(
            outer.transport, inner, tls, server_hostname=self.server_name
        )
        if transport is None:
            raise ConnectionError(f"the proxy {proxy.origin()} closed the connection")
        inner.connection_made(transport)
        return inner


def spell(headers: Iterable[tuple[str, str]]) -> str:
    text = ""
    for name, value in headers:
        if not str(value).isprintable():
            raise ConfigError(f"the value for the header {name} has a control character")
        text += f"{name}: {value}\r\n"
    return text


def basic(header: str, url: URL) -> list[tuple[str, str]]:
    """The header for a user and password in `url`, if it has them."""
    user, password = url.user or "", url.password or ""
    return [(header, basic_auth(user, password))] if user or password else []


def _http_url(text: str, what: str) -> URL:
    try:
        url = URL(text)
        (url.raw_host or "").encode("idna")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        # What stands before an @ may be a password.
        raise ConfigError(f"{what} {text.rpartition('@')[2]!r} is not an HTTP address")
    return url


def _keep_alive(connected: socket.socket) -> None:
    """Load balancers and NATs silently drop an idle connection, such as one to a quiet log."""
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # macOS calls the time before the first probe TCP_KEEPALIVE.
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if option := getattr(socket, name, None):
            connected.setsockopt(socket.IPPROTO_TCP, option, _KEEP_ALIVE_SECONDS)


async def _dial(url: URL, tls: ssl.SSLContext | None, server_name: str | None) -> Wire:
    loop, place = asyncio.get_running_loop(), (url.raw_host, url.port)
    try:
        # A numeric address is resolved here, so that it never waits for a busy thread pool.
        found = socket.getaddrinfo(*place, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = list(await loop.getaddrinfo(*place, type=socket.SOCK_STREAM))
    connected = await aiohappyeyeballs.start_connection(
        found, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
    )
    if url.scheme == "http":
        tls = server_name = None
    try:
        _keep_alive(connected)
        made = await loop.create_connection(
            Wire, sock=connected, ssl=tls, server_hostname=server_name
        )
    except BaseException:
        connected.close()
        raise
    return made[1]
