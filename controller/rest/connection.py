"""Speaks the Kubernetes API over a transport: addresses, discovery, retries and errors."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import structlog

from trimtab.apis import Resource
from trimtab.apis.kinds import is_partial
from trimtab.controller import tracing
from trimtab.controller.clock import Clock
from trimtab.controller.errors import ConnectionFailed, KindNotServed, NotFound, api_error
from trimtab.controller.rest.transport import JSON, Reply, Request, Socket, Stream, Transport
from trimtab.controller.retrying import poll

_RETRIES = 10
_LONGEST_RETRY_AFTER = 60
_STARTING_SECONDS = 0.5
_is_plain = re.compile(r"[a-z0-9][a-z0-9.-]*").fullmatch
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_ACTIONS = {
    "exec": "run a command in ",
    "attach": "attach to ",
    "portforward": "forward a port of ",
    "eviction": "evict ",
}

# The fence that the current task's writes must pass, in place of the leader's.
own_fence: ContextVar[Callable[[], None] | None] = ContextVar("fence", default=None)

log = structlog.get_logger()


@dataclass(slots=True)
class Call:
    """A request about a kind. `verb` is as RBAC spells it."""

    verb: str
    kind: type[Resource]
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    # A tuple of values repeats its name.
    query: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict, repr=False)
    body: Any = field(default=None, repr=False)
    content_type: str = JSON

    def __str__(self) -> str:
        subject = self.kind.resource_type.kind
        if self.name:
            subject += f" {self.namespace}/{self.name}" if self.namespace else f" {self.name}"
        elif self.namespace:
            subject += f" in {self.namespace}"
        part = f"the {self.subresource} of " if self.subresource else ""
        return _ACTIONS.get(self.subresource, f"{self.verb} {part}") + subject


class Served(msgspec.Struct, frozen=True):
    """A resource, as discovery lists it."""

    name: str
    kind: str
    namespaced: bool
    has_status: bool = False


class _ResourceList(msgspec.Struct):
    resources: list[Served] | None = None


class Connection:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self.transport = transport
        self.clock = clock
        # Raises when this process may not write.
        self.fence: Callable[[], None] | None = None
        self.on_reply: Callable[[str, str], None] = lambda method, code: None
        self._served: dict[str, dict[str, Served]] = {}
        self._discovering: dict[str, asyncio.Lock] = {}
        self._warned: set[str] = set()

    async def served(self, kind: type[Resource]) -> Served:
        """Ask the server for a kind's plural and scope. A miss is asked again each time."""
        api_version, name = kind.resource_type.api_version, kind.resource_type.kind
        if found := self._served.get(api_version, {}).get(name):
            return found
        # Each API group has its own lock, so that a broken group holds up no other.
        async with self._discovering.setdefault(api_version, asyncio.Lock()):
            if name not in self._served.get(api_version, {}):
                self._served[api_version] = await self._discover(api_version)
            if found := self._served[api_version].get(name):
                return found
        problem = f"the server has no kind {name} in {api_version}"
        raise KindNotServed(f"{problem}; is its CRD installed?")

    def forget(self, kind: type[Resource]) -> None:
        """Have the next use of the kind ask the server again whether it is served."""
        self._served.pop(kind.resource_type.api_version, None)

    async def call(self, call: Call) -> bytes:
        return (await self.ask(call)).body

    @asynccontextmanager
    async def stream(self, call: Call, timeout: float | None) -> AsyncIterator[Stream]:
        """Open a stream, which fails when nothing arrives for `timeout` seconds."""
        is_watch = call.verb == "watch"
        stream = (await self.ask(call, stream=True, timeout=timeout, may_upgrade=is_watch)).stream
        assert stream
        try:
            yield stream
        except ConnectionFailed as error:
            raise ConnectionFailed(f"cannot {call}: {error}") from error.__cause__
        finally:
            stream.close()

    @asynccontextmanager
    async def socket(self, call: Call, protocol: str) -> AsyncIterator[Socket]:
        socket = (await self.ask(call, protocols=[protocol])).socket
        assert socket
        try:
            yield socket
        finally:
            await socket.close()

    async def send(self, request: Request, action: object) -> Reply:
        """Return a successful reply. `action` completes "cannot ..." in an error."""
        if request.method != "GET" or request.protocols:
            request.fence = self.fence
        reply = await self._send_once(request, action)
        if _asks_to_wait(reply):
            await self.clock.sleep(_retry_after(reply))
            reply = await poll(
                partial(self._send_once, request, action),
                _retry_after,
                until=lambda each: not _asks_to_wait(each),
                tries=_RETRIES,
                clock=self.clock,
            )
        if reply.code >= 300:
            raise api_error(str(action), reply.code, reply.body)
        return reply

    async def _send_once(self, request: Request, action: object) -> Reply:
        try:
            is_traced = tracing.is_on()
            reply = await (
                self._traced(request, action) if is_traced else self.transport.send(request)
            )
        except ConnectionFailed as error:
            self.on_reply(request.method, "<error>")
            raise ConnectionFailed(f"cannot {action}: {error}") from error.__cause__
        self.on_reply(request.method, str(reply.code))
        for warning in reply.warnings:
            self._warn_once(warning, request.path)
        return reply

    async def _traced(self, request: Request, action: object) -> Reply:
        name = request.method
        if isinstance(action, Call):
            name = f"{action.verb} {action.kind.resource_type.kind}/{action.subresource}".rstrip(
                "/"
            )
        # The query is left out, because an exec's holds its command.
        attributes = {"http.request.method": request.method, "url.path": request.path}
        attributes["server.address"] = self.transport.host
        with tracing.request_span(name, attributes) as (span, request.traceparent):
            reply = await self.transport.send(request)
            span.set_attribute("http.response.status_code", reply.code)
            if reply.code >= 400:
                tracing.mark_failed(span, str(reply.code))
            return reply

    async def ask(self, call: Call, **options: Any) -> Reply:
        """`options` are further fields of the `Request`."""
        path = _path(call, await self.served(call.kind))
        accept = JSON
        if is_partial(call.kind) and call.verb != "delete":
            shape = "PartialObjectMetadata" + "List" * (call.verb == "list")
            accept = f"{JSON};as={shape};g=meta.k8s.io;v=v1,{JSON}"
        body = b"" if call.body is None else msgspec.json.encode(call.body)
        method = _METHODS.get(call.verb, "GET")
        query = _query(*call.query.items())
        request = Request(method, path, query, body, call.content_type, accept, **options)
        try:
            return await self.send(request, call)
        except NotFound as error:
            if not error.details.get("name"):
                # A 404 that names no object means an unknown path, as after a CRD was deleted.
                self.forget(call.kind)
                await self.served(call.kind)
                if not call.subresource:
                    raise KindNotServed(str(error)) from None
            raise

    def _warn_once(self, warning: str, path: str) -> None:
        if warning not in self._warned:
            if len(self._warned) > 1000:
                self._warned.clear()
            self._warned.add(warning)
            log.warning("the server sent a warning", warning=warning_text(warning), path=path)

    async def _discover(self, api_version: str) -> dict[str, Served]:
        try:
            reply = await self.send(Request("GET", _root(api_version)), f"look up {api_version}")
            listed = msgspec.json.decode(reply.body, type=_ResourceList).resources or []
        except NotFound:
            return {}
        except msgspec.DecodeError:
            host = self.transport.host
            raise ConnectionFailed(f"{host} is not a Kubernetes API server") from None
        names = {each.name for each in listed}
        return {
            each.kind: msgspec.structs.replace(each, has_status=f"{each.name}/status" in names)
            for each in listed
            if "/" not in each.name
        }


