"""Starts and ends tasks without leaving any behind."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def start(work: Coroutine[Any, Any, None], started: asyncio.Event) -> asyncio.Task[None]:
    """Run `work` as a task and wait for `started`. If the task fails first, raise its error."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: started.set())
    try:
        await started.wait()
    except BaseException:
        await cancel(task)
        raise
    if task.done():
        task.result()
    return task


async def unless(event: asyncio.Event, work: Coroutine[Any, Any, None]) -> bool:
    """Await `work`, but cancel it once `event` is set. Return whether the event is still unset."""
    tasks = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    return not event.is_set()


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    """Cancel `tasks` and wait for them. If any failed, raise the error of the first."""
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


def expire(limit: asyncio.Timeout) -> None:
    """Make the block that `limit` guards raise `TimeoutError` now."""
    if not limit.expired():
        limit.reschedule(0)
