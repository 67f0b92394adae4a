"""Reads and writes JSON for a `Client`. The cache and the fake each have a subclass."""

import asyncio
import builtins
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

import msgspec

from trimtab.apis import Resource
from trimtab.controller.client.entry import Entry, Key, read_entry
from trimtab.controller.client.listwatch import PAGE_SIZE, ListWatch, Scope, field_selector, list_of
from trimtab.controller.client.store import Change
from trimtab.controller.clock import Clock
from trimtab.controller.errors import NotFound, ServerError, TrimtabError, is_outage
from trimtab.controller.rest.connection import Call, Connection
from trimtab.controller.rest.http.transport import HttpTransport
from trimtab.controller.rest.kubeconfig import Target

# Reads from the cache never wait, so other tasks get a turn after this much JSON is handled.
_BYTES_PER_TURN = 1 << 17


class Backend:
    """Sends every read and write to the API server."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._handled = 0

    @staticmethod
    def to(target: Target, user_agent: str) -> "Backend":
        clock = Clock()
        return Backend(Connection(HttpTransport(target, clock, user_agent), clock))

    async def close(self) -> None:
        await self.connection.transport.close()

    async def key(self, kind: type[Resource], name: str, namespace: str) -> Key:
        return Key(namespace if (await self.connection.served(kind)).namespaced else "", name)

    async def get(self, kind: type[Resource], key: Key) -> bytes:
        return await self.connection.call(Call("get", kind, *key))

    async def live_entry(self, kind: type[Resource], key: Key) -> Entry | None:
        try:
            return read_entry(await self.connection.call(Call("get", kind, *key)))
        except NotFound:
            return None

    async def list(self, scope: Scope) -> Sequence[bytes]:
        items, _ = await list_of(self.connection, scope, msgspec.json.encode, PAGE_SIZE)
        return items

    async def write(self, call: Call) -> bytes:
        return await self.connection.call(call)

    async def paced(self, json: bytes) -> bytes:
        self._handled += len(json)
        if self._handled > _BYTES_PER_TURN:
            self._handled = 0
            await asyncio.sleep(0)
        return json

    async def changes(self, scope: Scope) -> AsyncGenerator[builtins.list[Change]]:
        source = ListWatch(self.connection, scope)
        async with aclosing(source.steps()) as steps:
            async for step in steps:
                if not isinstance(step, TrimtabError):
                    yield step
                elif not (source.synced and (is_outage(step) or isinstance(step, ServerError))):
                    raise step

    async def wait(
        self,
        kind: type[Resource],
        name: str,
        namespace: str,
        timeout: float | None,
        is_done: Callable[[Entry | None], object],
    ) -> Entry | None:
        key = await self.key(kind, name, namespace)
        scope = Scope(kind, key.namespace, fields=field_selector({"metadata.name": name}))
        obj: Entry | None = None
        try:
            async with asyncio.timeout(timeout) as limit, aclosing(self.changes(scope)) as batches:
                async for changes in batches:
                    if not changes and is_done(obj):
                        break
                    for change in changes:
                        obj = change.new
                        if is_done(obj):
                            return obj
        except TimeoutError:
            if not limit.expired():
                raise
            subject = f"{kind.resource_type.kind} {key}"
            state = f"its status is {obj.to_dict().get('status')}" if obj else "it does not exist"
            raise TimeoutError(f"waited {timeout} s for {subject}; {state}") from None
        return obj
