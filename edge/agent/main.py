"""Runs the agent: opens its database, takes the workers' reports, and connects to the manager."""

import asyncio
import os
import signal
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import structlog

from trimtab.controller.addresses import split_address
from trimtab.controller.errors import ConfigError
from trimtab.controller.listening import listening
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.renaming import renamed
from trimtab.controller.retrying import poll
from trimtab.controller.tasks import cancel
from trimtab.edge.agent.database import Database, NotOurs
from trimtab.edge.agent.duties import Duties
from trimtab.edge.agent.endpoint import readiness_route, worker_routes
from trimtab.edge.agent.knowledge_routes import KnowledgeRoutes
from trimtab.edge.agent.lanes import Lanes
from trimtab.edge.agent.site import Site
from trimtab.edge.agent.uplink import Uplink
from trimtab.edge.protocol import AGENT, STATE_DIRECTORY, Assignment, Owner
from trimtab.jobtools.storage import Host, urls

_RETRY_SECONDS = 3

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Agent:
    manager: str
    """`HOST:PORT`."""
    token: Path
    authority: Path
    host_mount: Path
    """Where the node's `/` is seen."""
    roots: Sequence[str]
    address: str
    """Where workers report."""
    is_same_user: bool = False
    """Whether workers run as the agent's own user."""

    def serve(self) -> None:
        """Run as the whole program."""
        configure_logs()
        split_address(self.manager)
        # Exit at once: a thread that copies a model cannot be stopped, and is safe to kill.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os._exit(0))
        asyncio.run(self.run())

    async def run(self) -> None:
        """Run until cancelled. The process may safely be killed at any moment."""
        with closing(Lanes()) as lanes:
            await _Running(self, self._host(), lanes).run()

    def _host(self) -> Host:
        """Follow the roots that are links, such as to another disk, once at the start.

        A link inside another root or a namespace's root is not followed: a worker could make it.
        """
        real = Host(self.host_mount).real_path

        def followed(root: str) -> str:
            if urls.NAMESPACE not in root:
                return real(root)
            shared = root.partition(urls.NAMESPACE)[0].rpartition("/")[0]
            return real(shared).rstrip("/") + root.removeprefix(shared)

        outermost = [e for e in self.roots if not urls.is_within(e, set(self.roots) - {e})]
        return Host(self.host_mount, [*map(followed, outermost)], hidden=[real(STATE_DIRECTORY)])


class _Running:
    """The running agent. While its database is unusable, it tells the manager and workers why."""

    def __init__(self, agent: Agent, host: Host, lanes: Lanes) -> None:
        self._agent, self._lanes, self._host = agent, lanes, host
        self._state = agent.host_mount / self._host.real_path(STATE_DIRECTORY).lstrip("/")
        self._posted = asyncio.Event()
        self._database: Database | str = self._open()
        self._uplink: Uplink | None = None
        self._duties: Duties | None = None

    async def run(self) -> None:
        routes = worker_routes(self._current, self._posted.set, self._problem)
        routes.append(readiness_route(self._problem))
        parts = self._current, self._site_of, self._assigned, self._lanes, self._posted.set
        routes += KnowledgeRoutes(*parts).routes()
        try:
            async with listening("workers", self._agent.address, routes):
                while True:
                    if isinstance(self._database, str):
                        await self._wait_for_the_disk(self._database)
                    else:
                        await self._work(self._database)
        finally:
            if isinstance(self._database, Database):
                self._database.close()

    def _open(self) -> Database | str:
        try:
            self._state.mkdir(parents=True, exist_ok=True)
            return Database(self._state / "agent.db")
        except NotOurs as error:
            raise ConfigError(f"cannot open {self._state / 'agent.db'}: {error}") from None
        except (OSError, sqlite3.Error) as error:
            return _trouble(error)

    async def _work(self, database: Database) -> None:
        loop, failures = asyncio.get_running_loop(), asyncio.Queue[sqlite3.Error]()
        database.on_failure = lambda error: loop.call_soon_threadsafe(failures.put_nowait, error)
        try:
            async with asyncio.TaskGroup() as tasks:
                site_of = partial(self._site_of, database)
                self._duties = Duties(database, site_of, self._lanes, tasks, self._posted.set)
                tasks.create_task(self._dial(database, self._duties.assign).run())
                raise await failures.get()
        except* sqlite3.Error as group:
            database.close()
            self._database = _trouble(group.exceptions[0])

    async def _wait_for_the_disk(self, problem: str) -> None:
        log.error("the agent cannot work, and will try again", problem=problem)
        telling = asyncio.create_task(self._dial(problem, lambda *_: None).run())
        try:
            await asyncio.sleep(_RETRY_SECONDS)
            await poll(self._reopen, _RETRY_SECONDS, until=lambda outcome: outcome != problem)
        finally:
            await cancel(telling)

    async def _reopen(self) -> Database | str:
        self._database = self._open()
        return self._database

    def _dial(self, database: Database | str, on_assignment: Callable[..., None]) -> Uplink:
        files = self._agent.token, self._agent.authority
        service, dot, rest = self._agent.manager.partition(".")
        manager = renamed(service, AGENT) + dot + rest
        self._uplink = Uplink(manager, *files, database, on_assignment, self._posted)
        return self._uplink

    def _site_of(self, database: Database, owner: Owner) -> Site:
        host = replace(self._host, roots=urls.roots_for(owner.namespace, self._host.roots))
        hot_updates = Host(self._state).place("/hot-update") / owner.uid
        now = partial(datetime.now, UTC)
        return Site(owner.uid, host, hot_updates, database, now, self._agent.is_same_user)

    def _assigned(self, uid: str) -> Assignment | None:
        return self._duties.assigned(uid) if self._duties else None

    def _current(self) -> Database:
        if isinstance(self._database, str):
            raise sqlite3.OperationalError(self._database)
        return self._database

    def _problem(self) -> str:
        if isinstance(self._database, str):
            return self._database
        return self._uplink.problem if self._uplink else "it is starting"


def _trouble(error: BaseException) -> str:
    cause = error.strerror if isinstance(error, OSError) else error
    return f"{STATE_DIRECTORY}/agent.db: {cause}"[:1000]
