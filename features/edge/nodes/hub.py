"""Sends objects down to nodes, and applies the reports that come up.

Nothing here is state. A node's assignment is worked out from the stored object, whenever that or
what it refers to changes, and a report counts only if its source is in that assignment. So a node
learns of and speaks for its own objects alone, and a late or repeated report finds its step gone.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

from pydantic import ValidationError

from trimtab.apis import Resource
from trimtab.apis.kinds import Kind, R
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import ApiError, Context, Controller, Key, Result, Uncached, Watch
from trimtab.edge.protocol import Assignment, Duty, Hello, Owner, Report, Upward, encode
from trimtab.features.edge import blocked as blocks
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.nodes import host_access
from trimtab.features.edge.nodes.session import Session, Topic
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.ownership import DEFINITION_METADATA, StandIn
from trimtab.features.sharing import WORKERS

Assignments: TypeAlias = Mapping[str, Assignment]
Send: TypeAlias = Callable[[R, Context], Awaitable[Assignments]]
Receive: TypeAlias = Callable[[R, Duty | str, Report, Context], Awaitable[None]]
Reads: TypeAlias = Sequence[Kind | Watch[Any] | Uncached]

# Secrets are not watched, so this is how soon an agent gets a rotated key.
_RESYNC_SECONDS = 300
_RECHECK_SECONDS = 10
# A message that is too large for an agent ends its connection, and so stops all its other work.
_LARGEST_ASSIGNMENT = 2**20
_UNSTORABLE = (400, 413, 422)


class Hub:
    def __init__(
        self, namespaces: Sequence[str] = (), settings: EdgeSettings | None = None
    ) -> None:
        self._namespaces = namespaces
        self._access = host_access.HostAccess(settings or EdgeSettings())
        self._sessions: set[Session] = set()
        self._links: dict[tuple[str, str], _Link[Any]] = {}

    def link(
        self,
        kind: type[R],
        *,
        name: str,
        send: Send[R],
        receive: Receive[R],
        reads: Reads = (),
        rules: Sequence[PolicyRule] = (),
    ) -> Controller[Any]:
        """The controller that carries `kind` to the nodes and back. The manager must run it.

        `send(obj, ctx)` returns each node's assignment. While it raises `Blocked`, the nodes keep
        what they have and their reports wait. `receive(obj, source, report, ctx)` changes
        `obj.status`; `source` is the duty or the worker's role. It may see a report twice.
        """
        own = kind.resource_type
        link = _Link(kind, StandIn(send), receive, self._sessions, self._access)
        self._links[own.api_version, own.kind] = link
        return Controller.by_key(
            kind,
            link.reconcile,
            name=name,
            reads=[DEFINITION_METADATA, *reads],
            sources=[link.nudges],
            rules=[*rules, host_access.RULE],
            resync=_RESYNC_SECONDS,
            # The agents' connections end at the leader.
            sharded=False,
            **WORKERS,
        )

    @contextmanager
    def connect(self, node: str, hello: Hello) -> Iterator[Session]:
        """Open a session for the authenticated `node`, and send it all its assignments."""
        session = Session(node, hello.problem)
        for owner in hello.held:
            if link := self._link_for(owner):
                session.hold(owner)
                link.nudge(Topic.of(owner).key)
        self._nudge_all_on(node)
        self._sessions.add(session)
        try:
            yield session
        finally:
            self._sessions.remove(session)
            if session.problem:
                self._nudge_all_on(node)

    def agents(self) -> dict[str, str]:
        """The nodes whose agents are connected, each with why its agent cannot work, if so."""
        # While an agent connects anew, its node has two sessions.
        sessions = sorted(self._sessions, key=lambda each: each.problem)
        return {each.node: each.problem for each in sessions}

    def take(self, session: Session, message: Upward) -> None:
        """Queue a report. If this manager does not serve its object, the agent gets no receipt."""
        if link := self._link_for(owner := message.owner):
            if session.holds(owner):
                session.reports.setdefault(Topic.of(owner), {})[owner.uid] = message
                link.nudge(Topic.of(owner).key)
            else:
                session.acknowledge(message)

    def _nudge_all_on(self, node: str) -> None:
        for link in self._links.values():
            for key, nodes in link.nodes.items():
                if node in nodes:
                    link.nudge(key)

    def _link_for(self, owner: Owner) -> "_Link[Any] | None":
        is_served = not self._namespaces or owner.namespace in self._namespaces
        return self._links.get((owner.api_version, owner.kind)) if is_served else None


@dataclass
class _Link(Generic[R]):
    kind: type[R]
    send: Callable[[R, Context], Awaitable[Assignments | None]]
    receive: Receive[R]
    sessions: set[Session]
    access: host_access.HostAccess

    def __post_init__(self) -> None:
        self.nodes: dict[Key, set[str]] = {}
        self._nudged: dict[Key, None] = {}
        self._wake: Callable[[], None] = lambda: None

    def nudge(self, key: Key) -> None:
        self._nudged[key] = None
        self._wake()

    async def nudges(self) -> AsyncIterator[Key]:
        woken = asyncio.Event()
        self._wake = woken.set
        while True:
            woken.clear()
            keys, self._nudged = self._nudged, {}
            for key in keys:
                yield key
            await woken.wait()

    async def reconcile(self, key: Key, ctx: Context) -> Result | None:
        """Applies one report. Its write, or a nudge, brings the run that applies the next."""
        topic = Topic(self.kind.resource_type.api_version, self.kind.resource_type.kind, key)
        obj = await ctx.client.find(self.kind, key.name)
        if obj and obj.metadata.deletion_timestamp:
            obj = None
        for session in self.sessions:
            session.withdraw(topic, but=obj.metadata.uid if obj else None)
        try:
            assignments = await self.send(obj, ctx) if obj else None
        except Blocked as blocked:
            return blocked.result
        if obj is None or assignments is None:
            self.nodes.pop(key, None)
            return None
        self.nodes[key] = set(assignments)
        obstacles = await self._obstacles(obj, assignments, ctx)
        self._publish(topic, obj, assignments)
        obj = await _show(obj, next(iter(obstacles.values()), None), ctx)
        heard = [e for e in self.sessions if e.node in assignments and e.node not in obstacles]
        waiting = [(each, m) for each in heard for m in each.reports.get(topic, {}).values()]
        for session, message in waiting[:1]:
            if message.owner.uid == obj.metadata.uid:
                await self._apply(obj, assignments[session.node], message.report, ctx)
            session.acknowledge(message)
        if waiting[1:]:
            self.nudge(key)
        # What a namespace's pods may do is not watched.
        return Result(requeue_after=_RECHECK_SECONDS if obstacles else None)

    async def _obstacles(
        self, obj: R, assignments: Assignments, ctx: Context
    ) -> dict[str, Blocked]:
        """What blocks each node. Duties that may not be done are removed from `assignments`."""
        found = {}
        for node, assignment in assignments.items():
            if len(encode(assignment).encode()) > _LARGEST_ASSIGNMENT:
                why = f"its work on {node} takes over 1 MiB to tell"
                found[node] = Blocked(blocks.TOO_LARGE, why)
            elif why := await self.access.refusal(obj, node, assignment, ctx):
                found[node] = Blocked(blocks.PATH_REFUSED, why)
            if node in found:
                assignment.duties = []
        for each in self.sessions:
            if each.problem and each.node in assignments:
                problem = f"the agent on {each.node} cannot work: {each.problem}"
                found.setdefault(each.node, Blocked(blocks.AGENT_FAILING, problem))
        return found

    def _publish(self, topic: Topic, obj: Resource, assignments: Assignments) -> None:
        owner = Owner(
            api_version=obj.api_version,
            kind=obj.kind,
            namespace=obj.namespace,
            name=obj.name,
            uid=obj.metadata.uid or "",
        )
        for duty in (duty for each in assignments.values() for duty in each.duties):
            duty.id = duty.id or _identity(duty, obj)
        for session in self.sessions:
            if assignment := assignments.get(session.node):
                session.assign(owner, assignment)
            else:
                session.withdraw(topic)

    async def _apply(self, obj: R, assignment: Assignment, report: Report, ctx: Context) -> None:
        sources: dict[str, Duty | str] = {role: role for role in assignment.workers}
        sources |= {duty.id: duty for duty in assignment.duties}
        before = obj.to_dict().get("status")
        try:
            if report.source in sources:
                await self.receive(obj, sources[report.source], report, ctx)
            else:
                ctx.log.debug("passing over a report of an earlier step", source=report.source)
            # A result is sent only once, and another replica may have begun its step unseen by
            # this cache. So even an unchanged status is written: a conflict keeps the report.
            if report.outcome in ("completed", "failed") or obj.to_dict().get("status") != before:
                await ctx.client.update_status(obj)
        except (ValidationError, ApiError) as error:
            if isinstance(error, ApiError) and error.code not in _UNSTORABLE:
                raise
            # The report would fail at each retry, and hold up all later reports.
            ctx.event("BadReport", f"dropped a report of {report.source}: {error}", warning=True)


async def _show(obj: R, obstacle: Blocked | None, ctx: Context) -> R:
    """Show `obstacle` as the condition `Blocked`, unless the reconciler has set that condition."""
    shown = blocks.block_at_node(obj)
    message = blocks.shortened(str(obstacle)) if obstacle else None
    if (obj.condition(blocks.BLOCKED) and not shown) or message == (shown and shown.message):
        return obj
    blocks.show(obj, blocks.BLOCKED, obstacle.reason if obstacle else "", message, ctx)
    return await ctx.client.update_status(obj)


def _identity(duty: Duty, obj: Resource) -> str:
    """A duty's ID. It changes with each step and edit of the spec, but not with a rotated key."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: public(v) for k, v in value.items() if k not in ("credential", "id")}
        return [public(each) for each in value] if isinstance(value, list) else value

    content = repr((obj.metadata.generation, public(duty.model_dump(mode="json"))))
    return f"{duty.type}:{hashlib.sha256(content.encode()).hexdigest()[:16]}"
