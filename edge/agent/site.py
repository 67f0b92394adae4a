"""What a duty has to work with, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from trimtab.edge.agent.database import Database
from trimtab.edge.protocol import Location, Report
from trimtab.jobtools.storage import Host, Place, is_remote
from trimtab.jobtools.storage.remote import RemotePlace

RETRY_SECONDS = 5


class Progress(NamedTuple):
    """A duty is run again after `again_in` seconds, until it has completed or failed."""

    report: Report | None
    again_in: float = RETRY_SECONDS


@dataclass(frozen=True)
class Site:
    """The node, as the duties of one object see it."""

    uid: str
    host: Host
    hot_updates: Place
    database: Database
    now: Callable[[], datetime]
    is_same_user: bool = False
    """Whether workers run as the agent's own user."""

    def place(self, location: Location) -> Place:
        if is_remote(location.url):
            return RemotePlace(location.url, location.credential, is_guarded=True)
        return self.host.place(location.url)

    def recall(self, key: str) -> Any:
        return self.database.recall(self.uid, key)

    def note(self, key: str, value: Any) -> None:
        if value != self.recall(key):
            self.database.note(self.uid, key, value)
