"""Objects of mixed kinds, the changes made to them, and what must hold of them afterwards.

No pod runs. The fleet reports for the Jobs, and sees everything past the manager's network.
"""

import asyncio
import contextlib
import json
from collections import Counter
from dataclasses import dataclass

from tests.chaos.world import until
from tests.features.edge import objects as edge
from tests.features.support import THEN, succeed
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import jobset, runtime, train_job
from trimtab.apis import Unstructured
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.controller import AlreadyExists, Informer

KINDS = {
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "PyTorchJob": "kubeflow.org/v1",
    "JointInferenceService": "sedna.io/v1alpha1",
    "Job": "batch/v1",
    "Deployment": "apps/v1",
    "Service": "v1",
}
MIX = ["TrainJob"] * 4 + ["JobSet"] * 3 + ["PyTorchJob"] * 2 + ["JointInferenceService"]
_AT_ONCE = 8


@dataclass
class Member:
    kind: str
    name: str
    touches: int = 0
    has_ended: bool = False
    arguments: tuple = ()

    def manifest(self):
        if self.kind == "TrainJob":
            return train_job(self.name, trainer={"args": list(self.arguments)})
        if self.kind == "JobSet":
            return jobset(name=self.name)
        if self.kind == "PyTorchJob":
            return kubeflow_job(PyTorchJob, {"Master": role()}, name=self.name)
        return edge.joint(self.name)

    @property
    def is_service(self):
        return self.kind == "JointInferenceService"

    @property
    def job(self):
        suffix = {"TrainJob": "node-0", "JobSet": "a-0", "PyTorchJob": "master-0-0"}[self.kind]
        return f"{self.name}-{suffix}"

    @property
    def children(self):
        """The first is the one that may get lost."""
        if self.is_service:
            workers = [
                ("Deployment", f"{self.name}-deployment-{each}") for each in ("edge", "cloud")
            ]
            return [*(("Service", f"{self.name}-{each}") for each in ("cloud", "edge")), *workers]
        service = f"{self.name}-master-0" if self.kind == "PyTorchJob" else self.name
        between = [("JobSet", self.name)] * (self.kind != "JobSet")
        return [("Service", service), *between, ("Job", self.job)]


class Fleet:
    def __init__(self, client, random, learners):
        self._client, self._random, self._learners = client, random, learners
        self._kinds = {kind: Unstructured.of(version, kind) for kind, version in KINDS.items()}
        self._live = {}
        self.members, self._unsettled = [], []
        self._uids, self._allowed = {}, Counter()
        self._slots = asyncio.Semaphore(_AT_ONCE)

    @contextlib.asynccontextmanager
    async def watching(self):
        for each in (runtime(), *edge.joint_inputs()):
            await until(lambda each=each: self._create(each), f"a {each.kind}")
        async with contextlib.AsyncExitStack() as stack:
            for kind in self._kinds.values():
                informer = Informer(self._client, kind, namespace="default")
                (await stack.enter_async_context(informer)).subscribe(self._note)
            yield self

    async def grow(self, count):
        await asyncio.gather(*(self.add(self._random.choice(MIX)) for _ in range(count)))

    async def add(self, kind, **fields):
        member = Member(kind, f"m{len(self.members)}", **fields)
        self.members.append(member)
        self._unsettled.append(member)
        await self._do(lambda: self._create(member.manifest()), f"a new {kind}")

    async def stir(self):
        """Give the manager work for each object. One in ten ends, and one loses a child."""
        self._learners.stir()
        running = [each for each in self.members if not each.has_ended]
        choices = [self._end, self._lose_a_child, *[self._touch] * 8]
        await asyncio.gather(*[self._random.choice(choices)(each) for each in running])
        self._unsettled = list(self.members)

    async def replace_ended(self, size):
        """Those that have ended lose their JobSets, which must not come back."""
        for member in self.members:
            key = ("JobSet", member.name)
            if member.has_ended and key in member.children and key in self._live:
                await self._do(lambda key=key: self._delete(*key), "a deletion")
        await self.grow(size - sum(not each.has_ended for each in self.members))

    async def settle(self):
        def is_settled():
            self._unsettled = [each for each in self._unsettled if not self._is_settled(each)]
            return not self._unsettled

        try:
            return await until(is_settled, "the objects to converge")
        except AssertionError as error:
            first = self._unsettled[0]
            status = self._live.get((first.kind, first.name), {}).get("status")
            raise AssertionError(f"{error}: {len(self._unsettled)}, as {first}: {status}") from None

    def faults(self):
        """Children that were made twice, or that belong to nobody."""
        known = {key for each in self.members for key in (*each.children, (each.kind, each.name))}
        return [
            f"{kind} {name} was made {len(uids)} times"
            for (kind, name), uids in self._uids.items()
            if name != "kubernetes"
            and len(uids) > ((kind, name) in known) + self._allowed[kind, name]
        ]

    def _note(self, old, new):
        obj = new or old
        key = (obj.kind, obj.name)
        self._uids.setdefault(key, set()).add(obj.metadata.uid)
        if new:
            self._live[key] = {"uid": obj.metadata.uid, **obj.model_extra}
        else:
            self._live.pop(key, None)

    def _is_settled(self, member):
        status = self._live.get((member.kind, member.name), {}).get("status") or {}
        if member.has_ended:
            ends = {"Complete", "Completed", "Succeeded"}
            return any(each["type"] in ends for each in status.get("conditions", ()))
        service = member.children[0]
        is_whole = all(each in self._live for each in member.children)
        if not (status and is_whole and len(self._uids[service]) > self._allowed[service]):
            return False
        if member.is_service:
            cloud = json.dumps(self._live[member.children[-1]]["spec"])
            return not member.touches or f"touch-{member.touches}" in cloud
        counts = status.get("jobsStatus") or status.get("replicatedJobsStatus")
        counts = counts or list(status.get("replicaStatuses", {}).values())
        return bool(counts) and counts[0].get("active", 0) == member.touches % 2

    async def _touch(self, member):
        member.touches += 1
        if member.is_service:
            pod = {"containers": [edge.container(args=[f"touch-{member.touches}"])]}
            change = {"spec": {"cloudWorker": {"template": {"spec": pod}}}}
            obj, part = self._named(member.kind, member.name), None
        else:
            change = {"status": {"startTime": THEN, "active": member.touches % 2}}
            obj, part = self._named("Job", member.job), "status"
        await self._do(lambda: self._client.patch(obj, change, subresource=part), "a change")

    async def _end(self, member):
        if member.is_service:
            await self._touch(member)
        else:
            member.has_ended = True
            await self._do(lambda: succeed(self._client, member.job), "an end")

    async def _lose_a_child(self, member):
        self._allowed[member.children[0]] += 1
        await self._do(lambda: self._delete(*member.children[0]), "a deletion")

    async def _do(self, action, what):
        async def done():
            await action()
            return True

        async with self._slots:
            await until(done, what)

    async def _create(self, obj):
        with contextlib.suppress(AlreadyExists):
            await self._client.create(obj)
        return True

    async def _delete(self, kind, name):
        """By its UID, so that a second try spares the one that has replaced it."""
        obj = self._named(kind, name)
        obj.metadata.uid = self._live.get((kind, name), {}).get("uid", "gone")
        await self._client.delete(obj, missing_ok=True)

    def _named(self, kind, name):
        return self._kinds[kind](metadata={"name": name})
