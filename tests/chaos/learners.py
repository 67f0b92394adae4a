"""Edge learning jobs that go on through the faults, each with a namespace, a node and an agent.

No pod runs. A learner plays its job's workers, whose reports go through the real agent.
"""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from functools import partial

from tests.chaos.world import until
from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.lifelong_cycle import LifelongCycle, lifelong
from tests.features.edge.real_world import RealWorld
from tests.features.edge.world import Cycle
from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Namespace
from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob
from trimtab.controller import AlreadyExists, Client, Informer

PREFIX = "learner-"


class Site(RealWorld):
    """Its one node stands for all nodes. Each of its calls outlasts an outage."""

    def __init__(self, client, directory, address):
        super().__init__(client, directory, None)
        self.address, self.node = address, client.namespace

    def file(self, path, node=None):
        return super().file(path, self.node)

    async def create(self, *wanted):
        for each in wanted:
            await self._patiently(self._create, each)

    async def until(self, kind, name, condition=bool):
        seen = []

        async def holds():
            seen[:] = [await self.client.get(kind, name)]
            return condition(seen[0])

        try:
            await until(holds, f"{self.node}'s {kind.__name__} {name}", pause=0.2)
        except AssertionError as error:
            raise AssertionError(f"{error}: {[each.status for each in seen]}") from None
        return seen[0]

    async def report(self, *arguments, **info):
        await self._patiently(partial(super().report, **info), *arguments)

    async def set_available(self, name):
        await self._patiently(super().set_available, name)

    async def succeed(self, name):
        await self._patiently(super().succeed, name)

    async def _create(self, obj):
        with contextlib.suppress(AlreadyExists):
            await self.client.create(obj)

    async def _patiently(self, action, *arguments):
        async def done():
            with contextlib.suppress(TimeoutError):
                await action(*arguments)
                return True

        await until(done, f"a step of {self.node}")


async def in_rounds(cycle, *inputs):
    """It pauses after each stage, and checks after each round that each sample was used once."""
    await cycle.world.create(objects.dataset(nodeName=cycle.world.node), *inputs)
    held_out = set()
    for round in itertools.count(1):
        cycle.feed()
        await cycle.world.until(Job, f"job-train-{round}")
        yield
        await cycle.train(round)
        await cycle.world.until(Job, f"job-eval-{round}")
        yield
        await cycle.evaluate(round)
        await cycle.at(round, "Deploy", "Starting")
        yield
        await cycle.restart_server(round)
        assert (await cycle.ended(round)).reason == "Deployed"
        held_out |= set(cycle.held_out(round))
        assert sorted([*cycle.deployed(), *held_out]) == list(range(cycle.lines))


def incremental(site):
    return in_rounds(Cycle(site), *objects.incremental_inputs()[1:], objects.incremental())


def lifelong_job(site):
    return in_rounds(LifelongCycle(site), lifelong())


async def federated(site):
    """One job after another, each of which must end with every round in its history."""
    for name in "ab":
        append(site.file(f"/data/{name}.txt"), "sample\n")
        await site.create(objects.dataset(name, nodeName=site.node))
    for name in (f"job{number}" for number in itertools.count()):
        job = objects.federated(name, aggregationWorker=objects.worker(site.node))
        await site.create(objects.model("shared"), job)
        for round, outcome in ((1, "running"), (2, "running"), (3, "completed")):
            await site.until(Job, f"{name}-trainer-1")
            yield
            results = [{"metrics": {"loss": round}}]
            await site.report(Job, f"{name}-aggregation", outcome, results, currentRound=round)
            await site.until(FederatedLearningJob, name, lambda job: job.status.round == round)  # noqa: B023
        for role in ("aggregation", "trainer-0", "trainer-1"):
            await site.succeed(f"{name}-{role}")
        status = (await site.until(FederatedLearningJob, name, lambda job: job.is_finished)).status
        assert (status.phase, status.metric_history) == ("Succeeded", {"loss": [1, 2, 3]})


class Learners:
    def __init__(self, random):
        self._random, self._stories, self._steps = random, [], []
        self._uids = defaultdict(set)

    @contextlib.asynccontextmanager
    async def running(self, world, directory, count):
        """`count` jobs of each kind."""
        async with contextlib.AsyncExitStack() as stack:
            jobs = await stack.enter_async_context(Informer(world.client, Job))
            jobs.subscribe(self._note)
            for number, story in enumerate([incremental, lifelong_job, federated] * count):
                name = f"{PREFIX}{number}"
                await world.client.create(Namespace(metadata=ObjectMeta(name=name)))
                client = Client(world.plane.kubeconfig, namespace=name)
                site = Site(await stack.enter_async_context(client), directory, world.gateway)
                site.file("/data").mkdir(parents=True)
                await site.trust()
                await site.start_agent(site.node)
                stack.push_async_callback(site.kill)
                self._stories.append(story(site))
            self.stir()
            yield self

    def stir(self):
        """Each job goes on by one to three stages, in the background."""
        earlier = self._steps or [asyncio.sleep(0) for _ in self._stories]
        self._steps = [
            asyncio.create_task(_go_on(story, self._random.randint(1, 3), after))
            for story, after in zip(self._stories, earlier, strict=True)
        ]

    async def settle(self):
        await asyncio.gather(*self._steps)

    def faults(self):
        return [f"Job {key} was made twice" for key, uids in self._uids.items() if len(uids) > 1]

    def _note(self, old, new):
        if new and new.namespace.startswith(PREFIX):
            self._uids[new.namespace, new.name].add(new.metadata.uid)


async def _go_on(story, steps, after):
    await after
    for _ in range(steps):
        await anext(story)
