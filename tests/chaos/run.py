"""One run: a fleet, and one fault after another."""

import time
import zlib
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.chaos.faults import Scene
from tests.chaos.fleet import Fleet
from tests.chaos.learners import PREFIX, Learners
from tests.chaos.world import World
from trimtab.controller import Client
from trimtab.controller.testing import ControlPlane


@dataclass
class Recovery:
    fault: str
    seconds: float
    seconds_with_learners: float
    log_lines: int
    remark: str

    def __str__(self):
        name = self.fault.replace("_", " ")
        times = f"{self.seconds:5.1f} s {self.seconds_with_learners:5.1f} s with edge learning"
        return f"{name:<30} {times} {self.log_lines:6} log lines  {self.remark}"


class _DefaultAdmission(ControlPlane):
    """With the optional check of owner references, a restarted server refuses children for 30 s."""

    def _apiserver_flags(self):
        return [each for each in super()._apiserver_flags() if "OwnerReferences" not in each]


def _lease_of(members, shards, path):
    """The one that a write needs. A child's name starts with that of its job."""
    if not shards or (f"/{PREFIX}" in path and "/events" not in path):
        return "trimtab"
    parts = path.removesuffix("/status").rpartition("/")[2].split("-")
    stems = ("-".join(parts[:count]) for count in range(len(parts), 0, -1))
    member = next((members[each] for each in stems if each in members), None)
    if member is None or "/events" in path:
        return None
    shard = zlib.crc32(f"default/{member.name}".encode()) % shards
    return "trimtab" if member.is_service else f"trimtab-shard-{shard}"


async def run(faults, directory, *, size, seconds, seed, shards=0):
    """Yields each `Recovery`, and raises `AssertionError` for what must never happen."""
    with _DefaultAdmission(directory / "plane") as plane:
        async with (
            Client(plane.kubeconfig) as client,
            World(plane, client, directory, shards).running() as world,
            Learners(Random(seed)).running(world, directory, size // 100) as learners,
            Fleet(client, Random(seed), learners).watching() as fleet,
        ):
            for fault in faults:
                await world.mend()
                await fleet.replace_ended(size)
                await fleet.settle()
                await learners.settle()
                known = len(world.log_lines())
                remark = await fault(scene := Scene(world, fleet, Random(seed), seconds))
                ended = scene.ended or time.monotonic()
                await fleet.settle()
                took = time.monotonic() - ended
                await learners.settle()
                times, lines = (took, time.monotonic() - ended), world.log_lines()
                assert fleet.faults() + learners.faults() == []
                lease_of = partial(_lease_of, {each.name: each for each in fleet.members}, shards)
                assert [p for each in world.replicas for p in each.link.late_writes(lease_of)] == []
                assert [each for each in lines if "Traceback" in each] == []
                yield Recovery(fault.__name__, *times, len(lines) - known, remark or "")
