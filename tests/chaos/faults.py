"""Each fault meets a manager with work to do. It returns what it measured besides, in words.

It ends when the trouble is over, and from then the time to converge is taken.
"""

import asyncio
import contextlib
import signal
import time
from dataclasses import dataclass
from random import Random

import aiohttp
from aiohttp import web

from tests.chaos.fleet import Fleet
from tests.chaos.world import HOME, World, send_signal, until
from tests.training import train_job
from trimtab.apis.admissionregistration.v1 import ValidatingWebhookConfiguration
from trimtab.apis.core.v1 import Secret
from trimtab.controller.leaderelection.election import LEASE_SECONDS


@dataclass
class Scene:
    world: World
    fleet: Fleet
    random: Random
    seconds: float
    """How long a trouble lasts."""
    ended: float | None = None
    """When the trouble ended, if that was before the fault returned."""


async def _fail_over(scene, number):
    world = scene.world
    leader, standby = await world.leader_and_standby()
    await world.serve_webhooks_by([standby])
    stirring, known = asyncio.create_task(scene.fleet.stir()), len(leader.link.writes)
    await until(lambda: len(leader.link.writes) > known + 5, "the leader to be at work")
    renewals = len(standby.link.renewals)
    send_signal(leader.process, number)
    seconds = await until(lambda: len(standby.link.renewals) > renewals, "a new leader")
    await stirring
    return leader, f"failover in {seconds:.1f} s"


async def leader_stopped(scene):
    leader, figure = await _fail_over(scene, signal.SIGTERM)
    await until(lambda: not leader.process.running, "the old leader's end")
    return figure


async def leader_killed(scene):
    return (await _fail_over(scene, signal.SIGKILL))[1]


async def leader_paused_past_its_lease(scene):
    leader, figure = await _fail_over(scene, signal.SIGSTOP)
    send_signal(leader.process, signal.SIGCONT)
    await until(lambda: not leader.process.running, "the old leader to give up")
    assert "lost the lease" in leader.log.read_text()
    return figure


@contextlib.asynccontextmanager
async def _cut_off(world):
    world.intercept(lambda link, request: link.reset(request))
    try:
        yield
    finally:
        world.intercept(None)


async def api_server_restarted(scene):
    """The manager hears of the changes but can write nothing, so all the work is still to do."""
    world = scene.world
    async with _cut_off(world):
        await scene.fleet.stir()
        world.plane.stop_apiserver()
    await asyncio.sleep(scene.seconds)
    starting = asyncio.create_task(asyncio.to_thread(world.plane.start_apiserver))
    # The server answers, and the manager works, for some seconds before it says that it is ready.
    await until(lambda: _answers(world.plane.url), "the API server")
    scene.ended = time.monotonic()
    await starting


async def _answers(url):
    async with aiohttp.request("GET", f"{url}/version", ssl=False):
        return True


async def etcd_restarted(scene):
    stirring = asyncio.create_task(scene.fleet.stir())
    await asyncio.sleep(0.2)
    await scene.world.restart_etcd(scene.seconds / 4)
    await stirring


async def history_compacted(scene):
    """The API server keeps some history itself, so it restarts too."""
    world = scene.world
    lists = sum(each.link.lists for each in world.replicas)
    async with _cut_off(world):
        for replica in world.replicas:
            replica.link.cut_watches()
        await scene.fleet.stir()
        await world.compact()
        world.plane.stop_apiserver()
        await asyncio.to_thread(world.plane.start_apiserver)
    await until(lambda: sum(each.link.lists for each in world.replicas) > lists, "a new list")


async def watches_stalled_silently(scene):
    links, began = [each.link for each in scene.world.replicas], time.monotonic()
    for link in links:
        link.stall_watches()
    count = sum(len(link.stalled) for link in links)
    assert count
    await scene.fleet.stir()
    await until(lambda: not any(link.stalled for link in links), "all to be given up")
    return f"the last of {count} noticed in {time.monotonic() - began:.1f} s"


async def _storm(scene, answers):
    hit = []

    async def answer(link, request):
        if scene.random.random() < 0.5:
            return None
        hit.append(request.path)
        return await scene.random.choice(answers)(link, request)

    scene.world.intercept(answer)
    await asyncio.gather(scene.fleet.stir(), asyncio.sleep(scene.seconds))
    scene.world.intercept(None)
    assert hit
    return f"{len(hit)} requests failed"


def _status(code, **headers):
    async def answer(link, request):
        return web.Response(status=code, text="a storm", headers=headers)

    return answer


async def storm_of_429(scene):
    return await _storm(scene, [_status(429, **{"Retry-After": "1"}), _status(429)])


async def storm_of_5xx(scene):
    async def applied_but_failed(link, request):
        if request.method != "GET":
            async with await link._send(request) as reply:
                link.renewals += [time.monotonic()] * ("/leases" in request.path and reply.ok)
        return web.Response(status=504)

    return await _storm(scene, [_status(500), _status(502), _status(503), applied_but_failed])


async def token_rotated(scene):
    token = await scene.world.rotate_token()
    leader, _ = await scene.world.leader_and_standby()
    stirring = asyncio.create_task(scene.fleet.stir())
    # The API server trusts a token that it has seen for 10 s more.
    seconds = await until(lambda: token in leader.link.tokens, "the new token")
    await stirring
    return f"the new one is in use after {seconds:.1f} s"


async def rights_withdrawn(scene):
    client = scene.world.client
    bindings = [each for each in scene.world.installation.objects() if "Binding" in each.kind]
    for each in bindings:
        await client.delete(each)
    await asyncio.gather(scene.fleet.stir(), asyncio.sleep(scene.seconds))
    assert any("forbidden" in line for line in scene.world.log_lines())
    for each in bindings:
        await client.apply(each)


async def webhook_certificate_replaced(scene):
    world, client = scene.world, scene.world.client

    async def authority():
        found = await client.get(ValidatingWebhookConfiguration, "trimtab")
        return found.webhooks[0].client_config.ca_bundle

    async def is_new():
        return await authority() != old

    old, began = await authority(), time.monotonic()
    await client.delete(await client.get(Secret, "trimtab-webhook-tls", namespace=HOME))
    await until(is_new, "a new authority")
    for replica in world.replicas:
        await world.serve_webhooks_by([replica])
        await until(lambda: client.create(train_job("probe"), dry_run=True), "an admission")
    seconds = time.monotonic() - began
    await scene.fleet.stir()
    return f"both replicas admit after {seconds:.1f} s"


async def object_of_1_mib(scene):
    await scene.fleet.add("TrainJob", arguments=("x" * 2**16,) * 16)
    await scene.fleet.settle()
    await scene.fleet.stir()


async def no_fault(scene):
    """For comparison: all the work at once, as after an outage."""
    leader, _ = await scene.world.leader_and_standby()
    send_signal(leader.process, signal.SIGSTOP)
    began = time.monotonic()
    await scene.fleet.stir()
    send_signal(leader.process, signal.SIGCONT)
    assert time.monotonic() - began < LEASE_SECONDS


FAULTS = [
    no_fault,
    leader_stopped,
    leader_killed,
    leader_paused_past_its_lease,
    api_server_restarted,
    etcd_restarted,
    history_compacted,
    watches_stalled_silently,
    storm_of_429,
    storm_of_5xx,
    token_rotated,
    rights_withdrawn,
    webhook_certificate_replaced,
    object_of_1_mib,
]
