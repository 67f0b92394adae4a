"""Ending tasks without leaving any behind."""

import asyncio
from typing import Any


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    """Cancel `tasks` and wait for them. Raises what the first that failed raised."""
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


def expire(limit: asyncio.Timeout) -> None:
    """Have its block raise `TimeoutError` now."""
    if not limit.expired():
        limit.reschedule(0)
