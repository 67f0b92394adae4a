"""Waits for what no watch tells of."""

import asyncio
import time
from collections.abc import Awaitable, Callable

PATIENCE_SECONDS, _POLL_SECONDS = 60, 0.05


async def until_done(
    attempt: Callable[[], Awaitable[object]],
    *passing: type[Exception],
    patience: float = PATIENCE_SECONDS,
) -> None:
    """Try again while it raises one of `passing`. After `patience` seconds, let that through."""
    deadline = time.monotonic() + patience
    while True:
        try:
            await attempt()
        except passing:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return
