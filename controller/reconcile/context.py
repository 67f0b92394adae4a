"""What a reconcile is given, and what it returns."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import structlog
from structlog.typing import FilteringBoundLogger

from trimtab.apis import Resource
from trimtab.apis.interop import Foreign
from trimtab.apis.kinds import Kind, R, as_kind, as_resource
from trimtab.controller.client.client import Client, backend_of, connection_of
from trimtab.controller.client.entry import Entry, Key, decode
from trimtab.controller.errors import NotFound, TerminalError
from trimtab.controller.reconcile.events import Recorder, Topic
from trimtab.controller.reconcile.ownership.children import Children
from trimtab.controller.reconcile.status import WorkingCopy


@dataclass(frozen=True, kw_only=True)
class Result:
    """Asks for another run in `requeue_after` seconds at the latest. `None` asks for none."""

    requeue_after: float | None = None

    def __post_init__(self) -> None:
        if self.requeue_after is not None and not math.isfinite(self.requeue_after):
            raise ValueError(f"requeue_after is a number of seconds, not {self.requeue_after}")


NO_REQUEUE = Result()


@dataclass(slots=True)
class Reconciled:
    """What a run knows of its object. The run fills this in, and its `Context` reads it."""

    uid: str = ""
    children: Children | None = None
    copy: WorkingCopy[Any] | None = None
    is_daemon: bool = False


class Context:
    """The tools of one run, or of one daemon. The manager makes it, and it is of no use later."""

    client: Client
    """Reads declared kinds from the cache, and defaults to the object's namespace."""

    def __init__(
        self,
        client: Client,
        why: Callable[[], str],
        recorder: Recorder,
        kind: type[Resource],
        key: Key,
        owns: Sequence[type[Resource]],
        reconciled: Reconciled | None = None,
    ) -> None:
        self.client = client
        self._why = why
        self._recorder, self._kind, self._key = recorder, kind, key
        self._reconciled = reconciled or Reconciled()

    @property
    def why(self) -> str:
        """What caused this run. It is for people: a reconcile must not depend on it."""
        return self._why()

    @cached_property
    def log(self) -> FilteringBoundLogger:
        """Its lines carry the controller, the object, the run's id and `why`."""
        bound: FilteringBoundLogger = structlog.get_logger().bind(
            controller=self.client.field_manager,
            object=str(self._key),
            reconcile_id=secrets.token_hex(4),
            why=self.why,
        )
        return bound

    def now(self) -> datetime:
        """The time in UTC. Under `FakeCluster` it follows `advance`."""
        return connection_of(self.client).clock.now()

    async def sleep(self, seconds: float) -> None:
        """For daemons. Unlike `asyncio.sleep`, it follows `FakeCluster.advance`."""
        await connection_of(self.client).clock.sleep(seconds)

    async def apply(self, obj: R | Foreign, *, adopt: bool = False, create_only: bool = False) -> R:
        """Make the child `obj` be as given, and return the live object. Its kind is in `owns=`.

        Nothing is sent while the cluster agrees. Drift is repaired, and fields that are no longer
        given are dropped. An object that this owner does not control raises `NotOwned`, unless it
        has no controller and `adopt` is set. With `create_only`, one that exists stays as it is.
        """
        ours: R = as_resource(obj)
        return await self._family().apply(ours, adopt=adopt, create_only=create_only)

    async def children(self, kind: type[R] | type[Foreign]) -> list[R]:
        """The objects of `kind` that this object controls, sorted by name within a namespace."""
        model: type[R] = as_kind(kind)
        entries = await self._family().entries(model)
        return [decode(model, await backend_of(self.client).paced(entry.json)) for entry in entries]

    async def prune(self, *kinds: Kind) -> None:
        """Delete the children that earlier runs applied and this run has not, so call it last.

        With no `kinds` it covers all of `owns=`.
        """
        await self._family().prune([as_kind(kind) for kind in kinds])

    async def save_status(self) -> None:
        """Write the status now, as before an outside effect. Let its `Conflict` end the run."""
        self._refuse_daemon()
        if self._reconciled.copy is None:
            raise TypeError("a by-key reconcile has no copy to save: use ctx.client.update_status")
        await self._reconciled.copy.save_status()

    def event(
        self,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        about: Resource | Foreign | None = None,
    ) -> None:
        """Record an Event about this object, or another. Repeats are counted, and floods cut."""
        kind, key, uid = self._kind, self._key, self._reconciled.uid
        if about is not None:
            obj: Resource = as_resource(about)
            kind, key, uid = type(obj), Key(obj.namespace, obj.name), obj.metadata.uid or ""
        topic = Topic(self.client.field_manager, kind, key, uid, reason, warning)
        self._recorder.record(topic, message)

    def _refuse_daemon(self) -> None:
        if self._reconciled.is_daemon:
            fix = "a daemon reads and writes with ctx.client"
            raise TerminalError(f"only a reconcile has children and a status to save; {fix}")

    def _family(self) -> Children:
        self._refuse_daemon()
        if self._reconciled.children is None:
            owner = f"{self._kind.resource_type.kind} {self._key}"
            raise NotFound(f"{owner} is gone, and so has no children", code=404, reason="NotFound")
        return self._reconciled.children


async def child_entries(ctx: Context, kind: type[Resource]) -> Sequence[Entry]:
    """As `Context.children`, with nothing decoded."""
    return await ctx._family().entries(kind)  # noqa: SLF001 (in the module of its class)
