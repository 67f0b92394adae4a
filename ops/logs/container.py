"""Reads one container's log, across its restarts and across broken streams."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC
from functools import partial

from trimtab.apis.core.v1 import ContainerStateTerminated, ContainerStatus, Pod
from trimtab.controller import Client, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.clock import Clock, timestamp
from trimtab.controller.errors import BadRequest, NotFound, is_outage
from trimtab.controller.rest.connection import Call
from trimtab.controller.rest.transport import Stream, text_lines
from trimtab.ops.logs.cursor import Cursor
from trimtab.ops.logs.lines import INCOMPLETE, Line, cleaned
from trimtab.plugins.pod_problems import container_statuses

_LONGEST_LINE = 1 << 16
_SILENCE_SECONDS, _LINGER_SECONDS, _LONGEST_PAUSE = 60, 2, 5
# How often the last read of a log is tried, by whether it is followed and the server is away.
_TRIES = {(False, False): 1, (False, True): 5, (True, False): 3, (True, True): 120}


class ContainerLog:
    def __init__(
        self,
        client: Client,
        pod: Pod,
        name: str,
        source: str,
        emit: Callable[[Line], Awaitable[None]],
        *,
        follow: bool,
        tail: int | None,
    ) -> None:
        self._client, self._pod, self._name = client, pod, name
        self._source, self._emit = source, emit
        self._follows, self._tail = follow, tail if _has_run(self._status(pod)) else None
        self._cursor, self._changed = Cursor(), asyncio.Event()
        self._is_over = not follow
        # The restart counts of the run that is being read, and of the last whose end was told.
        self._run, self._told_end = 0, -1
        self._unfinished: Callable[[], str | None] | None = None

    def update(self, pod: Pod) -> None:
        old, self._pod = self._pod, pod
        if (self._status(old), old.status.phase) != (self._status(pod), pod.status.phase):
            self._changed.set()

    def finish(self) -> None:
        """Have `run` return once it has read what is there, even if the container goes on."""
        self._is_over = True
        self._changed.set()

    async def run(self) -> None:
        failures = Counter[bool]()
        while True:
            self._changed.clear()
            has_ended, count = self._has_ended(), self._cursor.count
            is_last = has_ended or self._is_over
            try:
                if _has_run(self._status(self._pod)) or (is_last and self._follows):
                    await self._read(is_last=is_last)
            except NotFound:
                return await self._lose_pod(was_cut_off=bool(failures))
            except TrimtabError as error:
                if self._cursor.count > count:
                    failures.clear()
                failures[is_away := is_outage(error)] += 1
                if is_last and failures[is_away] >= _TRIES[self._follows, is_away]:
                    return await self._note(f"{INCOMPLETE}: {error}")
                if failures.total() == 1:
                    await self._note(f"{error}; trying again")
                await Clock().wait(self._changed, min(failures.total() / 2, _LONGEST_PAUSE))
                continue
            failures.clear()
            # If the API server loses the node, the stream ends as if it were whole. So a log that
            # has ended is read until nothing new comes.
            if is_last and not (has_ended and self._cursor.count > count):
                await self._flush()
                return await self._tell_last_end()
            if not is_last:
                await self._pause()

    async def _note(self, text: str) -> None:
        await self._emit(Line(self._source, self._pod.name, cleaned(text), is_note=True))

    async def _pause(self) -> None:
        status = self._status(self._pod)
        if status and status.state.running:
            await Clock().wait(self._changed, 1)
        else:
            await self._tell_last_end()
            await self._changed.wait()

    async def _read(self, *, is_last: bool) -> None:
        # Logs are asked for by name, which another pod may have taken.
        pod = await self._client.get(Pod, self._pod.name, namespace=self._pod.namespace)
        if pod.metadata.uid != self._pod.metadata.uid:
            raise NotFound(f"the pod {pod.name} was replaced")
        if not ((status := self._status(pod)) and _has_run(status)):
            return
        is_between_runs = status.state.waiting is not None
        if self._tail is not None:
            await self._read_tail(status, self._tail)
        # The current run is opened first, so that a restart in between cannot hide a run.
        async with self._stream(previous=is_between_runs, follow=not is_last) as current:
            may_restart = status.restart_count or pod.spec.restart_policy != "Never"
            if may_restart and not is_between_runs:
                with suppress(BadRequest):
                    async with self._stream(previous=True) as previous:
                        await self._pass_on(previous, is_whole=True)
            await self._tell_restart(status)
            await self._pass_on(current, is_whole=is_between_runs)

    async def _read_tail(self, status: ContainerStatus, tail: int) -> None:
        """With a `tail` of 0, one line is read all the same, to learn where the log ends."""
        run = status.state.running or status.state.terminated or status.last_state.terminated
        is_between_runs = status.state.waiting is not None
        async with self._stream(previous=is_between_runs, tail=tail or 1) as stream:
            await self._pass_on(stream, is_whole=is_between_runs or not tail, is_shown=tail > 0)
        self._cursor.since = self._cursor.since or (run.started_at if run else None)
        self._run, self._tail = status.restart_count or 0, None

    @asynccontextmanager
    async def _stream(
        self, *, previous: bool, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator["_Output"]:
        follow, since = follow and not previous, self._cursor.since
        switches = {"timestamps": True, "previous": previous, "follow": follow}
        query = {"container": self._name} | {k: "true" for k, is_on in switches.items() if is_on}
        if since:
            query["sinceTime"] = timestamp(since.astimezone(UTC))
        elif tail:
            query["tailLines"] = str(tail)
        call = Call("get", Pod, self._pod.namespace, self._pod.name, "log", query)
        async with connection_of(self._client).stream(call, _SILENCE_SECONDS) as stream:
            yield _Output(stream, (lambda: self._is_over) if follow else None)

    async def _pass_on(self, output: "_Output", *, is_whole: bool, is_shown: bool = True) -> None:
        sift = self._cursor.sieve()
        async for line in text_lines(output, _LONGEST_LINE):
            self._unfinished = None
            if output.has_ended and not is_whole:
                # The line has no newline, and a later stream may bring more of it.
                self._unfinished = partial(sift, line)
            elif (text := sift(line)) is not None and is_shown:
                await self._emit(Line(self._source, self._pod.name, cleaned(text)))

    async def _flush(self) -> None:
        if self._unfinished and (text := self._unfinished()):
            await self._emit(Line(self._source, self._pod.name, cleaned(text)))

    async def _lose_pod(self, *, was_cut_off: bool) -> None:
        await self._flush()
        if was_cut_off:
            await self._note(f"{INCOMPLETE}: the pod {self._pod.name} is gone")
        elif self._cursor.count:
            await self._tell_last_end()
        elif _has_run(self._status(self._pod)):
            await self._note(f"the pod {self._pod.name} is gone, and no line was read from it")

    async def _tell_restart(self, status: ContainerStatus) -> None:
        if (run := status.restart_count or 0) <= self._run:
            return
        # Between two runs, the last state and the previous log are those of the latest run.
        if not status.state.waiting:
            await self._tell_end(run - 1, status.last_state.terminated)
        is_lost = run - self._run > (0 if status.state.waiting and not self._cursor.count else 1)
        self._run = run
        lost = "; its node keeps no log of the earlier runs" if is_lost else ""
        await self._note(f"restarted, {f'{run} times' if run > 1 else 'once'} so far{lost}")

    async def _tell_last_end(self) -> None:
        status = self._status(self._pod)
        if status and not status.state.running and (status.restart_count or 0) == self._run:
            await self._tell_end(self._run, status.state.terminated or status.last_state.terminated)

    async def _tell_end(self, run: int, end: ContainerStateTerminated | None) -> None:
        # A sidecar is killed when its pod has succeeded, which is no news.
        if end and end.exit_code and run > self._told_end and self._pod.status.phase != "Succeeded":
            self._told_end = run
            await self._note(f"exited with {end.exit_code} ({end.reason or 'Error'})")

    def _status(self, pod: Pod) -> ContainerStatus | None:
        return next((each for each in container_statuses(pod) if each.name == self._name), None)

    def _has_ended(self) -> bool:
        pod, status = self._pod, self._status(self._pod)
        steps = [each.name for each in pod.spec.init_containers if each.restart_policy != "Always"]
        end = status.state.terminated if status and self._name in steps else None
        return pod.status.phase in ("Succeeded", "Failed") or bool(end and not end.exit_code)


class _Output:
    """A stream that knows whether it has ended. If it is followed, it ends soon after `is_over`."""

    def __init__(self, stream: Stream, is_over: Callable[[], bool] | None) -> None:
        self._stream, self._is_over = stream, is_over
        self._lingered = 0.0
        self.has_ended = False

    async def read(self) -> bytes:
        chunk = await (self._follow(self._is_over) if self._is_over else self._stream.read())
        self.has_ended = not chunk
        return chunk

    async def _follow(self, is_over: Callable[[], bool]) -> bytes:
        """Only waiting counts, so a slow reader still gets all that a deleted pod had sent."""
        chunk = None
        while chunk is None and self._lingered < _LINGER_SECONDS:
            began = time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    chunk = await self._stream.read()
            self._lingered += (time.monotonic() - began) * is_over()
        return chunk or b""

    def close(self) -> None:
        self._stream.close()


def _has_run(status: ContainerStatus | None) -> bool:
    if status is None:
        return False
    return bool(status.state.running or status.state.terminated or status.last_state.terminated)
