"""Calls to pods and other subresources. tests/cluster has those that need a real node."""

import asyncio
import io
import tarfile
from datetime import UTC, datetime, timedelta
from subprocess import CompletedProcess

import pytest
from aiohttp import web

from tests.controller.support import eventually
from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import EphemeralContainer, Pod, ServiceAccount
from trimtab.apis.policy.v1 import PodDisruptionBudget
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import (
    BadRequest,
    Client,
    CommandFailed,
    ConnectionFailed,
    Controller,
    Forbidden,
    Invalid,
    NotFound,
    NotLeader,
    TooManyRequests,
    TrimtabError,
)
from trimtab.controller.client.client import connection_of
from trimtab.controller.errors import is_outage
from trimtab.controller.testing import FakeCluster

LABELS = {"app": "a"}
SPEC = {"containers": [{"name": "main", "image": "none"}]}


@pytest.fixture
async def cluster():
    async with FakeCluster() as cluster:
        await make_pod(cluster.client)
        yield cluster


@pytest.fixture(params=["fake", "real"])
async def either(request, client):
    async with FakeCluster() as cluster:
        cluster.on_exec = lambda pod, command, stdin: ""
        yield cluster.client if request.param == "fake" else client


async def make_pod(client, **spec):
    await client.apply(ServiceAccount(metadata=ObjectMeta(name="default")))
    metadata = {"name": "a", "labels": LABELS}
    return await client.create(Pod.from_dict({"metadata": metadata, "spec": SPEC | spec}))


def budget():
    spec = {"minAvailable": 1, "selector": {"matchLabels": LABELS}}
    return PodDisruptionBudget.from_dict({"metadata": {"name": "a"}, "spec": spec})


async def test_scale(either):
    template = {"metadata": {"labels": LABELS}, "spec": SPEC}
    spec = {"replicas": 2, "selector": {"matchLabels": LABELS}, "template": template}
    made = await either.create(Deployment.from_dict({"metadata": {"name": "a"}, "spec": spec}))
    scale = await either.scale(made)
    assert (scale.spec.replicas, scale.status.selector) == (2, "app=a")
    assert (await either.scale(made, 0)).spec.replicas == 0
    assert (await either.get(Deployment, "a")).spec.replicas == 0
    with pytest.raises(Invalid):
        await either.scale(made, -1)


async def test_a_token(either):
    with pytest.raises(NotFound):
        await either.create_token("a")
    await either.create(ServiceAccount(metadata=ObjectMeta(name="a")))
    made = await either.create_token("a", audiences=["shop"], seconds=7200)
    assert timedelta(hours=1) < made.expiration_timestamp - datetime.now(UTC) <= timedelta(hours=2)
    assert made.token not in repr(made)
    with pytest.raises(Invalid, match="less than 10 minutes"):
        await either.create_token("a", seconds=599)


async def test_an_eviction(either):
    await make_pod(either)
    await either.evict("a", dry_run=True)
    await either.evict("a", grace_seconds=0)
    with pytest.raises(NotFound):
        await either.evict("a")


async def test_an_exec_that_cannot_begin_says_why(either):
    with pytest.raises(NotFound, match=r'cannot run a command in Pod .*/a: pods "a" not found'):
        await either.exec("a", ["date"])
    await make_pod(either, containers=[{"name": each, "image": "none"} for each in "xy"])
    with pytest.raises(BadRequest, match="a container name must be specified for pod a"):
        await either.exec("a", ["date"])
    with pytest.raises(BadRequest, match="container z is not valid for pod a"):
        await either.exec("a", ["date"], container="z")
    with pytest.raises(TypeError, match="a list of words"):
        await either.exec("a", "ls -l")


async def test_a_budget_that_refuses_is_no_outage(client):
    pod, live = await make_pod(client, nodeName="none"), await client.create(budget())
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    await client.patch(pod, {"status": ready}, subresource="status")
    counts = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1}
    await client.patch(live, {"status": counts}, subresource="status")
    with pytest.raises(TooManyRequests, match=r"cannot evict Pod .*disruption budget") as raised:
        await client.evict("a")
    assert not is_outage(raised.value)


