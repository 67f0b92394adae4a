"""Reads the logs of a Trial's master pods, from where the last reading stopped."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from trimtab.apis.core.v1 import ContainerStatus, Pod
from trimtab.apis.katib.v1beta1 import Cursor
from trimtab.controller import Context
from trimtab.controller.errors import ApiError, ConnectionFailed, NotFound
from trimtab.plugins.metrics.collectors import SIDECAR
from trimtab.plugins.metrics.lines import JsonLines, TextLines, TooSlow, seconds
from trimtab.plugins.pod_problems import container_statuses
from trimtab.plugins.trials.job import InvalidTrial, TrialJob
from trimtab.plugins.trials.observation import Observer

_BATCH_CHARACTERS = 1 << 18
# After reading one log for this long, what was read is stored, and other Trials get their turn.
_TURN_SECONDS = 20
# Container runtimes store a line of this length before it ends: CRI-O at 8 KiB, containerd at 16.
_PART_BYTES = 8192


@dataclass
class Reading:
    is_whole: bool = True
    """Every master's container has ended, and its log was read to the end."""
    has_more: bool = False
    trouble: str = ""


async def read_metrics(job: TrialJob, masters: Sequence[Pod], ctx: Context) -> Reading:
    """Read new metrics from the masters' logs into the Trial's status. Raises `InvalidTrial`."""
    observer, source, reading = Observer(job.trial), job.source, Reading(is_whole=bool(masters))
    lines = JsonLines(source.names) if source.path else source.lines()
    known, cursors = {each.run: each for each in observer.collection.cursors}, []
    for pod in masters:
        container = _container(job, pod)
        if container is None or not (container.state.running or container.state.terminated):
            reading.is_whole &= pod.status.phase == "Failed"
            continue
        run = f"{pod.metadata.uid}/{container.restart_count or 0}"
        cursors.append(known.get(run) or Cursor(run=run))
        reading.is_whole &= container.state.terminated is not None
        log = _Log(observer, lines, cursors[-1])
        try:
            reading.has_more |= not await log.read(pod, container, ctx)
        except NotFound:
            continue
        except (ApiError, ConnectionFailed) as error:
            reading.is_whole, reading.trouble = False, str(error)
        except TooSlow as error:
            problem = f"spec.metricsCollector.source.filter.metricsFormat: {error}"
            raise InvalidTrial([problem]) from None
    observer.collection.cursors = cursors
    return reading


def _container(job: TrialJob, pod: Pod) -> ContainerStatus | None:
    containers = [each.to_dict() for each in pod.spec.containers]
    main = job.provider.training_container(job.trial, containers)
    name = SIDECAR if job.source.path else main and main["name"]
    return next((each for each in container_statuses(pod) if main and each.name == name), None)


class _Log:
    def __init__(self, observer: Observer, lines: TextLines | JsonLines, cursor: Cursor) -> None:
        self._observer, self._lines, self._cursor = observer, lines, cursor
        self._second = int(cursor.second.timestamp()) if cursor.second else 0
        self._at = float(self._second)

    async def read(self, pod: Pod, container: ContainerStatus, ctx: Context) -> bool:
        """Read on from the cursor, and return whether the end of the log was reached."""
        skip, batch, size, start = self._cursor.lines, list[str](), 0, ctx.now()
        since = self._cursor.second
        log = ctx.client.logs(pod.name, container=container.name, since=since, timestamps=True)
        # The log may begin with the rest of a line from before `since`. That was read already.
        is_rest = since is not None
        async with aclosing(log) as stamped:
            async for line in stamped:
                if is_rest := is_rest and seconds(line) is None:
                    continue
                if (skip := skip - 1) >= 0:
                    continue
                if size > _BATCH_CHARACTERS:
                    await asyncio.to_thread(self._take, batch)
                    batch, size = [], 0
                    if (ctx.now() - start).total_seconds() > _TURN_SECONDS:
                        return False
                batch.append(line)
                size += len(line)
        # A long last line may not have ended yet, so it is left for the next reading.
        if batch and container.state.running and len(batch[-1].encode()) >= _PART_BYTES:
            batch.pop()
        if batch:
            await asyncio.to_thread(self._take, batch)
        return True

    def _take(self, batch: list[str]) -> None:
        """Runs in a thread, because the user's filters may be slow."""
        count = self._cursor.lines
        for line in batch:
            # A part of a very long line has no time of its own.
            if (stamp := seconds(line)) is not None:
                self._at, line = stamp, line.partition(" ")[2]
            if int(self._at) > self._second:
                self._second, count = int(self._at), 0
            count += int(self._at) == self._second
            # A progress bar ends its lines with a carriage return.
            for part in line.split("\r"):
                for name, value, at, prefix in self._lines.read(part):
                    self._observer.add(name, value, self._at if at is None else at, prefix)
        self._observer.keep_history()
        self._cursor.second, self._cursor.lines = datetime.fromtimestamp(self._second, UTC), count
