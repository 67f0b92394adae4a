"""Leader election on a real Lease."""

import asyncio

import pytest
from aiohttp import web

from tests.controller.proxy import is_watch
from tests.controller.support import (
    Widget,
    WidgetStatus,
    config_map,
    eventually,
    fetch,
    free_address,
    has_note,
    logged,
    metrics_at,
    widget,
)
from trimtab.apis.coordination.v1 import Lease
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import Controller, NotLeader
from trimtab.controller.leaderelection import election
from trimtab.controller.tasks import cancel


def signing(name):
    async def reconcile(obj, ctx):
        obj.status = obj.status or WidgetStatus(note=name)

    return Controller(Widget, reconcile)


def is_renewal(request):
    return request.method == "PUT" and "/leases/" in request.path


def unavailable(_):
    return web.Response(status=503)


@pytest.fixture
def replica(manager, monkeypatch):
    monkeypatch.setattr(election, "RETRY_SECONDS", 0.05)
    return lambda *parts, **options: manager(*parts, leader_election=True, **options)


@pytest.fixture
def lease(client):
    def wait(condition=bool):
        return client.wait_for(Lease, client.namespace, condition, namespace="default")

    return wait


async def signer_of(client, name):
    await client.create(widget(name))
    return (await client.wait_for(Widget, name, lambda obj: obj.status)).status.note


async def test_a_warm_standby_takes_over_when_the_leader_stops(client, replica, lease, proxy):
    address = free_address()
    standby = replica(
        signing("second"),
        kubeconfig=proxy.kubeconfig,
        health_address=address,
        metrics_address=address,
    )
    async with replica(signing("first")) as leader:
        held = await lease()
        assert held.spec.lease_duration_seconds == 15
        async with standby:
            assert await signer_of(client, "a") == "first"
            assert await fetch(address, "/readyz") == (200, "ok")
            await eventually(lambda: proxy.open_watches == 2)
            await lease(lambda now: now.spec.renew_time > held.spec.renew_time)
            assert (await metrics_at(address))[
                "leader_election_master_status", client.namespace
            ] == 0
            assert all(request.method == "GET" for request in proxy.requests)
            assert len([r for r in proxy.requests if "/leases" in r.path]) == 2

            leader.stop()
            # The standby waits out an unreleased Lease only if it never sees this.
            taken = await lease(lambda now: now.spec.lease_transitions == 1)
            assert taken.spec.holder_identity != held.spec.holder_identity
            assert await signer_of(client, "b") == "second"
            assert (await metrics_at(address))[
                "leader_election_master_status", client.namespace
            ] == 1
    assert not (await lease()).spec.holder_identity


async def test_a_crashed_leader_is_waited_out(client, replica, lease, monkeypatch):
    monkeypatch.setattr(election, "LEASE_SECONDS", 2)
    crashing = asyncio.create_task(replica(signing("first")).run())
    await lease()
    await cancel(crashing)
    last = await lease()
    assert last.spec.holder_identity
    async with replica(signing("second")):
        assert await signer_of(client, "a") == "second"
        taken = await lease()
    assert (taken.spec.acquire_time - last.spec.renew_time).total_seconds() >= 2


async def test_no_write_begins_after_a_blocked_loop(client, replica, proxy, clocks):
    outcome = asyncio.get_running_loop().create_future()

    async def reconcile(obj, ctx):
        await eventually(lambda: refused)
        clocks[0].skip(election.RENEW_DEADLINE)
        try:
            await ctx.client.create(config_map())
        except NotLeader as error:
            outcome.set_result(error)

    refused = proxy.answer(is_renewal, unavailable, times=10_000)
    await client.create(widget())
    async with replica(Controller(Widget, reconcile), kubeconfig=proxy.kubeconfig):
        assert "without the lease" in str(await outcome)
    assert await client.find(ConfigMap, "a") is None


async def test_a_leader_that_cannot_renew_pauses_and_resumes(
    client, replica, proxy, logs, monkeypatch
):
    monkeypatch.setattr(election, "RENEW_DEADLINE", 2)
    async with replica(signing("first"), kubeconfig=proxy.kubeconfig):
        assert await signer_of(client, "a") == "first"
        refused = proxy.answer(is_renewal, unavailable, times=10_000)
        await eventually(lambda: refused and logged(logs, "work is paused"))
        await client.create(widget("b"))
        refused.clear()
        await eventually(lambda: len(refused) > 3)
        assert (await client.get(Widget, "b")).status is None
        proxy.intercept = None
        await client.wait_for(Widget, "b", has_note("first"))


async def test_a_renewal_whose_reply_is_lost_keeps_the_lease(client, replica, lease, proxy):
    async with replica(signing("first"), kubeconfig=proxy.kubeconfig):
        lost = proxy.answer(is_renewal, proxy.lose_reply, times=2)
        await eventually(lambda: len(lost) == 2)
        held = await lease()
        await lease(lambda now: now.spec.renew_time > held.spec.renew_time)
        assert await signer_of(client, "a") == "first"


async def test_pitfall_23_a_deposed_leader_stops_with_no_grace(client, replica, lease):
    began, ended = asyncio.Event(), []

    async def reconcile(obj, ctx):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            # A slow clean-up, which must get no write through.
            ended.extend(
                await asyncio.gather(ctx.client.create(config_map()), return_exceptions=True)
            )

    await client.create(widget())
    running = asyncio.create_task(replica(Controller(Widget, reconcile)).run())
    await began.wait()
    await client.patch(await lease(), {"spec": {"holderIdentity": "rival"}})
    with pytest.raises(NotLeader, match="rival holds it now"):
        await running
    assert [type(each) for each in ended] == [NotLeader]
    assert (await lease()).spec.holder_identity == "rival"


async def test_a_standby_leaves_the_first_turn_after_an_outage_to_the_leader(
    client, replica, lease, proxy, monkeypatch
):
    for name, seconds in (("RETRY_SECONDS", 1), ("RENEW_DEADLINE", 2), ("LEASE_SECONDS", 3)):
        monkeypatch.setattr(election, name, seconds)

    async def refuse_all(request):
        if is_renewal(request):
            takers.append((await request.json())["spec"]["holderIdentity"])
        return unavailable(request)

    takers = []
    async with replica(signing("first"), kubeconfig=proxy.kubeconfig):
        leader = (await lease()).spec.holder_identity
        assert await signer_of(client, "early") == "first"
        known = len(proxy.requests)
        async with replica(signing("second"), kubeconfig=proxy.kubeconfig):
            await eventually(
                lambda: any(is_watch(e) and "/leases" in e.path for e in proxy.requests[known:])
            )
            proxy.intercept = refuse_all
            proxy.cut_watches()
            # So many renewals take longer than the Lease lasts.
            await eventually(lambda: len(takers) > 12)
            proxy.intercept = None
            assert await signer_of(client, "a") == "first"
    assert set(takers) == {leader}
