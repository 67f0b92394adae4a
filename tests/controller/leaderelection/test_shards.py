"""Replicas that share the keys, on real Leases."""

import asyncio
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.controller.proxy import is_watch
from tests.controller.support import Widget, WidgetStatus, config_map, eventually, logged, widget
from trimtab.apis.coordination.v1 import Lease
from trimtab.apis.core.v1 import ConfigMap, Event
from trimtab.controller import Controller, Key, NotLeader, Result
from trimtab.controller.client.client import connection_of
from trimtab.controller.leaderelection import election
from trimtab.controller.tasks import cancel

NAMES = [f"w{number}" for number in range(12)]


class Runs:
    """Each key runs again and again, and notes where."""

    def __init__(self):
        self.now, self.last, self.overlaps = set(), {}, []

    def by(self, replica, **options):
        async def reconcile(obj, ctx):
            self.overlaps += [obj.name] * (obj.name in self.now)
            self.now.add(obj.name)
            try:
                await asyncio.sleep(0.05)
            finally:
                self.now.discard(obj.name)
            self.last[obj.name] = replica
            return Result(requeue_after=0)

        return Controller(Widget, reconcile, workers=len(NAMES), **options)

    async def are_on(self, *replicas):
        self.last.clear()
        await eventually(
            lambda: len(self.last) == len(NAMES) and {*self.last.values()} == {*replicas}
        )
        assert self.overlaps == []


@pytest.fixture
async def runs(client):
    for name in NAMES:
        await client.create(widget(name))
    return Runs()


async def leases(client, part):
    found = await client.list(Lease, namespace="default")
    return [each for each in found if each.name.startswith(f"{client.namespace}-{part}-")]


async def test_shards_are_handed_over_on_join_leave_and_death(client, replica, runs):
    async with replica(runs.by("a")):
        await runs.are_on("a")
        async with replica(runs.by("b")):
            await runs.are_on("a", "b")

            async def is_even():
                holders = Counter(
                    each.spec.holder_identity for each in await leases(client, "shard")
                )
                return all(holders) and list(holders.values()) == [2, 2]

            await eventually(is_even)
        assert len(await leases(client, "member")) == 1
        await runs.are_on("a")
        dying = asyncio.create_task(replica(runs.by("c")).run())
        await runs.are_on("a", "c")
        await cancel(dying)
        await runs.are_on("a")
    assert [each.spec.holder_identity for each in await leases(client, "shard")] == [""] * 4
    assert await leases(client, "member") == []


async def test_a_replica_with_another_count_or_an_undivided_leader_is_waited_for(
    client, replica, runs
):
    async def stays_on(name, members):
        await eventually(lambda: count_is(members))
        # Each has then had the time to take what it wanted.
        for each in await leases(client, "member"):
            renewed = each.spec.renew_time
            await client.wait_for(
                Lease, each.name, lambda e, t=renewed: e.spec.renew_time > t, namespace="default"
            )
        await runs.are_on(name)

    async def count_is(members):
        return len(await leases(client, "member")) == members

    whole = await replica(runs.by("whole"), shards=0, leader_election=True).__aenter__()
    await runs.are_on("whole")
    four = await replica(runs.by("four")).__aenter__()
    await stays_on("whole", 1)
    await whole.__aexit__()
    await runs.are_on("four")
    [first] = await leases(client, "member")
    # Members are ordered by the second in which they came.
    await eventually(
        lambda: (
            connection_of(client).clock.now().replace(microsecond=0)
            > first.metadata.creation_timestamp
        )
    )
    async with replica(runs.by("three"), shards=3):
        await stays_on("four", 2)
        await four.__aexit__()
        await runs.are_on("three")


async def test_a_new_holder_sees_the_last_ones_writes_though_its_watch_lags(client, replica, proxy):
    seen = []

    async def first(obj, ctx):
        await ctx.apply(config_map(obj.name))
        obj.status = WidgetStatus(note="done")

    async def second(obj, ctx):
        seen.append((obj.status and obj.status.note, len(await ctx.children(ConfigMap))))

    async def hang(request):
        if is_watch(request) and "/leases" not in request.path:
            await asyncio.Event().wait()

    await client.create(widget("a"))
    proxy.intercept = hang
    heir = replica(
        Controller(Widget, second, owns=[ConfigMap]), shards=1, kubeconfig=proxy.kubeconfig
    )
    holder = await replica(Controller(Widget, first, owns=[ConfigMap]), shards=1).__aenter__()
    await client.wait_for(Widget, "a", lambda obj: obj.status)
    [member] = await leases(client, "member")
    await eventually(
        lambda: (
            connection_of(client).clock.now().replace(microsecond=0)
            > member.metadata.creation_timestamp
        )
    )
    async with heir:
        await client.create(widget("b"))
        await client.wait_for(Widget, "b", lambda obj: obj.status)
        await holder.__aexit__()
        await eventually(lambda: len(seen) == 2)
    assert seen == [("done", 1)] * 2


