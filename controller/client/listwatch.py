"""Keeps a store equal to the server by listing, then watching."""

import random
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TypeAlias

import msgspec

from trimtab.apis import Resource, Selector
from trimtab.apis.selectors import Labels
from trimtab.controller.client.entry import Key, Parts, T, entry_of, reader
from trimtab.controller.client.key_set import KeySet
from trimtab.controller.client.store import Change, Store
from trimtab.controller.errors import ApiError, ConnectionFailed, Expired, TrimtabError, api_error
from trimtab.controller.rest.connection import Call, Connection
from trimtab.controller.rest.transport import lines

PAGE_SIZE = 500
# Without pings, only the server's end of each watch shows that the path to it is alive.
# Such a watch is also shorter than the idle timeout of common load balancers.
WATCH_SECONDS = (20, 28)
# A watch with pings leaves no connection to use again, so it lasts longer to spare handshakes.
PINGED_WATCH_SECONDS = (60, 90)
SILENCE_MARGIN = 5
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 4.0
# Dialling a server that is down costs it nothing, and its return should be seen at once.
_LONGEST_REDIAL = 1.0

Fields: TypeAlias = str | Mapping[str, str] | None


def field_selector(fields: Fields) -> str:
    if fields is None or isinstance(fields, str):
        return fields or ""
    escapes = str.maketrans({sign: f"\\{sign}" for sign in "\\,="})
    return ",".join(f"{name}={value.translate(escapes)}" for name, value in sorted(fields.items()))


@dataclass(frozen=True)
class Scope:
    """Which objects are meant. An empty `namespace` means all."""

    kind: type[Resource]
    namespace: str = ""
    labels: Selector = Selector()  # noqa: RUF009 (immutable)
    fields: str = ""

    @staticmethod
    def of(kind: type[Resource], namespace: str | None, labels: Labels, fields: Fields) -> "Scope":
        return Scope(kind, namespace or "", Selector(labels), field_selector(fields))

    def only(self, key: Key) -> "Scope":
        """Narrowed to one object. A key with no name means its namespace, or everything."""
        name = field_selector({"metadata.name": key.name}) if key.name else ""
        fields = ",".join(filter(None, [self.fields, name]))
        return replace(self, namespace=key.namespace or self.namespace, fields=fields)

    def call(self, verb: str, **query: str) -> Call:
        query |= {"labelSelector": str(self.labels), "fieldSelector": self.fields}
        return Call(verb, self.kind, self.namespace, query={k: v for k, v in query.items() if v})


class _ListMeta(msgspec.Struct):
    resource_version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[Parts] | None = None


class _Event(msgspec.Struct):
    type: str
    object: Parts


_read_page = reader(_Page)
_read_event = reader(_Event)


async def list_of(
    connection: Connection, scope: Scope, read: Callable[[Parts], T], page_size: int | None = None
) -> tuple[list[T], str]:
    """The items of one snapshot, each passed through `read`, and the snapshot's resourceVersion."""
    items: list[T] = []
    token = ""
    while True:
        # No resourceVersion is sent: a stale replica must not show a restarted controller the past.
        call = scope.call("list", limit=str(page_size or ""), **{"continue": token})
        try:
            page = _read_page(await connection.call(call))
        except msgspec.DecodeError as error:
            raise ConnectionFailed(f"cannot {call}: the reply is no list: {error}") from None
        except Expired:
            if not page_size:
                raise
            # The server dropped the snapshot between two pages, so ask for everything at once.
            return await list_of(connection, scope, read)
        items += map(read, page.items or ())
        if not (token := page.metadata.token):
            return items, page.metadata.resource_version


class ListWatch:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self.scope = scope
        self.store = Store()
        self.synced = False
        # Every change up to this version is in the store.
        self.resource_version = ""
        self._connection = connection
        self.must_list = True
        self._was_pinged = False

    async def steps(self) -> AsyncGenerator[list[Change] | TrimtabError]:
        """Yield changes once they are stored, or an error before trying again. It never ends.

        An empty list says that the server was heard from.
        """
        clock, backoff = self._connection.clock, _FIRST_BACKOFF
        while True:
            began, had_reached = clock.monotonic(), self.resource_version
            listed = self.must_list
            try:
                if listed:
                    yield await self._list()
                    had_reached = self.resource_version
                async with aclosing(self._watch()) as batches:
                    async for changes in batches:
                        yield changes
            except TrimtabError as error:
                if clock.monotonic() - began > WATCH_SECONDS[0]:
                    backoff = _FIRST_BACKOFF  # The failures that raised it are long past.
                if _history_is_lost(error):
                    self.must_list = True
                    if not listed:
                        continue
                else:
                    if isinstance(error, ConnectionFailed):
                        backoff = min(backoff, _LONGEST_REDIAL)
                    yield error
            else:
                if self.resource_version != had_reached or clock.monotonic() - began > 1:
                    backoff = _FIRST_BACKOFF
                    continue
            await clock.sleep(backoff * random.uniform(1, 1.5))
            backoff = min(backoff * 2, _LONGEST_BACKOFF)

    async def _list(self) -> list[Change]:
        store, left_out = self.store, KeySet()
        sifted, version = await list_of(
            self._connection, self.scope, lambda e: store.sift(entry_of(e), left_out), PAGE_SIZE
        )
        changes = store.replace(sifted, left_out, initial=not self.synced)
        self.resource_version, self.synced, self.must_list = version, True, False
        return changes

    async def _watch(self) -> AsyncGenerator[list[Change]]:
        seconds = random.randint(*(PINGED_WATCH_SECONDS if self._was_pinged else WATCH_SECONDS))
        call = self.scope.call(
            "watch",
            watch="true",
            resourceVersion=self.resource_version,
            allowWatchBookmarks="true",
            timeoutSeconds=str(seconds),
        )
        async with self._connection.stream(call, seconds + SILENCE_MARGIN) as stream:
            is_too_long = self._was_pinged and not stream.is_pinged
            self._was_pinged = stream.is_pinged
            yield []
            if is_too_long:
                return
            async for batch in lines(stream):
                changes: list[Change] = []
                try:
                    for line in filter(bytes.strip, batch):
                        changes += self._store_event(line, call)
                except TrimtabError:
                    # The events before the error are stored, and the server will not resend them.
                    yield changes
                    raise
                yield changes

    def _store_event(self, line: bytes, call: Call) -> list[Change]:
        try:
            event = _read_event(line)
            if event.type == "ERROR":
                raise api_error(str(call), 0, msgspec.json.encode(event.object))
            entry = entry_of(event.object)
        except msgspec.DecodeError as error:
            self.must_list = True
            raise ConnectionFailed(f"the stream holds no watch event: {error}") from None
        self.resource_version = entry.resource_version
        if event.type == "BOOKMARK":
            return []
        return self.store.remove(entry) if event.type == "DELETED" else self.store.put(entry)


def _history_is_lost(error: TrimtabError) -> bool:
    causes = error.details.get("causes") or () if isinstance(error, ApiError) else ()
    ahead = any(cause.get("reason") == "ResourceVersionTooLarge" for cause in causes)
    return ahead or isinstance(error, Expired)
