"""What a manager holds for its life."""

import asyncio
from contextlib import asynccontextmanager, contextmanager

import pytest

from tests.controller.support import Widget, WidgetStatus, has_note, widget
from trimtab.controller import ConfigError, Controller, Dependency, Mutator
from trimtab.controller.testing import FakeCluster


class World(list):
    def __init__(self):
        @contextmanager
        def open_address():
            self.append("open address")
            yield "here"
            self.append("close address")

        @asynccontextmanager
        async def open_pool():
            self.append("open pool")
            yield f"a pool {self.address.get()}"
            await asyncio.sleep(0)
            self.append("close pool")

        async def reconcile(obj, ctx):
            obj.status = WidgetStatus(note=await asyncio.to_thread(self.pool.get))

        self.address, self.pool = Dependency(open_address), Dependency(open_pool)
        self.parts = self.address, self.pool, Controller(Widget, reconcile)


WHOLE_LIFE = ["open address", "open pool", "close pool", "close address"]


async def test_they_open_in_order_and_close_after_the_last_work(client, manager):
    world = World()

    async def service(_):
        try:
            await asyncio.Event().wait()
        finally:
            world.append(world.pool.get())

    async with manager(*world.parts, service):
        await client.create(widget())
        await client.wait_for(Widget, "a", has_note("a pool here"))
        with pytest.raises(ConfigError, match="open_pool> is not open here"):
            world.pool.get()
    assert world == [*WHOLE_LIFE[:2], "a pool here", *WHOLE_LIFE[2:]]


async def test_they_close_when_the_manager_dies(manager):
    async def service(_):
        raise RuntimeError("dead")

    world = World()
    with pytest.raises(RuntimeError, match="dead"):
        await manager(*world.parts, service).run()
    assert world == WHOLE_LIFE


async def test_one_that_fails_or_hangs_closes_the_earlier_ones(manager):
    world, reached = World(), asyncio.Event()

    def refused():
        raise OSError("no database")

    @asynccontextmanager
    async def hangs():
        reached.set()
        yield await asyncio.Event().wait()

    with pytest.raises(OSError, match="no database"):
        await manager(*world.parts, Dependency(refused)).run()
    hanging = manager(*world.parts, Dependency(hangs))
    running = asyncio.create_task(hanging.run())
    await reached.wait()
    hanging.stop()
    await running
    assert world == WHOLE_LIFE * 2


async def test_one_that_breaks_later_stops_the_manager(manager):
    broken = asyncio.Event()

    async def keep_alive():
        await broken.wait()
        raise OSError("lost")

    @asynccontextmanager
    async def with_a_task():
        async with asyncio.TaskGroup() as tasks:
            yield tasks.create_task(keep_alive())

    with pytest.raises(ExceptionGroup) as raised:
        async with manager(Dependency(with_a_task)):
            broken.set()
            await asyncio.Event().wait()
    assert raised.group_contains(OSError, match="lost")


async def test_the_fake_reopens_them_after_a_crash_unless_they_are_replaced():
    world = World()
    async with FakeCluster(*world.parts) as cluster:
        await cluster.restart()
        await cluster.settle()
    assert world == WHOLE_LIFE * 2

    async def stamp(obj, admission):
        obj.spec.source = world.pool.get()

    world.clear()
    parts = *world.parts, Mutator(Widget, stamp), world.address.replaced_by("there")
    async with FakeCluster(*parts) as cluster:
        assert (await cluster.client.create(widget())).spec.source == "a pool there"
        await cluster.client.wait_for(Widget, "a", has_note("a pool there"))
    assert set(world) == {"open pool", "close pool"}


async def test_a_generator_without_its_decorator_is_named():
    async def bare():
        yield 1

    with pytest.raises(ConfigError, match="bare> returned no context manager"):
        async with FakeCluster(Dependency(bare)) as cluster:
            await cluster.settle()