async def test_an_exec_needs_its_right_and_the_lease(plane, client):
    async with Client(plane.kubeconfig_for("nobody")) as nobody:
        with pytest.raises(Forbidden, match='cannot get resource "pods/exec"'):
            await nobody.exec("a", ["date"])

    def fence():
        raise NotLeader("no lease")

    connection_of(client).fence = fence
    with pytest.raises(NotLeader):
        await client.exec("a", ["date"])


async def test_a_connection_that_ends_early_is_no_success(proxy):
    async def hang_up(request):
        if request.path.endswith("/exec"):
            await (socket := web.WebSocketResponse(protocols=offered)).prepare(request)
            await socket.send_bytes(b"\x01half of it")
            await socket.close()
            return socket
        return None

    proxy.intercept = hang_up
    async with Client(proxy.kubeconfig) as client:
        offered = ["v5.channel.k8s.io"]
        with pytest.raises(ConnectionFailed, match="ended before the process did"):
            await client.exec("a", ["date"])
        offered = ["v4.channel.k8s.io"]
        with pytest.raises(ConnectionFailed, match=r"does not speak v5\.channel"):
            await client.exec("a", ["date"])


async def test_a_run_reads_its_own_eviction():
    seen = []

    async def drain(pod, ctx):
        await ctx.client.evict(pod.name)
        seen.append(await ctx.client.find(Pod, pod.name))

    rule = PolicyRule(api_groups=[""], resources=["pods/eviction"], verbs=["create"])
    async with FakeCluster(Controller(Pod, drain, rules=[rule])) as cluster:
        await make_pod(cluster.client)
        await eventually(lambda: seen)
    assert seen == [None]


async def test_the_fake_hands_a_command_to_the_test(cluster):
    cluster.on_exec = lambda pod, command, stdin: stdin + repr(command).encode()
    done = await cluster.client.exec("a", ["cat", "", "a&b=c d"], stdin=b"x" * 100_000)
    assert done.stdout == b"x" * 100_000 + b"['cat', '', 'a&b=c d']"
    cluster.on_exec = lambda pod, command, stdin: CompletedProcess(command, 3, "", "no\x1b[2J")
    assert (await cluster.client.exec("a", ["a"], check=False)).returncode == 3
    with pytest.raises(CommandFailed, match="login in the pod default/a exited with 3") as raised:
        await cluster.client.exec("a", ["login", "hunter2"])
    assert (raised.value.returncode, "hunter2" in str(raised.value)) == (3, False)


async def test_the_fake_refuses_the_rest_by_name(cluster):
    client = cluster.client
    await client.create(budget())
    for name, call in {
        "pods/exec": client.exec("a", ["date"]),
        "pods/attach": client.attach("a").__aenter__(),
        "pods/log": anext(client.logs("a")),
        "pods/ephemeralcontainers": client.add_ephemeral_container("a", EphemeralContainer()),
        "the PodDisruptionBudget default/a": client.evict("a"),
    }.items():
        with pytest.raises(BadRequest, match=f"FakeCluster does not imitate {name}"):
            await call
    with pytest.raises(OSError, match="does not imitate pods/portforward"):
        async with client.port_forward("a", 80) as port:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            await reader.read()
            writer.close()
            raise ConnectionError("no answer")


@pytest.mark.parametrize(
    ("name", "kind", "target"),
    [
        ("../other", tarfile.REGTYPE, ""),
        ("other", tarfile.REGTYPE, ""),
        ("data/../../other", tarfile.REGTYPE, ""),
        ("data/link", tarfile.SYMTYPE, "../other"),
        ("data/link", tarfile.LNKTYPE, "../other"),
        ("data/pipe", tarfile.FIFOTYPE, ""),
    ],
)
async def test_a_copy_from_a_pod_writes_only_its_destination(name, kind, target, cluster, tmp_path):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as packing:
        packing.addfile(tarfile.TarInfo("data/first"))
        (odd := tarfile.TarInfo(name)).type, odd.linkname = kind, target
        packing.addfile(odd)
    (tmp_path / "other").write_text("mine")
    cluster.on_exec = lambda pod, command, stdin: archive.getvalue()
    with pytest.raises(TrimtabError, match="archive is unusable"):
        await cluster.client.copy_from("a", "/data", tmp_path / "copy")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"other": "mine"}
