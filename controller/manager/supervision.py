"""The seam for a manager made of independent parts, which serves what it can.

An operator's own `Manager` has no supervisor: it is ready only when all its kinds can be read.
"""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from trimtab.controller.client.client import Client
from trimtab.controller.webhooks.admission import AdmissionHook

if TYPE_CHECKING:
    from trimtab.controller.reconcile.group import ControllerGroup


@runtime_checkable
class Supervisor(Protocol):
    """Decides which controllers and webhooks stand aside.

    With a supervisor, a kind that the server refuses to list fails no probe.
    """

    unmade: str
    """Why the cluster may call admission webhooks that the manager lacks. Such calls pass."""

    def attach(self, group: "ControllerGroup") -> None:
        """Called before anything runs."""

    def review(self) -> None:
        """Hold each pool that lacks a kind. Called as soon as the server refuses to list a kind."""

    async def run(self, client: Client) -> None:
        """Runs on every replica."""

    async def lead(self, client: Client) -> None:
        """Runs on the leader."""

    def problem(self) -> str:
        """Why the manager serves nothing at all, if that is so."""

    def excuse(self, hook: AdmissionHook[Any]) -> str:
        """Why `hook` must admit requests unchecked for now, or nothing."""
