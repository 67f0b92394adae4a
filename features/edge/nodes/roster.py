"""The ConfigMap in which the leader says which nodes' agents are connected to it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Literal

import msgspec
import structlog

from trimtab.apis import ObjectMeta, PartialObjectMetadata
from trimtab.apis.core.v1 import ConfigMap, Node
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.clock import timestamp
from trimtab.features.report import find_published
from trimtab.features.summary import Cell, Table

ROSTER = "trimtab-agents"
_KEY = "agents.json"
# Changes are written together. A roster is renewed even with no change, so that one that is not
# renewed shows that its manager has stopped.
_CHANGE_SECONDS, _RENEW_SECONDS, _STALE_SECONDS = 2, 30, 75
# These keep the roster of thousands of failing agents within a ConfigMap's size.
_MOST_PROBLEMS, _LONGEST_PROBLEM = 200, 300

log = structlog.get_logger()


class _Roster(msgspec.Struct):
    version: Literal[1]
    renewed: Annotated[datetime, msgspec.Meta(tz=True)]
    agents: dict[str, str]
    """By the node of each connected agent, why the agent cannot work. It is empty if it can."""


async def publish(client: Client, namespace: str, agents: Callable[[], Mapping[str, str]]) -> None:
    """Keep the roster until cancelled. Agents are served all the same if it cannot be written."""
    clock, published, due = connection_of(client).clock, None, 0.0
    while True:
        current, pause = agents(), _CHANGE_SECONDS
        if current != published or clock.monotonic() >= due:
            roster = _Roster(1, clock.now(), _bounded(current))
            data = {_KEY: msgspec.json.encode(roster, order="sorted").decode()}
            metadata = ObjectMeta(name=ROSTER, namespace=namespace)
            try:
                await client.apply(ConfigMap(metadata=metadata, data=data), force=True)
                published, due = current, clock.monotonic() + _RENEW_SECONDS
            except TrimtabError as error:
                log.warning("cannot publish which agents are connected", error=str(error))
                pause = _RENEW_SECONDS
        await clock.sleep(pause)


def _bounded(agents: Mapping[str, str]) -> dict[str, str]:
    failing = [node for node, problem in agents.items() if problem]
    told = {node: agents[node][:_LONGEST_PROBLEM] for node in islice(failing, _MOST_PROBLEMS)}
    return {**agents, **dict.fromkeys(failing, "see the agent's log"), **told}


async def node_tables(client: Client) -> list[Table]:
    """Raises `Forbidden` if the user may not read the roster."""
    agents, silence = {}, "no manager has listened for agents; does one run, with an edge feature?"
    if stored := await find_published(client, ROSTER):
        roster = _roster_in(stored)
        agents, silence = roster.agents, ""
        if connection_of(client).clock.now() - roster.renewed > timedelta(seconds=_STALE_SECONDS):
            silence = f"the manager has not been heard from since {timestamp(roster.renewed)}"
    names = set(agents)
    # A user who may not list nodes sees only those in the roster.
    with suppress(Forbidden):
        names |= {each.name for each in await client.list(PartialObjectMetadata.of(Node))}
    rows: list[dict[str, Cell]] = [
        {
            "Node": name,
            "Agent connected": name in agents and not silence,
            "Problem": silence or agents.get(name, "no agent of this node is connected"),
        }
        for name in sorted(names)
    ]
    return [Table(title="Nodes", rows=rows)]


def _roster_in(stored: ConfigMap) -> _Roster:
    try:
        return msgspec.json.decode(stored.data.get(_KEY, ""), type=_Roster)
    except msgspec.DecodeError as error:
        problem = f"the ConfigMap {stored.namespace}/{ROSTER} cannot be read: {error}"
        raise TrimtabError(f"{problem}; use the trimtab of the manager's release") from None
