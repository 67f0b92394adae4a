"""The edge features on a real API server, with real agents that dial the manager over TLS."""

import asyncio
import contextlib

import aiohttp

from tests.controller.support import eventually, free_address
from tests.features.edge import objects
from tests.features.edge.world import World
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Node, Pod
from trimtab.controller import AlreadyExists
from trimtab.controller.tasks import cancel
from trimtab.edge.agent.main import Agent
from trimtab.edge.protocol import AGENT, AUDIENCE
from trimtab.features.edge.settings import GATEWAY, EdgeSettings
from trimtab.ops.manager import build_manager

SYSTEM = "trimtab-system"
FEATURES = ["dataset", "incremental", "federated", "joint-inference", "lifelong"]


class RealWorld(World):
    def __init__(self, client, directory, kubeconfig):
        super().__init__(client, directory)
        self._kubeconfig, self._tasks, self._agents = kubeconfig, {}, {}
        self.address, self.authority = free_address(), directory / "ca.crt"
        self.roots = ["/data"]

    def manager(self, address=None, **options):
        edge = EdgeSettings(agent_address=address or self.address, roots=self.roots)
        where = {"kubeconfig": self._kubeconfig, "namespaces": [self.client.namespace]}
        return build_manager(FEATURES, {"edge": edge}, **where | options)

    async def start_manager(self):
        self._tasks["manager"] = asyncio.create_task(self.manager().run())
        await self.trust()

    async def trust(self):
        trusted = await self.client.wait_for(ConfigMap, GATEWAY, namespace=SYSTEM)
        self.authority.write_text(trusted.data["ca.crt"])

    async def start_agent(self, node, manager=None):
        token = self.directory / f"{node}.token"
        token.write_text(await self.token(node))
        self._agents[node] = Agent(
            manager=manager or self.address,
            token=token,
            authority=self.authority,
            host_mount=self.directory / node,
            roots=self.roots,
            address=free_address(),
        )
        self._tasks[node] = asyncio.create_task(self._agents[node].run())

    async def kill(self, *names):
        await cancel(*(self._tasks.pop(name) for name in names or list(self._tasks)))

    async def token(self, node, account=AGENT, audience=AUDIENCE):
        """As a kubelet gets it for a pod on `node`. With no node, it is bound to nothing."""
        spec = {"audiences": [audience] if audience else []}
        if node:
            name = f"{self.client.namespace}-{node}"
            pod = objects.worker(node, serviceAccountName=account)["template"]
            pod = Pod.from_dict(pod | {"metadata": {"name": name, "namespace": SYSTEM}})
            for each in (Node(metadata=ObjectMeta(name=node)), pod):
                with contextlib.suppress(AlreadyExists):
                    await self.client.create(each)
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": name}
        path = f"/api/v1/namespaces/{SYSTEM}/serviceaccounts/{account}/token"
        return (await self.client.request("POST", path, body={"spec": spec}))["status"]["token"]

    async def post(self, node, token, body):
        async def is_taken():
            url = f"http://{self._agents[node].address}/sedna/workers/{body['name']}/info"
            headers = {"Authorization": f"Bearer {token}"}
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with aiohttp.request("POST", url, json=body, headers=headers) as reply:
                    assert reply.status in (200, 401), await reply.text()
                    return reply.status == 200

        await eventually(is_taken)
