"""Puts the agent together."""

import asyncio
import os
import signal
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from trimtab.controller.errors import ConfigError
from trimtab.controller.listening import listening
from trimtab.controller.logs import configure_logs
from trimtab.controller.settings import split_address
from trimtab.edge.agent.database import Database
from trimtab.edge.agent.duties import Duties
from trimtab.edge.agent.endpoint import worker_routes
from trimtab.edge.agent.uplink import Uplink
from trimtab.edge.protocol import STATE_DIRECTORY
from trimtab.edge.storage import Host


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
        state = self.host_mount / STATE_DIRECTORY.lstrip("/")
        try:
            state.mkdir(parents=True, exist_ok=True)
            database = Database(state / "agent.db")
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open {state / 'agent.db'}: {error}") from None
        host = Host(self.host_mount, self.roots, hidden=[STATE_DIRECTORY])
        posted = asyncio.Event()
        with closing(database):
            async with (
                listening("workers", self.address, worker_routes(database, posted.set)),
                asyncio.TaskGroup() as tasks,
            ):
                duties = Duties(database, host, Host(state).place("/hot-update"), tasks, posted.set)
                uplink = Uplink(
                    self.manager, self.token, self.authority, database, duties.assign, posted
                )
                await uplink.run()