def warning_text(header: str) -> str:
    return header.removeprefix('299 - "').removesuffix('"').replace('\\"', '"')


def _asks_to_wait(reply: Reply) -> bool:
    return (reply.code == 429 or reply.code >= 500) and reply.retry_after.isdigit()


def _retry_after(reply: Reply) -> float:
    # The API server sheds load with 429. It sends this while it starts, with a fixed wait.
    is_starting = reply.code == 503 and b'"ServiceUnavailable"' in reply.body
    return min(int(reply.retry_after), _STARTING_SECONDS if is_starting else _LONGEST_RETRY_AFTER)


@cache
def _root(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


@lru_cache(maxsize=256)
def _query(*pairs: tuple[str, str | tuple[str, ...]]) -> str:
    return urlencode(pairs, doseq=True, quote_via=quote)


def _path(call: Call, served: Served) -> str:
    parts = ["namespaces", call.namespace] if call.namespace and served.namespaced else []
    parts.append(served.name)
    if call.verb not in ("list", "watch", "create") or call.subresource:
        parts += [call.name, call.subresource] if call.subresource else [call.name]
    path = _root(call.kind.resource_type.api_version)
    for part in parts:
        if not isinstance(part, str):
            kind = call.kind.resource_type.kind
            raise TypeError(f"cannot {call.verb} {kind}: a name is text, not {type(part).__name__}")
        if _is_plain(part):
            path += f"/{part}"
        # Such a name would address something else, such as the whole collection.
        elif part in ("", ".", "..") or "/" in part:
            raise ValueError(f"cannot {call}: {part!r} is not a name")
        else:
            path += f"/{quote(part, safe=':')}"
    return path
