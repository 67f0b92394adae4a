"""The edge features on the fake cluster. Agents run their real duties, but with no network."""

import asyncio
import contextlib
import json
from contextlib import ExitStack

from tests.features.edge.world import World
from tests.features.support import light_definition
from trimtab.controller.testing import FakeCluster
from trimtab.edge.agent.database import Database
from trimtab.edge.agent.duties import perform, post_progress
from trimtab.edge.agent.site import Site
from trimtab.edge.protocol import Hello, Report
from trimtab.edge.tokens import token_hash
from trimtab.features import Shared
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.registry import load_features
from trimtab.jobtools.storage import Host

NODES = ("cloud-0", "edge-0", "edge-1")


class Node:
    def __init__(self, directory, now):
        directory.mkdir(parents=True, exist_ok=True)
        self.name, self.host, self.now = directory.name, Host(directory, ["/data"]), now
        self.database = Database(":memory:")
        self.assignments, self.said = {}, {}
        self.hub, self.connection = None, ExitStack()

    async def work(self, hub):
        """Whether anything happened."""
        if hub is not self.hub:
            self.connection.close()
            hello = Hello(held=self.database.owners())
            self.session = self.connection.enter_context(hub.connect(self.name, hello))
            self.hub, self.sent = hub, set()
            return True
        heard = self.session.backlog
        while self.session.backlog:
            self._hear(await self.session.next_message())
        for uid, assignment in self.assignments.items():
            for duty in assignment.duties:
                if not self.database.is_finished(uid, duty.id):
                    self._perform(uid, duty)
        unsent = [each for each in self.database.oldest_reports() if each.number not in self.sent]
        for message in unsent:
            self.sent.add(message.number)
            hub.take(self.session, message)
        return bool(heard or unsent)

    def _hear(self, message):
        if message.receipt:
            self.database.delivered(message.receipt)
        elif message.assignment:
            self.assignments[message.owner.uid] = message.assignment
            self.database.assign(message.owner, message.assignment)
        else:
            self.assignments.pop(message.owner.uid, None)
            self.database.forget(message.owner.uid)

    def _perform(self, uid, duty):
        hot_updates = Host(self.host.mount).place("/hot")
        report, _ = perform(duty, Site(uid, self.host, hot_updates, self.database, self.now))
        if report and report != self.said.get((uid, duty.id)):
            self.said[uid, duty.id] = report
            post_progress(self.database, uid, duty, report)


class Features:
    """Makes the controllers anew for each life of the manager, and remembers their hub."""

    def __init__(self, *names):
        self.image = Shared().image
        self._features = load_features(["dataset", *names])
        kinds = [kind for each in self._features for kind in each.kinds]
        self.crds = [light_definition(k) for k in kinds if k.resource_type.group == "sedna.io"]

    def __call__(self):
        shared = Shared(edge=EdgeSettings(image=self.image))
        self.hub = shared.hub
        made = [part for each in self._features for part in each.factory(shared)]
        return [part for part in made if part.name.startswith("sedna")]


class FakeWorld(World):
    def __init__(self, cluster, features, directory):
        super().__init__(cluster.client, directory)
        self.cluster, self._features = cluster, features
        self.nodes = {name: Node(directory / name, cluster.now) for name in NODES}
        self.cut_off = set()

    async def settle(self):
        while True:
            await asyncio.sleep(0)
            await self.cluster.settle()
            nodes = [node for name, node in self.nodes.items() if name not in self.cut_off]
            if not any([await node.work(self._features.hub) for node in nodes]):
                return

    async def advance(self, seconds):
        await self.settle()
        await self.cluster.advance(seconds)
        await self.settle()

    async def until(self, kind, name, condition=bool):
        await self.settle()
        obj = await self.client.get(kind, name)
        assert condition(obj), json.dumps(obj.to_dict().get("status"), indent=1)
        return obj

    async def eventually(self, check):
        await self.settle()
        assert await check()

    async def post(self, node, token, body):
        database = self.nodes[node].database
        owner, role = database.worker(token_hash(token))
        info, outcome = body["ownerInfo"], body["status"]
        fields = {"source": role, "worker": body["name"], "outcome": outcome, "details": info}
        report = Report.from_dict(
            fields | {"models": body["results"], "message": info.get("message")}
        )
        database.post(owner.uid, f"{role} {body['name']} {outcome}", report)
        await self.settle()

    def close(self):
        for node in self.nodes.values():
            node.database.close()


@contextlib.asynccontextmanager
async def fake_world(features, directory):
    async with FakeCluster(features, crds=features.crds) as cluster:
        with contextlib.closing(FakeWorld(cluster, features, directory)) as world:
            yield world