async def test_a_run_whose_shard_is_in_doubt_is_cancelled_and_can_write_nothing(
    client, replica, proxy
):
    began, refused = asyncio.Queue(), []

    async def reconcile(obj, ctx):
        began.put_nowait(obj.name)
        try:
            await (asyncio.sleep(0) if refused else asyncio.Event().wait())
        except asyncio.CancelledError:
            with pytest.raises(NotLeader) as raised:
                await ctx.client.create(config_map("late"))
            refused.append(raised.value)
            raise

    async def refuse_renewals(request):
        is_renewal = request.method == "PUT" and "-shard-" in request.path
        return web.Response(status=503) if is_renewal else None

    await client.create(widget())
    async with replica(Controller(Widget, reconcile), shards=1, kubeconfig=proxy.kubeconfig):
        await began.get()
        proxy.intercept = refuse_renewals
        await eventually(lambda: refused)
        proxy.intercept = None
        assert await began.get() == "a"
    assert await client.list(ConfigMap) == []


async def test_a_shard_that_was_only_in_doubt_needs_no_list_and_runs_only_what_changed(
    client, replica, proxy, logs
):
    runs = Counter()

    async def reconcile(obj, ctx):
        runs[obj.name] += 1

    async def refuse_renewals(request):
        is_renewal = request.method == "PUT" and "-shard-" in request.path
        return web.Response(status=503) if is_renewal else None

    await client.create(widget("old"))
    async with replica(Controller(Widget, reconcile), shards=1, kubeconfig=proxy.kubeconfig):
        await eventually(lambda: runs["old"])
        proxy.requests.clear()
        proxy.intercept = refuse_renewals
        await eventually(lambda: logged(logs, "not renewed in time"))
        await client.create(widget("new"))
        refusals = len(proxy.requests)
        await eventually(lambda: len(proxy.requests) > refusals + 9)
        assert runs == {"old": 1}
        proxy.intercept = None
        await eventually(lambda: runs["new"])
    assert runs == {"old": 1, "new": 1}
    assert [each for each in proxy.requests if "limit" in each.query] == []


async def test_a_shard_is_not_released_while_a_cancelled_runs_write_may_be_under_way(
    client, replica, proxy
):
    began, cancelled, released = asyncio.Event(), [], []

    async def reconcile(obj, ctx):
        if not began.is_set():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.append(time.monotonic())

    async def refuse_renewals(request):
        if request.method == "PUT" and "-shard-" in request.path:
            if not cancelled:
                return web.Response(status=503)
            if not (await request.json())["spec"]["holderIdentity"]:
                released.append(time.monotonic())
        return None

    await client.create(widget())
    async with replica(Controller(Widget, reconcile), shards=1, kubeconfig=proxy.kubeconfig):
        await began.wait()
        proxy.intercept = refuse_renewals
        await eventually(lambda: cancelled)
    assert released[0] - cancelled[0] > election.write_seconds() / 2


async def test_a_deposed_leader_ends_its_services_at_once_and_hands_its_shards_over(
    client, replica
):
    began, service_ended = asyncio.Event(), asyncio.Event()

    async def service(_):
        try:
            await asyncio.Event().wait()
        finally:
            service_ended.set()

    async def reconcile(obj, ctx):
        began.set()
        await service_ended.wait()
        await ctx.client.create(config_map("finished"))

    await client.create(widget())
    running = asyncio.create_task(replica(Controller(Widget, reconcile), service, shards=1).run())
    await began.wait()
    leader = await client.wait_for(Lease, client.namespace, namespace="default")
    await client.patch(leader, {"spec": {"holderIdentity": "rival_of1"}})
    with pytest.raises(NotLeader, match="rival_of1 holds it now"):
        await running
    assert await client.find(ConfigMap, "finished")
    assert [each.spec.holder_identity for each in await leases(client, "shard")] == [""]
    assert await leases(client, "member") == []


async def test_sources_and_events_work_on_any_replica_and_the_rest_on_the_leader(
    client, replica, runs
):
    told = {}

    def listening(name):
        async def source():
            for each in NAMES:
                yield Key(client.namespace, f"absent-{each}")

        async def reconcile(key, ctx):
            told[key.name] = name
            if name == "b":
                ctx.event("Seen", name, about=widget(namespace=client.namespace))

        return Controller.by_key(ConfigMap, reconcile, sources=[source])

    async with replica(runs.by("a", sharded=False), listening("a")):
        await eventually(lambda: len(told) == len(NAMES))
        async with replica(runs.by("b", sharded=False), listening("b")):
            await eventually(lambda: client.list(Event))
            assert set(told.values()) == {"a", "b"}
            await runs.are_on("a")
