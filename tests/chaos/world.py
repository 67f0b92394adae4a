"""A real API server, two replicas of the manager, and the networks between them."""

import asyncio
import bisect
import contextlib
import os
import signal
import ssl
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.controller.proxy import Proxy, is_watch, write_kubeconfig
from tests.local.support import trimtab_command
from trimtab.apis import ObjectMeta
from trimtab.apis.coordination.v1 import Lease
from trimtab.apis.core.v1 import Secret
from trimtab.controller import TrimtabError
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.leaderelection.election import RENEW_DEADLINE
from trimtab.local.network.proxy import Endpoint, Forwarder
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation

FEATURES = ["trainjob", "jobset", "kubeflow-jobs", "dataset", "joint-inference"]
FEATURES += ["incremental", "federated", "lifelong"]
HOME = "trimtab-system"
PATIENCE_SECONDS = 120
# What every replica may write: the Lease, and the webhooks' certificate.
UNFENCED = ("/leases", "webhookconfigurations", "trimtab-webhook-tls")


async def until(condition, what, pause=0.05):
    """The seconds that it took. `condition` may be async, and may fail meanwhile."""
    began = time.monotonic()
    while True:
        try:
            holds = condition()
            if await holds if asyncio.iscoroutine(holds) else holds:
                return time.monotonic() - began
            problem = ""
        except (TrimtabError, aiohttp.ClientError) as error:
            problem = f": {error}"
        assert time.monotonic() - began < PATIENCE_SECONDS, f"in vain waited for {what}{problem}"
        await asyncio.sleep(pause)


def pid_of(process):
    guard = process.guard.pid
    [child] = Path(f"/proc/{guard}/task/{guard}/children").read_text().split()
    return int(child)


def send_signal(process, number):
    os.kill(pid_of(process), number)


class Link(Proxy):
    """One replica's way to the API server, under its own token. It times each write."""

    _passed = (*Proxy._passed, "Authorization")

    def __init__(self, plane, directory):
        super().__init__(plane, directory)
        self._tls = ssl.create_default_context(cafile=plane.directory / "pki/ca.crt")
        self.renewals, self.writes, self.lists, self.tokens = [], [], 0, set()
        # By a Lease's name: when each write to it was sent, and whether that held it.
        self.holds = defaultdict(list)

    def late_writes(self, lease_of):
        """Those sent without the Lease that `lease_of` names for the path, if it names one."""

        def is_held(lease, at):
            index = bisect.bisect(self.holds[lease], (at,))
            since, holds = self.holds[lease][index - 1] if index else (at, False)
            # A second for the way here.
            return holds and at - since <= RENEW_DEADLINE + 1

        needs = ((lease_of(path), at, path) for at, path in self.writes)
        return [path for lease, at, path in needs if lease and not is_held(lease, at)]

    async def _handle(self, request):
        arrived, is_write = time.monotonic(), request.method != "GET"
        if is_write and not any(each in request.path for each in UNFENCED):
            self.writes.append((arrived, request.path))
        self.lists += "limit" in request.query
        self.tokens.add(request.headers["Authorization"].removeprefix("Bearer "))
        try:
            if self.intercept and (response := await self.intercept(request)) is not None:
                return response
            if "Upgrade" in request.headers:
                return await self._relay_socket(request)
            async with await self._send(request) as reply:
                if request.method in ("POST", "PUT") and "/leases" in request.path and reply.ok:
                    lease = await reply.json()
                    name, holder = lease["metadata"]["name"], lease["spec"].get("holderIdentity")
                    self.holds[name].append((arrived, bool(holder)))
                    self.renewals += [arrived] * (name == "trimtab")
                headers = {k: v for k, v in reply.headers.items() if k == "Retry-After"}
                if not (is_watch(request) and reply.ok):
                    return web.Response(
                        status=reply.status, body=await reply.read(), headers=headers
                    )
                return await self._relay(request, reply)
        except (ConnectionError, aiohttp.ClientError):
            return await self.reset(request) if request.transport else web.Response()

    async def _relay(self, request, reply):
        response, transport = web.StreamResponse(), request.transport
        self._watches.add(transport)
        try:
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                if transport not in self.stalled:
                    await response.write(chunk)
            if transport in self.stalled:
                await asyncio.Event().wait()
            return response
        finally:
            self._watches.discard(transport)
            self.stalled.discard(transport)


