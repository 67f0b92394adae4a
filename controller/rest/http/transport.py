"""Sends requests with a kubeconfig's credentials, over connections that it keeps for reuse."""

import asyncio
import base64
import math
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from trimtab.controller.clock import Clock
from trimtab.controller.errors import ConnectionFailed
from trimtab.controller.rest.credentials import Credentials, Identity
from trimtab.controller.rest.http.route import Route, basic, spell
from trimtab.controller.rest.http.wire import SWITCHED, Wire
from trimtab.controller.rest.kubeconfig import Target
from trimtab.controller.rest.transport import Reply, Request
from trimtab.controller.tasks import cancel

_MOST_AT_ONCE = 100
# Shorter than the idle timeout of servers and common load balancers.
_IDLE_SECONDS = 15
_LAST_HANDSHAKE_SECONDS = 0.5
# These replies would be the same without an upgrade. Any other error may be a proxy's refusal.
_SERVERS_OWN = (401, 404, 410, 429)
_LONGEST_UPGRADE_PAUSE = 600


class HttpTransport:
    def __init__(self, target: Target, clock: Clock, user_agent: str) -> None:
        self.target = target
        self._route = Route(target.server, target.cluster)
        self.host = f"{self._route.url.host}:{self._route.url.port}"
        self._credentials = Credentials(target, clock)
        self._user_agent, self._clock = user_agent, clock
        self._refused_since, self._no_upgrade_until = math.inf, -math.inf
        self._spelled: tuple[Identity | None, str] = None, ""
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._connecting: set[asyncio.Task[Wire]] = set()
        self._idle: list[Wire] = []
        # Every open connection, with the TLS context that it was made with.
        self._wires = WeakKeyDictionary[Wire, ssl.SSLContext]()

    async def send(self, request: Request) -> Reply:
        identity = await self._credentials.current()
        send = self._open_socket if request.protocols else self._send
        if request.may_upgrade:
            send = self._open_watch
        reply = await send(request, identity)
        if reply.code == 401:
            reply = await send(request, await self._credentials.current(refused=identity))
        return reply

    async def close(self) -> None:
        if self._connecting:
            await asyncio.wait(self._connecting, timeout=_LAST_HANDSHAKE_SECONDS)
            with suppress(OSError):
                await cancel(*self._connecting)
        for wire in list(self._wires):
            wire.close()
        self._idle.clear()
        # The loop frees the sockets of closed connections in its next turn.
        await asyncio.sleep(0)

    async def _send(self, request: Request, identity: Identity) -> Reply:
        # Two requests take no slot: a watch would hold it, and a Lease cannot wait behind writes.
        is_bounded = not (request.stream or "/leases" in request.path)
        message = self._message(request, identity)
        if is_bounded:
            await self._slots.acquire()
        try:
            # A watch often replaces one whose path has died, and an idle connection may have too.
            if not request.may_upgrade and (wire := self._take_idle(identity.tls)):
                try:
                    return await self._exchange(wire, request, message)
                except ConnectionError:
                    # The server may have closed the idle connection. Only a read is safe to repeat.
                    if request.method != "GET" or wire.received:
                        raise
            return await self._exchange(await self._connect(identity.tls), request, message)
        except OSError as error:
            raise self._failure(error) from error
        finally:
            if is_bounded:
                self._slots.release()

    async def _open_watch(self, request: Request, identity: Identity) -> Reply:
        """Prefer a WebSocket. A proxy on the way may ignore that wish, refuse it or hang up."""
        plain = replace(request, may_upgrade=False)
        if self._clock.monotonic() < self._no_upgrade_until:
            return await self._send(plain, identity)
        reply = None
        try:
            reply = await self._send(request, identity)
        except ConnectionFailed as error:
            if isinstance(error.__cause__, ConnectionRefusedError):
                raise
        if not (reply and (reply.stream or reply.code in _SERVERS_OWN or reply.retry_after)):
            reply = await self._send(plain, identity)
        if reply.stream and reply.stream.is_pinged:
            self._refused_since = math.inf
        elif reply.stream:
            # A passing error looks like a refusal, so the pause grows only while refusals go on.
            now = self._clock.monotonic()
            self._refused_since = min(self._refused_since, now)
            self._no_upgrade_until = now + min(now - self._refused_since, _LONGEST_UPGRADE_PAUSE)
        return reply

    async def _open_socket(self, request: Request, identity: Identity) -> Reply:
        # Imported on use, because it loads aiohttp.
        from trimtab.controller.rest.http.websocket import upgrade

        try:
            return await upgrade(self._route, identity, self._headers(identity), request)
        except OSError as error:
            raise self._failure(error) from None

    async def _connect(self, tls: ssl.SSLContext) -> Wire:
        """Connecting goes on after a cancellation, since uvloop logs an interrupted handshake."""

        async def connect() -> Wire:
            self._wires[wire := await self._route.connect(tls)] = tls
            return wire

        def keep(task: asyncio.Task[Wire]) -> None:
            if not (task.cancelled() or task.exception()):
                self._give_back(task.result())

        self._connecting.add(task := asyncio.create_task(connect()))
        task.add_done_callback(self._connecting.discard)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.add_done_callback(keep)
            raise
        return task.result()

    async def _exchange(self, wire: Wire, request: Request, message: bytes) -> Reply:
        stream = None
        try:
            # The fence comes last, because the waits for credentials, a slot and TLS may be long.
            if request.fence:
                request.fence()
            wire.close_after(request.timeout)
            wire.begin(
                message, wants_body=request.method != "HEAD", may_upgrade=request.may_upgrade
            )
            await wire.head()
            retry_after = wire.headers.get(b"retry-after", [""])[0]
            reply = Reply(wire.code, b"", None, retry_after, wire.headers.get(b"warning", ()))
            if request.stream and reply.code < 300:
                wire.close_after(None)
                is_pinged = reply.code == SWITCHED
                stream = _Stream(wire, request.timeout, is_pinged, self._give_back, self._failure)
                reply.stream = stream
            else:
                reply.body = await wire.read_all()
            return reply
        finally:
            if stream is None:
                self._give_back(wire)

    def _take_idle(self, tls: ssl.SSLContext) -> Wire | None:
        while self._idle:
            wire = self._idle.pop()
            # A new certificate needs new connections.
            if wire.is_reusable and self._wires[wire] is tls:
                return wire
            wire.close()
        return None

    def _give_back(self, wire: Wire) -> None:
        if not wire.is_reusable:
            wire.close()
            return
        wire.close_after(_IDLE_SECONDS)
        # The newest connection is reused first, so a burst's spare ones time out at the bottom.
        if self._idle and not self._idle[0].is_reusable:
            del self._idle[0]
        self._idle.append(wire)

    def _headers(self, identity: Identity) -> list[tuple[str, str]]:
        own = [("User-Agent", self._user_agent), ("Accept-Encoding", "gzip"), *identity.headers]
        return (
            own if "Authorization" in dict(own) else own + basic("Authorization", self._route.url)
        )

    def _message(self, request: Request, identity: Identity) -> bytes:
        if self._spelled[0] is not identity:
            self._spelled = identity, spell([*self._route.headers, *self._headers(identity)])
        query = request.query
        target = f"{self._route.prefix}{request.path}{'?' if query else ''}{query}"
        headers = self._spelled[1]
        head = f"{request.method} {target} HTTP/1.1\r\n{headers}Accept: {request.accept}\r\n"
        if request.may_upgrade:
            key = base64.b64encode(os.urandom(16)).decode()
            head += "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            # The API server refuses a WebSocket that names no origin.
            head += f"Sec-WebSocket-Key: {key}\r\nOrigin: {self._route.url.origin()}\r\n"
        if request.traceparent:
            head += f"traceparent: {request.traceparent}\r\n"
        if request.body:
            head += f"Content-Type: {request.content_type}\r\n"
        if request.body or request.method not in ("GET", "HEAD"):
            head += f"Content-Length: {len(request.body)}\r\n"
        return f"{head}\r\n".encode() + request.body

    def _failure(self, error: OSError) -> ConnectionFailed:
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, ssl.SSLError):
            cause = f"TLS failed: {error}"
        elif (error.errno or 0) > 0:
            cause = os.strerror(error.errno or 0).lower()
        else:
            cause = error.strerror or str(error) or "the server closed the connection"
        return ConnectionFailed(f"no answer from {self._route.url.origin()}: {cause}")


@dataclass(eq=False)
class _Stream:
    wire: Wire
    longest_silence: float | None
    is_pinged: bool
    give_back: Callable[[Wire], None]
    failure: Callable[[OSError], Exception]

    async def read(self) -> bytes:
        self.wire.close_after(self.longest_silence)
        try:
            return await self.wire.read()
        except OSError as error:
            raise self.failure(error) from error
        finally:
            # The time that the caller spends between reads must not count as the server's silence.
            self.wire.close_after(None)

    def close(self) -> None:
        self.give_back(self.wire)
