"""Puts the agent together."""

import asyncio
import os
import signal
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from trimtab.controller.errors import ConfigError
from trimtab.controller.listening import listening
from trimtab.controller.logs import configure_logs
from trimtab.controller.settings import split_address
from trimtab.edge.agent.database import Database
from trimtab.edge.agent.duties import Duties
from trimtab.edge.agent.endpoint import readiness_route, worker_routes
from trimtab.edge.agent.site import Site
from trimtab.edge.agent.uplink import Uplink
from trimtab.edge.protocol import STATE_DIRECTORY
from trimtab.edge.storage import Host, urls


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
        # At once: a thread that copies a model cannot be stopped, and need not be.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os._exit(0))
        asyncio.run(self.run())

    async def run(self) -> None:
        """Run until cancelled. It may be killed at any moment."""
        host = self._host()
        state = self.host_mount / host.real_path(STATE_DIRECTORY).lstrip("/")
        try:
            state.mkdir(parents=True, exist_ok=True)
            database = Database(state / "agent.db")
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open {state / 'agent.db'}: {error}") from None

        def site_of(uid: str) -> Site:
            hot_updates = Host(state).place("/hot-update") / uid
            now = partial(datetime.now, UTC)
            return Site(uid, host, hot_updates, database, now, self.is_same_user)

        posted, tasks = asyncio.Event(), asyncio.TaskGroup()
        duties = Duties(database, site_of, tasks, posted.set)
        uplink = Uplink(self.manager, self.token, self.authority, database, duties.assign, posted)
        routes = [*worker_routes(database, posted.set), readiness_route(lambda: uplink.problem)]
        with closing(database):
            async with listening("workers", self.address, routes), tasks:
                await uplink.run()

    def _host(self) -> Host:
        """A root may be a link, as to another disk. It is followed only now, and one that lies in
        another root never, because a worker could have made that link.
        """
        real = Host(self.host_mount).real_path
        outermost = [e for e in self.roots if not urls.is_within(e, set(self.roots) - {e})]
        return Host(self.host_mount, [real(e) for e in outermost], hidden=[real(STATE_DIRECTORY)])