class Replica:
    def __init__(self, link, directory, token):
        self.link, self.log = link, directory / "manager.log"
        self.webhooks, self.health, self.agents = free_ports(3)
        self.kubeconfig = write_kubeconfig(link.kubeconfig, link.url, {"tokenFile": str(token)})
        config = self.kubeconfig.read_text()
        self.kubeconfig.write_text(
            config.replace('"user": "test"', f'"user": "test", "namespace": "{HOME}"')
        )
        self.process = None

    def start(self, webhook_url, shards):
        flags = [f"--features={','.join(FEATURES)}", f"--kubeconfig={self.kubeconfig}"]
        flags += [
            f"--webhook-bind-address=127.0.0.1:{self.webhooks}",
            f"--webhook-url={webhook_url}",
        ]
        flags += [f"--health-probe-bind-address=127.0.0.1:{self.health}", "--leader-elect"]
        flags += [f"--shards={shards}", f"--agent-bind-address=127.0.0.1:{self.agents}"]
        self.kill()
        self.process = Process(trimtab_command("manager", *flags), self.log)

    def kill(self):
        if self.process:
            self.process.kill()

    async def is_ready(self):
        self.process.check()
        async with aiohttp.request("GET", f"http://127.0.0.1:{self.health}/readyz") as reply:
            return reply.ok


class World:
    def __init__(self, plane, client, directory, shards):
        self.shards = shards
        self.plane, self.client, self._directory = plane, client, directory
        self._front = Endpoint(None, "127.0.0.1", free_ports(1)[0])
        self._gateway = Endpoint(None, "127.0.0.1", free_ports(1)[0])
        self.gateway = f"127.0.0.1:{self._gateway.port}"
        self._webhook_url = f"https://127.0.0.1:{self._front.port}"
        self.installation = Installation(
            features=FEATURES, webhook_url=self._webhook_url, shards=shards
        )
        self._service, self._token = Forwarder(), directory / "token"
        self.replicas, self._anchor = [], None

    @contextlib.asynccontextmanager
    async def running(self):
        await apply_definitions(self.client, self.installation.definitions())
        for each in self.installation.objects():
            await self.client.apply(each)
        await self.rotate_token()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.serve_webhooks_by, [])
            for name in "ab":
                (own := self._directory / name).mkdir()
                link = await stack.enter_async_context(Link(self.plane, own))
                self.replicas.append(Replica(link, own, self._token))
                stack.callback(self.replicas[-1].kill)
            await self.mend()
            yield self

    async def mend(self):
        """Start the replicas that have ended, as a Deployment would."""
        for replica in self.replicas:
            if not (replica.process and replica.process.running):
                replica.start(self._webhook_url, self.shards)
        for replica in self.replicas:
            await until(replica.is_ready, "a ready replica")
        await self.serve_webhooks_by(self.replicas)
        if self.shards:
            await until(self._is_divided, "the shards to be spread")

    async def _is_divided(self):
        leases = await self.client.list(Lease, namespace=HOME)
        holders = Counter(each.spec.holder_identity for each in leases if "-shard-" in each.name)
        return all(holders) and list(holders.values()) == [self.shards // 2] * 2

    async def serve_webhooks_by(self, replicas):
        backends = [Endpoint(None, "127.0.0.1", each.webhooks) for each in replicas]
        # Agents dial every replica, and only the leader answers.
        gateways = [Endpoint(None, "127.0.0.1", each.agents) for each in self.replicas]
        routes = {self._front: backends, self._gateway: gateways} if replicas else {}
        await self._service.route(routes)

    async def leader_and_standby(self):
        await until(lambda: any(each.link.renewals for each in self.replicas), "a leader")
        return sorted(self.replicas, key=lambda each: each.link.renewals[-1:], reverse=True)

    async def holder(self):
        return (await self.client.get(Lease, "trimtab", namespace=HOME)).spec.holder_identity

    async def rotate_token(self):
        """Returns the new one. The old one is valid no more, as its Secret is gone."""
        metadata = ObjectMeta(generate_name="anchor-", namespace=HOME)
        old, self._anchor = self._anchor, await self.client.create(Secret(metadata=metadata))
        bound = {"kind": "Secret", "apiVersion": "v1", "name": self._anchor.name}
        path = f"/api/v1/namespaces/{HOME}/serviceaccounts/trimtab/token"
        reply = await self.client.request("POST", path, body={"spec": {"boundObjectRef": bound}})
        (draft := self._token.with_suffix(".new")).write_text(reply["status"]["token"])
        draft.replace(self._token)
        if old:
            await self.client.delete(old)
        return reply["status"]["token"]

    def intercept(self, answer):
        for replica in self.replicas:
            replica.link.intercept = answer and partial(answer, replica.link)

    async def restart_etcd(self, seconds):
        etcd = self.plane._processes["etcd"]
        send_signal(etcd, signal.SIGTERM)
        await until(lambda: not etcd.running, "the end of etcd")
        await asyncio.sleep(seconds)
        self.plane._launch("etcd", self.plane._etcd_flags())
        await until(lambda: asyncio.to_thread(self.plane._ready), "etcd")

    async def compact(self):
        listed = await self.client.request("GET", "/api/v1/namespaces?limit=1")
        url = f"http://127.0.0.1:{self.plane._etcd_port}/v3/kv/compaction"
        body = {"revision": listed["metadata"]["resourceVersion"]}
        async with aiohttp.request("POST", url, json=body) as reply:
            assert reply.ok, await reply.text()

    def log_lines(self):
        return [line for each in self.replicas for line in each.log.read_text().splitlines()]
