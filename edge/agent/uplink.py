"""The agent's connection to the manager."""

import asyncio
import random
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import aiohttp
import structlog
from pydantic import ValidationError

from trimtab.apis.schema import describe
from trimtab.controller.retrying import poll
from trimtab.controller.tasks import cancel
from trimtab.edge import protocol
from trimtab.edge.agent.database import Database
from trimtab.edge.protocol import Assignment, Downward, Hello, Owner, Upward, encode

# Only the leader listens, so behind a Service some attempts fail by design. The waits stay short.
_FIRST_WAIT, _LONGEST_WAIT, _CONNECT_SECONDS = 0.1, 3, 10

# This many owners fit one `Hello`, even with the longest names. A later connection names others.
_MOST_HELD = 8000
# The least time between two reports of one worker's progress.
_PROGRESS_SECONDS = 3

log = structlog.get_logger()

_Socket: TypeAlias = "aiohttp.ClientWebSocketResponse[bool]"


class Uplink:
    """`token` and `authority` are read anew for each connection, since both are rotated.

    If `database` is a text that says why there is none, the uplink only tells the manager that.
    """

    def __init__(
        self,
        address: str,
        token: Path,
        authority: Path,
        database: Database | str,
        on_assignment: Callable[[Owner, Assignment | None], None],
        outbox_changed: asyncio.Event,
    ) -> None:
        self._url = f"wss://{address}{protocol.ROUTE}"
        self._token, self._authority, self._database = token, authority, database
        self._on_assignment, self._outbox_changed = on_assignment, outbox_changed
        self._wait = _FIRST_WAIT
        self.problem = "it has not yet dialled the manager"
        """Why the agent is not connected, or empty while it is connected."""

    async def run(self) -> None:
        """Stay connected until cancelled."""
        timeout = aiohttp.ClientTimeout(total=_CONNECT_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            await poll(lambda: self._attempt(session), self._next_wait, until=lambda _: False)

    async def _attempt(self, session: aiohttp.ClientSession) -> None:
        try:
            await self._connect(session)
            problem = "the connection was closed"
        except aiohttp.WSServerHandshakeError as error:
            problem = f"the manager answered {error.status}; its log says why"
        except (aiohttp.ClientError, OSError) as error:
            problem = str(error) or type(error).__name__
        if problem != self.problem:
            self.problem = problem
            log.warning("not connected to the manager; will retry", url=self._url, error=problem)

    def _next_wait(self, _: None) -> float:
        wait, self._wait = self._wait, min(2 * self._wait, _LONGEST_WAIT)
        return wait * random.uniform(0.5, 1)

    async def _connect(self, session: aiohttp.ClientSession) -> None:
        async with session.ws_connect(
            self._url,
            ssl=ssl.create_default_context(cafile=self._authority),
            headers={"Authorization": f"Bearer {self._token.read_text().strip()}"},
            heartbeat=protocol.HEARTBEAT_SECONDS,
            max_msg_size=protocol.LARGEST_MESSAGE,
        ) as socket:
            log.info("connected to the manager", url=self._url)
            self._wait, self.problem = _FIRST_WAIT, ""
            if isinstance(self._database, str):
                await socket.send_str(encode(Hello(problem=self._database)))
                async for _ in socket:
                    pass
            else:
                await self._exchange(socket, self._database)

    async def _exchange(self, socket: _Socket, database: Database) -> None:
        owners = database.owners()
        held = random.sample(owners, min(len(owners), _MOST_HELD))
        await socket.send_str(encode(Hello(held=held)))
        # An owner's next report waits for the receipt of the one under way. An owner that the hello
        # left out waits until the manager names it, or the manager would drop its report.
        unnamed, under_way = {e.uid for e in owners} - {e.uid for e in held}, set[str]()
        sending = asyncio.create_task(self._send(socket, database, unnamed, under_way))
        try:
            async for frame in socket:
                if frame.type == aiohttp.WSMsgType.TEXT and (message := _read(frame.data)):
                    if message.receipt is None:
                        self._on_assignment(message.owner, message.assignment)
                    else:
                        database.delivered(message.receipt)
                    (unnamed if message.receipt is None else under_way).discard(message.owner.uid)
                    self._outbox_changed.set()
        finally:
            await cancel(sending)

    async def _send(
        self, socket: _Socket, database: Database, unnamed: set[str], under_way: set[str]
    ) -> None:
        pace = _Pace(self._outbox_changed.set)
        try:
            while True:
                self._outbox_changed.clear()
                for message in database.oldest_reports():
                    uid = message.owner.uid
                    if uid not in under_way and uid not in unnamed and pace.admits(message):
                        under_way.add(uid)
                        await socket.send_str(encode(message))
                await self._outbox_changed.wait()
        except (aiohttp.ClientError, OSError):
            await socket.close()


class _Pace:
    """Holds back a worker's progress, since each report costs the manager a write.

    A held report stays in the outbox, where the next one of the same process replaces it.
    """

    def __init__(self, on_release: Callable[[], None]) -> None:
        self._on_release, self._held = on_release, set[tuple[str, ...]]()

    def admits(self, message: Upward) -> bool:
        report = message.report
        if not (report.worker and report.outcome == "running"):
            return True
        started = str(report.details.get("startTime"))
        process = message.owner.uid, report.source, report.worker, started
        if process in self._held:
            return False
        self._held.add(process)
        asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._release, process)
        return True

    def _release(self, process: tuple[str, ...]) -> None:
        self._held.remove(process)
        self._on_release()


def _read(text: str) -> Downward | None:
    try:
        return Downward.from_json(text)
    except ValidationError as error:
        log.error("cannot read the manager's message; is it newer?", error=describe(error))
        return None
