"""Who may talk to the manager, and what survives when they cannot."""

import asyncio
import contextlib
import random
import ssl

import aiohttp
import pytest
from structlog.testing import capture_logs

from tests.controller.support import eventually, free_address
from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.real_world import SYSTEM
from tests.features.edge.world import Cycle
from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import Dataset
from trimtab.controller.webhooks.pki import new_authority
from trimtab.edge.protocol import ROUTE, Downward, Hello, Owner, Report, Upward, encode
from trimtab.features.edge.nodes import gateway


@contextlib.asynccontextmanager
async def dial(world, token, held=()):
    tls = ssl.create_default_context(cafile=world.authority)
    url, headers = f"wss://{world.address}{ROUTE}", {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession() as session:

        async def connect():
            with contextlib.suppress(aiohttp.ClientConnectorError):
                return await session.ws_connect(url, ssl=tls, headers=headers)

        async with await eventually(connect) as socket:
            await socket.send_str(encode(Hello(held=list(held))))
            yield socket


async def heard(socket):
    return Downward.from_json(await socket.receive_str(timeout=60))


def owner_of(obj):
    names = {"namespace": obj.namespace, "name": obj.name, "uid": obj.metadata.uid}
    return Owner(api_version=obj.api_version, kind=obj.kind, **names)


def has_samples(count):
    return lambda live: live.status and live.status.number_of_samples == count


async def test_only_an_agents_pod_bound_token_opens_the_door(real):
    await real.start_manager()
    for token in (
        "made-up",
        await real.token(None),
        await real.token("edge-0", audience=None),
        await real.token("edge-1", account="trimtab"),
    ):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            async with dial(real, token):
                pass


async def test_one_nodes_token_neither_reads_nor_reports_for_another(real):
    await real.start_manager()
    remote = {"url": "s3://bucket/set.txt", "credentialName": "keys"}
    theirs = await real.create(objects.s3_secret("keys"), objects.dataset("theirs", **remote))
    ours = await real.create(objects.dataset("ours", nodeName="edge-1"))
    async with dial(real, await real.token("edge-0")) as socket:
        [duty] = (await heard(socket)).assignment.duties
    assert duty.dataset.credential.secret_access_key == "dummy-secret"

    def count(number, obj, source):
        details = {"numberOfSamples": 666}
        report = Report(source=source, outcome="running", reason="Counted", details=details)
        return encode(Upward(number=number, owner=owner_of(obj), report=report))

    async with dial(real, await real.token("edge-1"), [owner_of(theirs)]) as socket:
        await socket.send_str(count(1, theirs, duty.id))
        messages = [await heard(socket) for _ in range(3)]
        [own] = [each for each in messages if each.assignment]
        assert own.owner.name == "ours"
        await socket.send_str(count(2, theirs, duty.id))
        await socket.send_str(count(3, ours, own.assignment.duties[0].id))
        assert [(await heard(socket)).receipt for _ in range(2)] == [2, 3]
    assert has_samples(666)(await real.client.get(Dataset, "ours"))
    assert not has_samples(666)(await real.client.get(Dataset, "theirs"))


async def test_an_agent_whose_pod_is_gone_is_cut_off(real, monkeypatch):
    monkeypatch.setattr(gateway, "REVIEW_SECONDS", 0.1)
    await real.start_manager()
    async with dial(real, await real.token("edge-0")) as socket:
        pod = await real.client.get(Pod, f"{real.client.namespace}-edge-0", namespace=SYSTEM)
        await real.client.delete(pod, grace_seconds=0)
        assert (await socket.receive(timeout=60)).type == aiohttp.WSMsgType.CLOSE


async def test_an_agent_trusts_no_other_manager(real):
    await real.start_manager()
    real.authority.write_bytes(new_authority("other").certificate)
    with capture_logs() as logs:
        await real.start_agent("edge-0")
        await eventually(lambda: any("CERTIFICATE_VERIFY" in e.get("error", "") for e in logs))


async def test_a_deletion_that_an_agent_missed_is_made_up_for(live):
    hot = {"deploySpec": {"model": {"hotUpdateEnabled": True}}}
    job = await live.create(*objects.incremental_inputs(), objects.incremental(**hot))
    await Cycle(live).at(1, "Train", "Waiting", "FileNotFound")
    left = live.file(f"/var/lib/trimtab/hot-update/{job.metadata.uid}/1/m.pb")
    await live.kill()
    append(left, "a model")
    await live.client.delete(job)
    await live.start_manager()
    await live.start_agent("edge-0")
    await eventually(lambda: not left.parents[1].exists())


async def test_no_key_reaches_the_agents_disk_or_a_status(live):
    remote = objects.dataset("remote", url="s3://bucket/set.txt", credentialName="keys")
    await live.create(objects.s3_secret("keys"), remote)
    tried = await live.until(
        Dataset, "remote", lambda d: d.status and d.condition("Ready").reason != "Pending"
    )
    assert "s3://bucket/set.txt: Could not connect" in tried.condition("Ready").message
    assert b"dummy" not in live.file("/var/lib/trimtab/agent.db").read_bytes()
    assert "dummy" not in str(tried.to_dict())


async def test_an_agent_follows_the_leader_behind_one_address(real, control_plane):
    addresses, front = [free_address(), free_address()], free_address()
    choose = random.Random(0).choice

    async def forward(reader, writer):
        async def copy(source, sink):
            with contextlib.closing(sink):
                while data := await source.read(2**16):
                    sink.write(data)

        with contextlib.closing(writer), contextlib.suppress(OSError):
            back = await asyncio.open_connection(*choose(addresses).split(":"))
            await asyncio.gather(copy(reader, back[1]), copy(back[0], writer))

    options = {"leader_election": True, "kubeconfig": control_plane.kubeconfig}
    first, second = (real.manager(each, **options) for each in addresses)
    append(real.file("/data/set.txt"), "a\n")
    await real.create(objects.dataset())
    service = await asyncio.start_server(forward, *front.split(":"))
    async with contextlib.AsyncExitStack() as standby:
        standby.callback(service.close)
        async with first:
            await real.trust()
            await real.start_agent("edge-0", manager=front)
            await real.until(Dataset, "set", has_samples(1))
            await standby.enter_async_context(second)
        append(real.file("/data/set.txt"), "b\n")
        await real.until(Dataset, "set", has_samples(2))
        await real.kill()
