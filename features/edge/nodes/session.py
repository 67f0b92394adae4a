"""One connection of one agent: what it holds, and what waits to go either way."""

import asyncio
from typing import NamedTuple, Self

from trimtab.controller import Key
from trimtab.edge.protocol import Assignment, Downward, Owner, Upward


class Topic(NamedTuple):
    """An object's name, which several objects may have in turn."""

    api_version: str
    kind: str
    key: Key

    @classmethod
    def of(cls, owner: Owner) -> Self:
        return cls(owner.api_version, owner.kind, Key(owner.namespace, owner.name))


class Session:
    def __init__(self, node: str, problem: str = "") -> None:
        self.node, self.problem = node, problem
        self.reports: dict[Topic, dict[str, Upward]] = {}
        """The reports that have no receipt yet, by topic and by their owner's UID."""
        self._held: dict[Topic, dict[str, Downward]] = {}
        # A later message replaces an earlier, so a slow agent costs bounded memory.
        self._outgoing: dict[tuple[str, bool], Downward] = {}
        self._has_outgoing = asyncio.Event()

    def hold(self, owner: Owner) -> None:
        """Record that the agent knew of `owner` before this connection."""
        self._held.setdefault(Topic.of(owner), {}).setdefault(owner.uid, Downward(owner=owner))

    def holds(self, owner: Owner) -> bool:
        return owner.uid in self._held.get(Topic.of(owner), ())

    def assign(self, owner: Owner, assignment: Assignment) -> None:
        held = self._held.setdefault(Topic.of(owner), {})
        if owner.uid not in held or held[owner.uid].assignment != assignment:
            held[owner.uid] = Downward(owner=owner, assignment=assignment)
            self._send(held[owner.uid])

    def withdraw(self, topic: Topic, *, but: str | None = None) -> None:
        """Take back the objects of that name, other than the one with the UID `but`."""
        held = self._held.get(topic, {})
        for uid in held.keys() - {but}:
            self._send(Downward(owner=held.pop(uid).owner))
            if report := self.reports.get(topic, {}).get(uid):
                self.acknowledge(report)
        if not held:
            self._held.pop(topic, None)

    def acknowledge(self, message: Upward) -> None:
        topic = Topic.of(message.owner)
        self.reports.get(topic, {}).pop(message.owner.uid, None)
        if not self.reports.get(topic):
            self.reports.pop(topic, None)
        self._send(Downward(owner=message.owner, receipt=message.number))

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    async def next_message(self) -> Downward:
        while not self._outgoing:
            self._has_outgoing.clear()
            await self._has_outgoing.wait()
        return self._outgoing.pop(next(iter(self._outgoing)))

    def _send(self, message: Downward) -> None:
        self._outgoing[message.owner.uid, message.receipt is None] = message
        self._has_outgoing.set()
