"""Records Events in the background. A reconcile never waits for an Event, nor fails over one."""

import asyncio
import secrets
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import structlog

from trimtab.apis import Resource, Unstructured
from trimtab.apis.json_text import printable
from trimtab.controller.client.entry import Key
from trimtab.controller.clock import timestamp
from trimtab.controller.errors import AlreadyExists, NotFound, is_outage
from trimtab.controller.rest.connection import Call, Connection
from trimtab.controller.rest.transport import PATCH_TYPES
from trimtab.controller.retrying import retry

_MOST_QUEUED = 1000
_MOST_TOPICS = 4096
_TRIES, _RETRY_SECONDS = 12, 5
_LONGEST_MESSAGE = 1024
# Within the window, messages past this many on one topic are merged into one Event.
_DISTINCT_MESSAGES, _WINDOW_SECONDS = 10, 600
# Each topic may be written this often at once, and then once in so many seconds.
_BURST, _REFILL_SECONDS = 25, 300
_MERGED = "(combined from similar events): "

# Importing the model would load all of core/v1.
_EVENT = Unstructured.of("v1", "Event")

log = structlog.get_logger()


@dataclass(frozen=True)
class Topic:
    """What similar events have in common."""

    source: str
    kind: type[Resource]
    key: Key
    uid: str
    reason: str
    warning: bool


@dataclass(eq=False)
class _Series:
    topic: Topic
    name: str
    first: datetime
    last: datetime
    message: str = ""
    count: int = 0
    exists: bool = False


@dataclass
class _History:
    seen_at: float
    tokens: float = _BURST
    series: dict[str, _Series] = field(default_factory=dict)


class Recorder:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._clock = connection, connection.clock
        self._topics: OrderedDict[Topic, _History] = OrderedDict()
        self._unsent: OrderedDict[_Series, None] = OrderedDict()
        self._has_work = asyncio.Event()
        self._last_refusal = ""
        self.flushed = asyncio.Event()
        self.flushed.set()

    def record(self, topic: Topic, message: str) -> None:
        history, now = self._history(topic), self._clock.now()
        slot = message = printable(message)[:_LONGEST_MESSAGE]
        if slot not in history.series and len(history.series) >= _DISTINCT_MESSAGES:
            slot, message = _MERGED, _MERGED + message
        if slot not in history.series:
            # An Event's name is stricter than some objects', such as a ClusterRole's.
            stem = "".join(c if c.isalnum() else "-" for c in topic.key.name.lower()[:200])
            name = stem.encode("ascii", "ignore").decode().strip("-") or "event"
            history.series[slot] = _Series(topic, f"{name}.{secrets.token_hex(8)}", now, now)
        series = history.series[slot]
        series.count, series.last, series.message = series.count + 1, now, message
        if series not in self._unsent and history.tokens >= 1 and len(self._unsent) < _MOST_QUEUED:
            history.tokens -= 1
            self._unsent[series] = None
            self.flushed.clear()
            self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            while self._unsent:
                await self._deliver(self._unsent.popitem(last=False)[0])
            self._has_work.clear()
            self.flushed.set()

    def _history(self, topic: Topic) -> _History:
        now = self._clock.monotonic()
        history = self._topics.setdefault(topic, _History(now))
        self._topics.move_to_end(topic)
        if len(self._topics) > _MOST_TOPICS:
            self._topics.popitem(last=False)
        quiet, history.seen_at = now - history.seen_at, now
        history.tokens = min(_BURST, history.tokens + quiet / _REFILL_SECONDS)
        if quiet > _WINDOW_SECONDS and len(history.series) >= _DISTINCT_MESSAGES:
            history.series.clear()
        return history

    async def _deliver(self, series: _Series) -> None:
        try:
            write = partial(self._write_either_way, series)
            await retry(write, _RETRY_SECONDS, on=is_outage, tries=_TRIES, clock=self._clock)
        except Exception as error:
            # An Event cannot be created in a namespace that is gone.
            if not (is_outage(error) or isinstance(error, NotFound)):
                self._complain(error)

    async def _write_either_way(self, series: _Series) -> None:
        surprise = NotFound if series.exists else AlreadyExists
        try:
            await self._write(series)
        except surprise:
            # The Event has expired, or an earlier try did arrive.
            series.exists = not series.exists
            await self._write(series)

    def _complain(self, error: Exception) -> None:
        if "being terminated" not in str(error) and self._last_refusal != type(error).__name__:
            self._last_refusal = type(error).__name__
            log.warning("cannot record events", error=str(error))

    async def _write(self, series: _Series) -> None:
        topic, own = series.topic, series.topic.kind.resource_type
        where = topic.key.namespace or "default", series.name
        query = {"fieldManager": topic.source}
        body: dict[str, Any] = {
            "count": series.count,
            "message": series.message,
            "lastTimestamp": timestamp(series.last),
        }
        if series.exists:
            call = Call("patch", _EVENT, *where, "", query, body, PATCH_TYPES["merge"])
        else:
            about = {"apiVersion": own.api_version, "kind": own.kind, "uid": topic.uid}
            body |= {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"name": series.name},
                "involvedObject": {k: v for k, v in (about | topic.key._asdict()).items() if v},
                "reason": printable(topic.reason),
                "type": "Warning" if topic.warning else "Normal",
                "firstTimestamp": timestamp(series.first),
                "source": {"component": topic.source},
                "reportingComponent": topic.source,
            }
            call = Call("create", _EVENT, *where, "", query, body)
        await self._connection.call(call)
        series.exists = True
