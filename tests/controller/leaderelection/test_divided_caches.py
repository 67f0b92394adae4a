"""With shards, a replica caches its own objects and their children, and answers for all."""

import signal
import sys
import zlib
from contextlib import asynccontextmanager

import pytest

from tests.controller.support import (
    Widget,
    config_map,
    event_about,
    eventually,
    has_size,
    logged,
    reconcile_widget,
    widget,
    widgets,
)
from tests.released import released  # noqa: F401
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Namespace, Secret
from trimtab.controller import Controller, Watch
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.manager import lifecycle
from trimtab.controller.workqueue.ratelimit import ExponentialBackoff

# In any namespace these cover all of 8 shards, because a CRC is linear.
NAMES = {f"w{letter}" for letter in "0123456789abcdef"}


class Replicas:
    def __init__(self, client, replica):
        self._client, self._replica, self.groups = client, replica, []

    def held(self, kind):
        """For each replica that was started, the names in its cache."""
        return [
            {
                key.name
                for scope, informer in group.cache.informers.items()
                for key in informer.source.store.entries
                if scope.kind is kind
            }
            for group in self.groups
        ]

    def shares(self):
        shards = [set(), set()]
        for name in NAMES:
            shards[zlib.crc32(f"{self._client.namespace}/{name}".encode()) % 2].add(name)
        return shards

    async def hold_halves(self, kind, prefix=""):
        halves = [{prefix + name for name in each} for each in self.shares()]
        await eventually(lambda: self.held(kind) in (halves, halves[::-1]))

    @asynccontextmanager
    async def pair(self, *parts, **options):
        async with self._replica(*parts, shards=2, **options):
            # Two that start at once may swap their shards after they have each taken one.
            await eventually(lambda: self.held(Widget) == [NAMES])
            async with self._replica(*parts, shards=2, **options):
                yield

    async def resize(self, name, size):
        await self._client.patch(widget(name), {"spec": {"size": size}})
        await self._client.wait_for(Widget, name, has_size(size))


@pytest.fixture
async def replicas(client, replica, monkeypatch):
    for name in NAMES:
        await client.create(widget(name))
    made, new_group = Replicas(client, replica), lifecycle.ControllerGroup
    monkeypatch.setattr(
        lifecycle,
        "ControllerGroup",
        lambda *arguments: made.groups.append(new_group(*arguments)) or made.groups[-1],
    )
    return made


async def test_objects_and_children_follow_their_shard(client, replica, replicas, writes):
    await client.create(config_map("nobodys"))
    async with replica(widgets, shards=2):
        await eventually(lambda: replicas.held(ConfigMap) == [NAMES])
        async with replica(widgets, shards=2):
            await replicas.hold_halves(Widget)
            await replicas.hold_halves(ConfigMap)
            for name in NAMES:
                await replicas.resize(name, 2)
            await replicas.hold_halves(ConfigMap)
        await eventually(lambda: replicas.held(ConfigMap)[0] == replicas.held(Widget)[0] == NAMES)
        for name in NAMES:
            await client.delete(config_map(name))
            await client.wait_for(ConfigMap, name, lambda child: child.data == {"size": "2"})
    # Each child was made, resized and made again. No handover caused a write.
    assert sum(resource == "configmaps" for _, resource, _ in writes()) == 3 * len(NAMES)


async def test_children_in_another_namespace_follow_their_owner(client, replicas):
    far = f"{client.namespace}-far"
    await client.create(Namespace(metadata=ObjectMeta(name=far)))

    async def reconcile(obj, ctx):
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name=f"of-{obj.name}", namespace=far)))

    owns = [Watch(ConfigMap, anywhere=True, namespaces=[far])]
    async with replicas.pair(Controller(Widget, reconcile, owns=owns)):
        await replicas.hold_halves(ConfigMap, "of-")
        await client.delete(widget("w0"))
        await client.wait_until_gone(ConfigMap, "of-w0", namespace=far)


async def nothing(*_):
    pass


@pytest.mark.parametrize(
    "other",
    [
        Controller(Secret, nothing, reads=[ConfigMap]),
        Controller(Secret, nothing, watches=[Watch(ConfigMap, keys=lambda _: [])]),
        Controller(Secret, nothing, owns=[Watch(ConfigMap, indexes={"any": lambda _: []})]),
        Controller(Secret, nothing, owns=[ConfigMap], sharded=False),
    ],
    ids=["reads", "watches", "indexes", "unsharded"],
)
async def test_a_kind_stays_whole_if_any_controller_needs_that(replicas, other):
    async with replicas.pair(widgets, other):
        await replicas.hold_halves(Widget)
        await eventually(lambda: replicas.held(ConfigMap) == [NAMES, NAMES])


