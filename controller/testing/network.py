"""What lies between the fake server and its clients: it records requests, and can spoil them."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import TypeAlias

import msgspec

from trimtab.apis import Resource
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.client import Client, client_over
from trimtab.controller.clock import Clock
from trimtab.controller.controlplane.control_plane import RecordedRequest
from trimtab.controller.rest.connection import Connection, Served
from trimtab.controller.rest.transport import Reply, Request
from trimtab.controller.testing.commands import ExecHandler, FakeCommand
from trimtab.controller.testing.definitions import definitions_for
from trimtab.controller.testing.server.calls import Call, read_call
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.rbac import ADMIN
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.server import Server
from trimtab.controller.testing.server.watches import Watch

Answer: TypeAlias = Json | Watch
Proceed: TypeAlias = Callable[[], Awaitable[Answer]]
# An interceptor wraps the handling of a call, and may raise `Refusal` or `ConnectionFailed`.
Interceptor: TypeAlias = Callable[[Call, Proceed], Awaitable[Answer]]

_MOST_REQUESTS = 20_000


class Network:
    def __init__(self, server: Server, clock: Clock) -> None:
        self.server, self.clock = server, clock
        self.requests = deque[RecordedRequest](maxlen=_MOST_REQUESTS)
        self.interceptors: list[Interceptor] = []
        # Whether a kind gets its CRD when a client first uses it.
        self.defines_kinds = True
        # Rises whenever anything is sent in either direction.
        self.traffic = 0
        self.on_exec: ExecHandler | None = None

    def client(self, transport: "FakeTransport", field_manager: str) -> Client:
        return client_over(Backend(FakeConnection(self, transport)), "default", field_manager)

    async def carry(self, call: Call, proceed: Proceed) -> Answer:
        self.requests.append(RecordedRequest(call.user, call.verb, call.resource, *call.key))
        for interceptor in self.interceptors:
            proceed = partial(interceptor, call, proceed)
        return await proceed()


class FakeConnection(Connection):
    def __init__(self, network: Network, transport: "FakeTransport") -> None:
        super().__init__(transport, network.clock)
        self._network = network

    async def served(self, kind: type[Resource]) -> Served:
        own = kind.resource_type
        if self._network.defines_kinds and own.kind not in self._served.get(own.api_version, ()):
            for definition in definitions_for([kind]):
                self._network.server.define(definition)
        return await super().served(kind)


class FakeTransport:
    host = "fake-cluster"

    def __init__(self, network: Network, user: str) -> None:
        self._network, self._server, self._user = network, network.server, user
        self._is_test = user == ADMIN
        self.watches: list[Watch] = []
        # Set when the client's process has crashed, so that not even a `finally` sends a request.
        self.is_dead = False

    async def send(self, request: Request) -> Reply:
        if request.fence:
            request.fence()
        # A test's writes do not yield, so that the controllers see its setup as a whole.
        if not self._is_test or request.method == "GET":
            await self._travel()
        call, opened = None, ExitStack()

        async def serve(call: Call) -> Answer:
            if call.verb != "watch":
                return await self._server.answer(call, request)
            self.watches.append(watch := self._server.watch(call))
            opened.callback(self.watches.remove, watch)
            opened.callback(self._server.watches.remove, watch)
            return watch

        with opened:
            try:
                if call := read_call(request, self._user):
                    answer = await self._network.carry(call, partial(serve, call))
                    code = call.code
                    if request.protocols and isinstance(answer, dict):
                        command = FakeCommand(self._network.on_exec, answer, request.query)
                        return Reply(101, socket=command)
                else:
                    code, answer = 200, self._server.discover(request)
            except Refusal as refusal:
                code, answer = refusal.code, refusal.status
            if not self._is_test:
                # Yielding here lets the watch event of a write arrive before the write's reply.
                await self._travel()
            reply = Reply(code, warnings=call.warnings if call else ())
            if isinstance(answer, Watch) or (request.stream and code < 300):
                reply.stream = _Stream(self._chunks(answer, request), opened.pop_all().close)
            else:
                reply.body = msgspec.json.encode(answer)
            return reply

    async def close(self) -> None:
        """There is nothing to release."""

    async def _travel(self) -> None:
        self._network.traffic += 1
        await asyncio.sleep(0)
        if self.is_dead:
            raise asyncio.CancelledError

    async def _chunks(self, answer: Answer, request: Request) -> AsyncIterator[bytes]:
        if not isinstance(answer, Watch):
            yield msgspec.json.encode(answer)
            return
        async for event in self._server.stream(answer, request.accept):
            self._network.traffic += 1
            yield msgspec.json.encode(event) + b"\n"


class _Stream:
    is_pinged = False

    def __init__(self, chunks: AsyncIterator[bytes], close: Callable[[], None]) -> None:
        self._chunks, self.close = chunks, close

    async def read(self) -> bytes:
        return await anext(self._chunks, b"")
