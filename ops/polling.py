"""Waits for what no watch tells of."""

import asyncio
import time
from collections.abc import Awaitable, Callable

_PATIENCE_SECONDS, _POLL_SECONDS = 60, 0.05


async def until_done(attempt: Callable[[], Awaitable[object]], *passing: type[Exception]) -> None:
    """Try again while it raises one of `passing`. After a minute, let that through."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            await attempt()
        except passing:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return