async def test_another_shards_object_is_read_from_the_server(client, replicas, requests):
    found = {}
    await client.create(config_map("unselected"))
    await client.create(config_map("nobodys", labels={"chosen": "yes"}))

    async def reconcile(obj, ctx):
        if obj.spec.size == 2:
            widgets = [await ctx.client.find(Widget, name) for name in (*NAMES, "absent")]
            maps = [await ctx.client.find(ConfigMap, name) for name in ("nobodys", "unselected")]
            found[obj.name] = {each.name for each in widgets + maps if each}

    controller = Controller(Widget, reconcile, owns=[Watch(ConfigMap, labels="chosen")])
    async with replicas.pair(controller):
        await replicas.hold_halves(Widget)
        await client.patch(widget("w0"), {"spec": {"size": 2}})
        assert await eventually(lambda: found.get("w0")) == NAMES | {"nobodys"}
        await replicas.hold_halves(Widget)
    [others] = [each for each in replicas.shares() if "w0" not in each]
    asked = {e.name for e in requests() if e.resource in ("widgets", "configmaps") and e.name}
    assert asked == others | {"nobodys"}


async def test_a_list_makes_its_kind_whole(client, replicas, logs):
    listed = {}

    async def reconcile(obj, ctx):
        await reconcile_widget(obj, ctx)
        if obj.spec.size == 2:
            listed.setdefault(obj.name, {each.name for each in await ctx.client.list(ConfigMap)})

    async with replicas.pair(Controller(Widget, reconcile, owns=[ConfigMap])):
        await replicas.hold_halves(ConfigMap)
        for name in NAMES:
            await client.patch(widget(name), {"spec": {"size": 2}})
        await eventually(lambda: len(listed) == len(NAMES))
        assert listed == dict.fromkeys(NAMES, NAMES)
        assert replicas.held(ConfigMap) == [NAMES, NAMES]
        await replicas.hold_halves(Widget)
    assert [line["kind"] for line in logged(logs, "cached whole")] == [
        f"ConfigMap in {client.namespace}"
    ] * 2


async def test_an_owner_runs_when_the_object_in_its_childs_way_goes(client, replica):
    await client.create(config_map("a"))
    await client.create(widget("a"))
    never = lambda: ExponentialBackoff(3600, 3600)  # noqa: E731
    async with replica(Controller(Widget, reconcile_widget, owns=[ConfigMap], rate_limiter=never)):
        await event_about(client, "a", "NotOwned")
        await client.delete(config_map("a"))
        await client.wait_for(Widget, "a", has_size(1))


async def test_an_adopted_child_is_cached_and_an_orphan_is_noticed(client, replica, replicas):
    await client.create(config_map("w0"))

    async def reconcile(obj, ctx):
        await ctx.apply(config_map(obj.name), adopt=True)

    async with replica(Controller(Widget, reconcile, owns=[ConfigMap]), shards=2):
        await eventually(lambda: replicas.held(ConfigMap) == [NAMES])
        await client.patch(config_map("w0"), {"metadata": {"ownerReferences": None}})
        await client.wait_for(ConfigMap, "w0", lambda child: child.metadata.owner_references)


COUNTER = """
import asyncio, os, sys
from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import Controller, Manager, Result

class Widget(Resource, group="library.trimtab.dev", version="v1"):
    pass

async def reconcile(obj, ctx):
    with open(os.path.join(os.environ["DIARY"], obj.name), "a", buffering=1) as diary:
        count = sum(int(each.data["count"]) for each in await ctx.children(ConfigMap))
        print("began", count, os.environ["REPLICA"], file=diary)
        await asyncio.sleep(0.2)
        data = {"count": str(count + 1)}
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name=obj.name), data=data))
        print("ended", count, os.environ["REPLICA"], file=diary)
    return Result(requeue_after=0)

Manager(Controller(Widget, reconcile, owns=[ConfigMap], workers=16), name=sys.argv.pop()).main()
"""


@pytest.mark.slow
async def test_a_rolling_upgrade_from_the_release_runs_no_key_twice_and_reads_each_write(
    plane,
    client,
    replicas,
    released,  # noqa: F811
    tmp_path,
):
    (tmp_path / "counter.py").write_text(COUNTER)
    running = {}

    def start(name, variables):
        flags = [
            "--shards=8",
            f"--namespace={client.namespace}",
            f"--kubeconfig={plane.kubeconfig}",
        ]
        running[name] = Process(
            [sys.executable, tmp_path / "counter.py", *flags, client.namespace],
            tmp_path / f"{name}.log",
            stop_signal=signal.SIGTERM,
            variables=variables | {"DIARY": str(tmp_path), "REPLICA": name},
        )

    def lines(name):
        path = tmp_path / name
        return [each.split() for each in path.read_text().splitlines()] if path.exists() else []

    async def all_work():
        known = {name: len(lines(name)) for name in NAMES}

        def have_worked():
            latest = [lines(name)[known[name] :][-1:] for name in NAMES]
            return all(latest) and {each[0][2] for each in latest} == running.keys()

        await eventually(have_worked)

    try:
        for name in ("old-1", "old-2"):
            start(name, released)
        await all_work()
        for number in (1, 2):
            start(f"new-{number}", {})
            await all_work()
            running.pop(f"old-{number}").kill()
            await all_work()
    finally:
        for each in running.values():
            each.kill()
    for name in NAMES:
        steps = [(step, int(count)) for step, count, _ in lines(name)]
        assert steps == [(e, n) for n in range(len(steps) // 2) for e in ("began", "ended")]
