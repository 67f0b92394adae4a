"""Shares the agent's threads, so that a stalled server holds up only the duties that use it."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from trimtab.apis import Schema
from trimtab.edge.protocol import Duty, Location, Owner
from trimtab.jobtools.storage import is_remote, urls

T = TypeVar("T")

# How many duties of one namespace run at once: at one server or on the node, and at all servers.
_AT_ONE_PLACE, _AT_ALL_SERVERS = 8, 32
_MOST_THREADS = 1024


class Lanes:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "duty")
        self._lanes = WeakValueDictionary[tuple[str, ...], asyncio.Semaphore]()
        self._turns = WeakValueDictionary[str, "threading.Lock"]()

    async def run(self, owner: Owner, duty: Duty, work: Callable[[], T]) -> T:
        """A cancelled call leaves its thread running, so the owner's next duty waits for it."""
        turn, servers = self._turns.setdefault(owner.uid, threading.Lock()), {*_servers(duty)}

        def in_turn() -> T:
            with turn:
                return work()

        own = self._lane((owner.namespace, "at", *sorted(servers)), _AT_ONE_PLACE)
        async with own, self._lane((owner.namespace, str(bool(servers))), _AT_ALL_SERVERS):
            return await asyncio.get_running_loop().run_in_executor(self._threads, in_turn)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _lane(self, name: tuple[str, ...], width: int) -> asyncio.Semaphore:
        return self._lanes.setdefault(name, asyncio.Semaphore(width))


def _servers(part: Any) -> Iterator[str]:
    if isinstance(part, Location):
        if urls.is_web(part.url):
            yield urlsplit(part.url).netloc
        elif is_remote(part.url):
            yield part.credential.endpoint if part.credential else "s3"
    elif isinstance(part, Schema | list):
        for inner in part if isinstance(part, list) else vars(part).values():
            yield from _servers(inner)
