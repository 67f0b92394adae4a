"""Orders of replies and events that a real server gives too seldom to wait for."""

import asyncio
from types import SimpleNamespace

import msgspec

from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller.cache.indexes import Indexes
from trimtab.controller.cache.own_writes import OwnWrites
from trimtab.controller.cache.query import Query
from trimtab.controller.client.entry import Key, read_entry
from trimtab.controller.client.listwatch import ListWatch, Scope


def config_map(name, version):
    metadata = {"name": name, "namespace": "ns", "uid": name, "resourceVersion": str(version)}
    return {"metadata": metadata}


async def test_a_slow_list_does_not_hide_the_event_that_caused_a_read():
    """No second event would come, so the run that read the past would be the last."""
    requests = asyncio.Queue()

    async def call(_):
        requests.put_nowait(reply := asyncio.Future())
        return await reply

    def answer(reply, version, *names):
        items = [config_map(name, version) for name in names]
        page = {"metadata": {"resourceVersion": str(version)}, "items": items}
        reply.set_result(msgspec.json.encode(page))

    def notice(version):
        indexes.update(source.store.put(read_entry(msgspec.json.encode(config_map("a", version)))))
        source.resource_version = str(version)

    async def begin_read():
        return asyncio.create_task(writes.list(Query("ns"), indexes)), await requests.get()

    connection = SimpleNamespace(call=call, clock=SimpleNamespace(monotonic=lambda: 0))
    source = ListWatch(connection, Scope(ConfigMap))
    writes, indexes = OwnWrites(connection, source), Indexes(source.store)
    notice(1)
    for name in "bc":
        writes.may_have_written(Key("ns", name))
    early, early_reply = await begin_read()
    # With only one key left in doubt, the next read asks about that key alone.
    writes.wrote(ConfigMap, read_entry(msgspec.json.encode(config_map("c", 1))))
    # A write of `a` takes effect. Its event comes first, and then its reply, which is an error.
    notice(2)
    late, late_reply = await begin_read()
    writes.may_have_written(Key("ns", "a"))
    answer(early_reply, 1, "a")
    await early
    answer(late_reply, 2)
    assert [each.resource_version for each in await late] == ["2"]
