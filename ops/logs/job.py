"""Reads the logs of a job's pods as they come and go."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import nullcontext

from trimtab.apis.core.v1 import Pod
from trimtab.controller import Client
from trimtab.controller.tasks import cancel
from trimtab.ops.logs.container import ContainerLog
from trimtab.ops.logs.lines import Line, cleaned, marked_pods
from trimtab.ops.status.one_job import LASTING_SECONDS
from trimtab.ops.status.tree import Node

_MOST_QUEUED, _MOST_ENDED_PODS_AT_ONCE = 256, 8


async def job_logs(
    client: Client, views: AsyncIterator[Node], *, follow: bool, tail: int | None
) -> AsyncGenerator[Line]:
    """Yield the lines of all containers of a job, or of one pod.

    `views` yields the job's tree now and after each change, and ends when the job is gone.
    Without `follow`, one pod comes after the other. `tail` limits what each container had written
    at the start. Reading waits while the caller takes no lines.
    """
    lines = asyncio.Queue[Line | Exception | None](_MOST_QUEUED)

    async def produce() -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                reader = _JobReader(client, lines, tasks, follow=follow)
                await (reader.follow(views, tail) if follow else reader.read(views, tail))
        except ExceptionGroup as errors:
            await lines.put(errors.exceptions[0])
        else:
            await lines.put(None)

    producer = asyncio.create_task(produce())
    try:
        while isinstance(line := await lines.get(), Line):
            yield line
    finally:
        await cancel(producer)
    if line:
        raise line


class _JobReader:
    def __init__(
        self,
        client: Client,
        lines: asyncio.Queue[Line | Exception | None],
        tasks: asyncio.TaskGroup,
        *,
        follow: bool,
    ) -> None:
        self._client, self._lines, self._tasks, self._follows = client, lines, tasks, follow
        self._turns = asyncio.Semaphore(_MOST_ENDED_PODS_AT_ONCE)
        self._marks: set[str] = set()
        self._note: Line | None = None
        self._telling: asyncio.Task[None] | None = None

    async def read(self, views: AsyncIterator[Node], tail: int | None) -> None:
        if (root := await anext(views, None)) is None:
            return
        if note := self._why_silent(root):
            await self._lines.put(note)
        for mark, pod in _in_order(root):
            logs = self._logs_of(mark, pod, tail)
            await self._introduce(mark, pod)
            for log in logs.values():
                await log.run()

    async def follow(self, views: AsyncIterator[Node], tail: int | None) -> None:
        followed: dict[str | None, dict[str, ContainerLog]] = {}
        async for root in views:
            self._note_when_lasting(self._why_silent(root))
            earlier, followed = followed, {}
            for mark, pod in _in_order(root):
                if (logs := earlier.pop(pod.metadata.uid, None)) is None:
                    logs = self._logs_of(mark, pod, tail)
                    self._tasks.create_task(self._follow_pod(mark, pod, logs))
                followed[pod.metadata.uid] = logs
                for log in logs.values():
                    log.update(pod)
            _finish(earlier)
            tail = None
            if root.has_ended:
                break
        _finish(followed)

    def _logs_of(self, mark: str, pod: Pod, tail: int | None) -> dict[str, ContainerLog]:
        usual = pod.spec.containers[0].name
        main = pod.metadata.annotations.get("kubectl.kubernetes.io/default-container", usual)
        return {
            each.name: ContainerLog(
                self._client,
                pod,
                each.name,
                mark if each.name == main else f"{mark}/{each.name}",
                self._lines.put,
                follow=self._follows,
                tail=tail,
            )
            for each in (*pod.spec.init_containers, *pod.spec.containers)
        }

    async def _follow_pod(self, mark: str, pod: Pod, logs: dict[str, ContainerLog]) -> None:
        has_ended = pod.status.phase in ("Succeeded", "Failed")
        steps = [each.name for each in pod.spec.init_containers if each.restart_policy != "Always"]
        # An Experiment may have kept thousands of pods, which need not all be opened at once.
        async with self._turns if has_ended else nullcontext():
            await self._introduce(mark, pod)
            for name, log in logs.items():
                if has_ended or name in steps:
                    await log.run()
                else:
                    self._tasks.create_task(log.run())

    async def _introduce(self, mark: str, pod: Pod) -> None:
        is_known = mark in self._marks
        self._marks.add(mark)
        if is_known:
            await self._lines.put(Line(mark, pod.name, f"goes on in the pod {pod.name}", True))

    def _note_when_lasting(self, note: Line | None) -> None:
        async def tell(note: Line) -> None:
            await asyncio.sleep(LASTING_SECONDS)
            await self._lines.put(note)

        if note != self._note:
            if self._telling:
                self._telling.cancel()
            self._note, self._telling = note, self._tasks.create_task(tell(note)) if note else None

    def _why_silent(self, root: Node) -> Line | None:
        pods = [each.obj for each in root.walk() if isinstance(each.obj, Pod)]
        if any(each.status.phase != "Pending" for each in pods) or (self._marks and not pods):
            return None
        text = "it has ended, and no pod with a log is left"
        if not root.has_ended:
            text = ": ".join(filter(None, ["no pod has started", root.cause]))
        return Line(root.title, "", cleaned(text), is_note=True)


def _in_order(root: Node) -> list[tuple[str, Pod]]:
    """The oldest pods come first, and rank 2 comes before rank 10."""
    return sorted(
        marked_pods(root),
        key=lambda each: (str(each[1].metadata.creation_timestamp), len(each[0]), each[0]),
    )


def _finish(pods: dict[str | None, dict[str, ContainerLog]]) -> None:
    for logs in pods.values():
        for log in logs.values():
            log.finish()
