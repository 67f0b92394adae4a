"""Tasks that run for as long as an object lives."""

import asyncio

import pytest

from tests.controller.support import Widget, config_map, event_about, eventually, widget
from trimtab.controller import Controller, TerminalError, Watch
from trimtab.controller.leaderelection import election
from trimtab.controller.testing import FakeCluster


async def nothing(obj, ctx):
    pass


class Journal(list):
    async def daemon(self, obj, ctx):
        self.append(f"start {obj.name} {obj.spec.size}")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.append(f"end {obj.name} {obj.spec.size}")

    async def finalize(self, obj, ctx):
        self.append(f"finalize {obj.name}")

    def controller(self, kind=Widget, **options):
        return Controller(kind, nothing, daemons=[self.daemon], **options)

    @property
    def alive(self):
        starts, ends = ([e.split()[1] for e in self if e.startswith(w)] for w in ("start", "end"))
        return sorted(name for name in set(starts) if starts.count(name) > ends.count(name))


@pytest.fixture
def journal():
    return Journal()


async def test_it_follows_the_spec_and_ends_before_the_cleanup(journal):
    async with FakeCluster(journal.controller(finalize=journal.finalize)) as cluster:
        made = await cluster.client.create(widget())
        for change in ({}, {"metadata": {"labels": {"a": "b"}}}, {"spec": {"size": 2}}):
            await cluster.client.patch(made, change)
            await cluster.settle()
        await cluster.client.delete(made)
        await cluster.settle()
    assert journal == ["start a 1", "end a 1", "start a 2", "end a 2", "finalize a"]


async def test_it_ends_when_its_object_goes_leaves_or_is_replaced_and_with_the_manager(journal):
    async with FakeCluster(journal.controller(Watch(Widget, labels="!off"))) as cluster:
        a, b, c = [await cluster.client.create(widget(name)) for name in "abc"]
        await cluster.settle()
        await cluster.client.delete(a)
        await cluster.client.patch(b, {"metadata": {"labels": {"off": ""}}})
        await cluster.client.delete(c)
        await cluster.client.create(widget("c", size=2))
        await cluster.settle()
        assert (journal.alive, journal[-1]) == (["c"], "start c 2")
        await cluster.restart()
        await cluster.settle()
        assert journal[-2:] == ["end c 2", "start c 2"]
    assert journal.alive == []


async def test_it_waits_for_the_finalizer(journal):
    async with FakeCluster(journal.controller(finalize=journal.finalize)) as cluster:
        cluster.fail("patch", Widget)
        await cluster.client.create(widget())
        with pytest.raises(Exception, match="patch Widget"):
            await cluster.settle()
        assert journal == []
        await cluster.settle()
        assert journal == ["start a 1"]


async def test_one_that_fails_is_restarted_with_backoff_and_harms_no_other(journal):
    starts = []

    async def flaky(obj, ctx):
        starts.append(ctx.now())
        if len(starts) < 3:
            raise RuntimeError("no broker")

    async with FakeCluster(Controller(Widget, nothing, daemons=[flaky, journal.daemon])) as cluster:
        await cluster.client.create(widget())
        for _ in range(2):
            with pytest.raises(RuntimeError, match="no broker"):
                await cluster.settle()
        await cluster.advance(1000)
        assert [(each - starts[0]).total_seconds() for each in starts] == [0, 1, 3]
        assert "flaky" in (await event_about(cluster.client, "a", "DaemonFailed")).message
        assert journal == ["start a 1"]


async def test_it_has_no_children_and_a_terminal_error_waits_for_a_new_spec():
    async def applies(obj, ctx):
        await ctx.apply(config_map())

    async with FakeCluster(Controller(Widget, nothing, daemons=[applies])) as cluster:
        made = await cluster.client.create(widget())
        for size in (1, 2):
            await cluster.client.patch(made, {"spec": {"size": size}})
            with pytest.raises(TerminalError, match=r"a daemon reads and writes with ctx\.client"):
                await cluster.settle()
            await cluster.advance(1000)


async def test_one_that_will_not_end_holds_up_the_cleanup(journal):
    release = asyncio.Event()

    async def stubborn(obj, ctx):
        try:
            await asyncio.Event().wait()
        finally:
            await release.wait()

    controller = Controller(Widget, nothing, daemons=[stubborn], finalize=journal.finalize)
    async with FakeCluster(controller) as cluster:
        made = await cluster.client.create(widget())
        await cluster.settle()
        await cluster.client.delete(made)
        await eventually(lambda: cluster._manager._group.pools[0].running)
        cluster._clock.advance(20)
        with pytest.raises(TimeoutError, match="a daemon still runs 20 s after"):
            await cluster.settle()
        assert journal == []
        release.set()
        await cluster.client.wait_until_gone(Widget, "a")


@pytest.fixture
def short_leases(monkeypatch):
    for name, seconds in (("LEASE_SECONDS", 3), ("RENEW_DEADLINE", 2), ("RETRY_SECONDS", 0.2)):
        monkeypatch.setattr(election, name, seconds)


@pytest.mark.parametrize("options", [{"leader_election": True}, {"shards": 2}])
async def test_it_ends_when_the_lease_lapses_and_returns_with_it(
    options, client, manager, journal, short_leases, monkeypatch
):
    renew, may_renew = election.Election._renew, asyncio.Event()

    async def held_up(self, lease):
        await may_renew.wait()
        return await renew(self, lease)

    monkeypatch.setattr(election.Election, "_renew", held_up)
    may_renew.set()
    async with manager(journal.controller(), **options):
        await client.create(widget())
        await eventually(lambda: journal.alive)
        may_renew.clear()
        await eventually(lambda: not journal.alive)
        may_renew.set()
        await eventually(lambda: journal.alive)
    assert journal.alive == []


async def test_a_shard_that_moves_takes_its_daemons_along(client, manager):
    names, order = list("abcdefgh"), []

    def controller(replica):
        async def daemon(obj, ctx):
            order.append((obj.name, "start", replica))
            try:
                await asyncio.Event().wait()
            finally:
                # The other replica must not begin while this one cleans up.
                await asyncio.sleep(0.2)
                order.append((obj.name, "end", replica))

        return Controller(Widget, nothing, daemons=[daemon])

    for name in names:
        await client.create(widget(name))
    async with manager(controller(1), shards=8):
        await eventually(lambda: len(order) == 8)
        async with manager(controller(2), shards=8):
            await eventually(lambda: any(replica == 2 for *_, replica in order))
    for name in names:
        steps = [step for each, step, _ in order if each == name]
        assert steps == ["start", "end"] * (len(steps) // 2)
