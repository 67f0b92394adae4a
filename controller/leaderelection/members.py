"""The replicas that share a manager's shards. Each keeps a Lease to say that it lives."""

import asyncio
import re
import uuid
from contextlib import suppress

from trimtab.apis.coordination.v1 import Lease
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.client.store import Change
from trimtab.controller.errors import NotLeader, TrimtabError
from trimtab.controller.leaderelection import election
from trimtab.controller.leaderelection.election import Election, new_identity

_COUNT = re.compile(r"_of([0-9]+)$")


class Members:
    """`leases` is an informer of the Leases in the client's namespace."""

    def __init__(self, client: Client, name: str, shards: int, leases: SharedInformer) -> None:
        self.identity = f"{new_identity()}_of{shards}"
        self._client, self._clock, self._leases = client, connection_of(client).clock, leases
        self._name, self._own = name, f"{name}-member-{uuid.uuid4().hex[:12]}"
        self._pattern = re.compile(rf"{name}-member-[0-9a-f]{{12}}")
        # By name, each member's Lease and when its last renewal was seen.
        self._seen: dict[str, tuple[Lease, float]] = {}
        self._leader = ""
        self._renewed = asyncio.Event()
        leases.listeners.append(self._note)

    def is_mine(self, shard: int) -> bool:
        """Whether this replica should hold `shard`. Only the shard's Lease says that it does."""
        # A leader that runs without shards works on every key, so no shard may be taken.
        if self._leader and not _COUNT.search(self._leader):
            return False
        leases = [lease for lease, _ in self._seen.values()]
        leases.sort(key=lambda each: (str(each.metadata.creation_timestamp), each.name))
        # Another shard count maps keys differently. Members from the first such one on must wait.
        counts = [_COUNT.findall(each.spec.holder_identity or "") for each in leases]
        alike = next((i for i, count in enumerate(counts) if count != counts[0]), len(leases))
        return bool(alike) and leases[shard % alike].name == self._own

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._remove_the_dead())
            while True:
                own = Election(self._client, self._own, identity=self.identity, leases=self._leases)
                # Another replica may have taken this one for dead, and deleted its Lease.
                with suppress(NotLeader):
                    await own.run()

    async def leave(self) -> None:
        with suppress(TrimtabError, TimeoutError):
            async with asyncio.timeout(election.RENEW_DEADLINE / 2):
                await self._client.delete(Lease.from_dict({"metadata": {"name": self._own}}))

    def _note(self, change: Change) -> None:
        name, now = change.entry.key.name, self._clock.monotonic()
        if name == self._name:
            self._leader = (change.new and change.new.decode(Lease).spec.holder_identity) or ""
        elif self._pattern.fullmatch(name) and change.new is None:
            self._seen.pop(name, None)
        elif self._pattern.fullmatch(name) and change.new:
            if name == self._own:
                # After an outage of its own, this replica must not count the others' silence.
                if name in self._seen and now - self._seen[name][1] > election.RENEW_DEADLINE / 2:
                    self._seen = {each: (lease, now) for each, (lease, _) in self._seen.items()}
                self._renewed.set()
            self._seen[name] = change.new.decode(Lease), now

    async def _remove_the_dead(self) -> None:
        """Judge the others when our own renewal is seen, as theirs would have been seen too."""
        while True:
            await self._renewed.wait()
            self._renewed.clear()
            long_ago = self._clock.monotonic() - election.LEASE_SECONDS
            for lease in [lease for lease, at in self._seen.values() if at < long_ago]:
                with suppress(TrimtabError):
                    await self._client.delete(lease)
