"""Stores the reports of each TrainJob with at most one write in `WRITE_SECONDS`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

import structlog

from trimtab.apis.trainer.v1alpha1 import TrainerStatus, TrainJob, TrainJobStatus
from trimtab.controller import Client, Conflict, Invalid, Key, NotFound, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.tasks import cancel
from trimtab.features.summary import numbers
from trimtab.plugins import history

# Kubeflow's SDK reports at most every 5 s, so each of its reports is stored before it is answered.
WRITE_SECONDS = 4
_TOKEN_SECONDS, _TRIES, _LAST_WRITE_SECONDS = 60, 5, 5

log = structlog.get_logger()


class Throttle:
    """A job's first report is stored at once. Those that follow it closely are stored together."""

    def __init__(self) -> None:
        self._feeds: dict[Key, _Feed] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Store the reports that still wait when the block ends."""
        try:
            yield
        finally:
            await cancel(*self._tasks)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WRITE_SECONDS):
                    await asyncio.gather(*map(self.flush, list(self._feeds)))
            self._feeds.clear()

    def trusts(self, key: Key, token: str) -> bool:
        """Whether `token` passed a review for this job lately. A review is a write too."""
        feed = self._feeds.get(key)
        return feed is not None and feed.tokens.get(token, 0) > feed.clock.monotonic()

    async def take(self, client: Client, key: Key, token: str, report: TrainerStatus) -> None:
        """`token` must have passed a review, or be trusted."""
        is_first = key not in self._feeds
        feed = self._feeds.setdefault(key, _Feed(client, key))
        feed.add(token, report)
        if is_first:
            try:
                await feed.store()
            finally:
                self._tasks.add(task := asyncio.create_task(self._follow(key)))
                task.add_done_callback(self._tasks.discard)

    async def flush(self, key: Key) -> None:
        """Store the job's waiting reports now. After a failure they go on waiting."""
        try:
            if feed := self._feeds.get(key):
                await feed.store()
        except TrimtabError as error:
            log.warning("cannot store a TrainJob's progress", job=str(key), error=str(error))

    async def _follow(self, key: Key) -> None:
        feed = self._feeds[key]
        while True:
            await feed.clock.sleep(WRITE_SECONDS)
            if not feed.is_due:
                del self._feeds[key]
                return
            await self.flush(key)


class _Feed:
    """The reports of one job that are not stored yet."""

    def __init__(self, client: Client, key: Key) -> None:
        self._client, self._key, self.clock = client, key, connection_of(client).clock
        self.tokens: dict[str, float] = {}
        """Until when each token is trusted."""
        self._latest: TrainerStatus | None = None
        self._written: TrainerStatus | None = None
        self._uid: str | None = None
        # A place is the time at which a report came, in milliseconds since 1970.
        self._points: dict[str, history.Points] = {}
        self._place = self._stored_place = 0
        self._writing = asyncio.Lock()

    @property
    def is_due(self) -> bool:
        return self._place > self._stored_place

    def add(self, token: str, report: TrainerStatus) -> None:
        now = self.clock.monotonic()
        self.tokens = {each: until for each, until in self.tokens.items() if until > now}
        self.tokens.setdefault(token, now + _TOKEN_SECONDS)
        if report == self._latest:
            return
        self._latest, self._place = report, max(_milliseconds(self.clock.now()), self._place + 1)
        for name, value in numbers((each.name, each.value) for each in report.metrics).items():
            if name in self._points or len(self._points) < 2 * history.MOST_CURVES:
                points = self._points.setdefault(name, [])
                points.append((self._place, value))
                if len(points) > 4 * history.MOST_POINTS:
                    points[:] = history.thinned(points, 2 * history.MOST_POINTS)

    async def store(self) -> None:
        async with self._writing:
            for tries_left in reversed(range(_TRIES if self.is_due else 0)):
                try:
                    await self._write()
                    return
                except Conflict:
                    if not tries_left:
                        raise
                except (NotFound, Invalid):
                    self._forget(self._place)
                    raise

    async def _write(self) -> None:
        job = await self._client.get(TrainJob, self._key.name, namespace=self._key.namespace)
        place, report, status = self._place, self._latest, job.status or TrainJobStatus()
        assert report
        # Reports that waited while their job was deleted are not for the next job of that name.
        if self._uid in (None, job.metadata.uid):
            began = _milliseconds(job.metadata.creation_timestamp or self.clock.now())
            new = {name: [(at - began, v) for at, v in own] for name, own in self._points.items()}
            changes: dict[str, Any] = {"history": history.extended(status.history, new)}
            if not self._is_overtaken(report, status.trainer_status):
                changes["trainerStatus"] = _whole(report)
            version = {"resourceVersion": job.metadata.resource_version}
            patch = {"metadata": version, "status": changes}
            await self._client.patch(job, patch, subresource="status")
        self._uid, self._written = job.metadata.uid, report
        self._forget(place)

    def _is_overtaken(self, report: TrainerStatus, stored: TrainerStatus | None) -> bool:
        """Whether another replica has stored a later report while `report` waited here."""
        if stored is None or self._written is None or stored == self._written:
            return False
        return _order(stored) > _order(report)

    def _forget(self, place: int) -> None:
        later = {name: [e for e in own if e[0] > place] for name, own in self._points.items()}
        self._points, self._stored_place = {k: v for k, v in later.items() if v}, place


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _order(report: TrainerStatus) -> tuple[datetime, int]:
    return report.last_updated_time, report.progress_percentage or 0


def _whole(report: TrainerStatus) -> dict[str | None, Any]:
    """What a report leaves out is no longer known, so a patch must set it to null."""
    given, fields = report.to_dict(), TrainerStatus.model_fields.values()
    return {each.alias: given.get(each.alias or "") for each in fields}
