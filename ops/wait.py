"""What `trimtab wait` does."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from trimtab.apis import Resource
from trimtab.controller import Client, TrimtabError
from trimtab.controller.tasks import cancel
from trimtab.ops.status.one_job import follow_job
from trimtab.ops.status.tree import Node, summarizers

_LAST_STATE_SECONDS = 5


async def wait_for_job(
    client: Client, subject: str, timeout: float | None, show: Callable[[Node], None]
) -> Node:
    """Return the job once it has ended, or is ready if it never ends. Until then `show` gets it.

    Raises `TimeoutError`, though never before the job was looked at once.
    """
    deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
    async with aclosing(follow_job(client, subject)) as views:
        job = await anext(views)
        deletion = asyncio.create_task(_as_deleted(client, job.obj))
        try:
            while not (job.has_ended or job.summary.is_ready):
                show(job)
                async with asyncio.timeout_at(deadline):
                    later = await anext(views, None)
                job = later or await _ended_unseen(job, deletion)
        finally:
            await cancel(deletion)
    return job


async def _as_deleted(client: Client, job: Resource) -> Resource:
    changes = client.watch(type(job), namespace=job.namespace, fields={"metadata.name": job.name})
    try:
        async with aclosing(changes):
            async for change in changes:
                if change.type == "DELETED" and change.object.metadata.uid == job.metadata.uid:
                    return change.object
    except TrimtabError:
        pass
    return job


async def _ended_unseen(job: Node, deletion: asyncio.Task[Resource]) -> Node:
    """A job with a short time to live ends and is deleted between two views."""
    if (await asyncio.wait([deletion], timeout=_LAST_STATE_SECONDS))[0]:
        obj = deletion.result()
        summary = summarizers()[type(obj)](obj)
        if summary and (last := Node(obj, summary, [], summary.why)).has_ended:
            return last
    raise TrimtabError(f"{job.title} was deleted before it ended")
