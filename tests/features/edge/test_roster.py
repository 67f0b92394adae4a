"""Which nodes' agents are connected, as the page Edge shows it."""

import asyncio
import contextlib

import pytest

from tests.controller.support import eventually
from tests.features.edge.real_world import SYSTEM
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Namespace, Node
from trimtab.controller import Forbidden, TrimtabError
from trimtab.controller.tasks import cancel
from trimtab.controller.testing import FakeCluster
from trimtab.features.edge import feature
from trimtab.features.edge.nodes import roster
from trimtab.features.registry import load_features


async def nodes(client):
    [table] = await feature.pages["Edge"](client)
    return {row["Node"]: (row["Agent connected"], row["Problem"]) for row in table.rows}


@pytest.fixture
async def fake():
    async with FakeCluster() as cluster:
        await cluster.client.create(Namespace(metadata=ObjectMeta(name=SYSTEM)))
        await cluster.client.create(Node(metadata=ObjectMeta(name="idle")))
        yield cluster


@contextlib.asynccontextmanager
async def publishing(cluster, agents):
    task = asyncio.create_task(roster.publish(cluster.client, SYSTEM, agents.copy))
    await asyncio.sleep(0)
    yield
    await cancel(task)


async def test_an_agent_shows_while_it_is_connected(real, monkeypatch):
    monkeypatch.setattr(roster, "_CHANGE_SECONDS", 0.05)

    async def shows(state):
        return (await nodes(real.client)).get("watched") == state

    await real.start_manager()
    await real.start_agent("watched")
    await eventually(lambda: shows((True, "")))
    await real.kill("watched")
    await eventually(lambda: shows((False, "no agent of this node is connected")))


async def test_a_thousand_agents_cost_few_writes_and_go_with_their_manager(fake):
    assert "no manager has listened" in (await nodes(fake.client))["idle"][1]
    before, agents = len(fake.requests()), {}
    async with publishing(fake, agents):
        for number in range(1000):
            agents[f"node-{number}"] = "its disk is full. " * 50 * (number % 2)
            if number % 100 == 99:
                await fake.advance(0.5)
        await fake.advance(100)
        assert len([each for each in fake.requests()[before:] if each.is_write]) == 7
        found = await nodes(fake.client)
    assert (found["node-0"], found["node-1"][1][:16]) == ((True, ""), "its disk is full")
    assert (found["node-999"], found["idle"][0]) == ((True, "see the agent's log"), False)
    await fake.advance(76)
    [(is_connected, why)] = set((await nodes(fake.client)).values())
    assert (is_connected, why.startswith("the manager has not been heard from")) == (False, True)


async def test_a_user_is_refused_the_roster_or_sees_it_without_the_other_nodes(fake):
    async with publishing(fake, {"edge": ""}):
        await fake.advance(1)
    fake.fail("list", Node, error=Forbidden)
    assert await nodes(fake.client) == {"edge": (True, "")}
    for verb in ("get", "list"):
        fake.fail(verb, ConfigMap, error=Forbidden)
    with pytest.raises(Forbidden):
        await nodes(fake.client)


async def test_a_roster_of_another_version_is_named(fake):
    metadata = ObjectMeta(name=roster.ROSTER, namespace=SYSTEM)
    await fake.client.create(ConfigMap(metadata=metadata, data={"agents.json": '{"version":2}'}))
    with pytest.raises(TrimtabError, match="use the trimtab of the manager's release"):
        await nodes(fake.client)


def test_every_edge_feature_is_listed_on_the_page():
    for each in load_features():
        is_edge = any(kind.resource_type.group == "sedna.io" for kind in each.kinds)
        assert ("agents" in each.requires) == is_edge
