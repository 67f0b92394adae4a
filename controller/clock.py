"""The library's only source of time, so that a test can supply its own."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        # The loop's time would be stale: uvloop reads it once a turn, and a turn can take long.
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await self.wait(asyncio.Event(), seconds)

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        """Wait for `event`, and set it if `seconds` pass first."""
        timer = self.call_later(seconds, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()


def timestamp(moment: datetime) -> str:
    """A time from `Clock.now`, as the API spells it."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
