"""What each part of the page is sent: its whole content, again whenever that may have changed.

A view is a mapping, and the server sends only the keys whose values differ from the last time.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import asdict
from typing import Any, TypeAlias

from trimtab.apis import yaml_text
from trimtab.apis.core.v1 import Event
from trimtab.controller import Informer, TrimtabError
from trimtab.controller.tasks import cancel
from trimtab.features.causes.failures import parted
from trimtab.features.registry import usable_features
from trimtab.ops.connecting import cluster_name
from trimtab.ops.logs import Line, job_logs
from trimtab.ops.logs.lines import cleaned
from trimtab.ops.status.survey import crash_lines, has_crashed
from trimtab.ops.status.tree import Node
from trimtab.ops.status.waits import time_of
from trimtab.ui import actions, rows
from trimtab.ui.board import Board, address_of

View: TypeAlias = AsyncGenerator[dict[str, Any]]

_MOST_CURVES, _MOST_EVENTS, _MOST_CARDS = 50, 500, 20
_LINES_AT_ONCE, _LONGEST_LINE = 10_000, 5000
_EVENT_SECONDS, _PAGE_SECONDS, _LOG_SECONDS = 1, 5, 0.05


async def cluster(board: Board, _: str) -> View:
    pages = [title for each in usable_features().values() for title in each.pages]
    async for _change in board.changes():
        survey = board.survey
        yield {
            "name": cluster_name(board.client),
            "state": board.state,
            "problem": board.problem,
            "namespace": board.namespace,
            "home": board.client.namespace,
            "pages": pages,
            "hidden": sorted(set(survey.hidden)),
            "warnings": [*map(str, survey.lacks), *survey.warnings[:3]],
        }


async def jobs(board: Board, _: str) -> View:
    await board.has_view.wait()
    async for _change in board.changes():
        yield {each["address"]: each for each in map(rows.row, board.jobs)}


async def job(board: Board, address: str) -> View:
    async for node in _node_at(board, address):
        if node is None:
            yield {}
            continue
        tree, trials = list(rows.descendants(node)), rows.trials(node)
        owners = _owners(board, node)
        drawn = [each for each in trials if each.summary.history][:_MOST_CURVES]
        yield {
            "job": _details(node)
            | {
                "lines": list(map(cleaned, await _last_lines(board, node))),
                "owners": [rows.row(each) for each in owners],
                "actions": [] if owners else actions.offered(node.obj),
            },
            "tree": [(address_of(each.obj), depth) for each, depth in tree],
            "trials": [address_of(each.obj) for each in trials],
            "pods": [address_of(each.obj) for each in node.walk() if each.obj.kind == "Pod"],
            **{address_of(each.obj): rows.row(each) | {"why": each.why} for each, _ in tree},
            **{address_of(each.obj): _trial(each) for each in trials},
            **{address_of(each.obj): _trial(each) | _details(each) for each in drawn},
        }


def _details(node: Node) -> dict[str, Any]:
    summary = node.summary
    return rows.row(node) | {
        "metrics": rows.latest(node),
        "parameters": summary.parameters,
        "curves": rows.curves(node),
        "axis": summary.axis,
        "tables": [asdict(each) for each in summary.tables],
    }


def _trial(node: Node) -> dict[str, Any]:
    own = {"parameters": node.summary.parameters, "rank": node.summary.rank}
    return rows.row(node) | own | {"metrics": rows.latest(node)}


def _owners(board: Board, node: Node) -> list[Node]:
    """The nodes above this one, with its job first."""
    parents = {id(child): each for each in board.nodes.values() for child in each.children}
    found: list[Node] = []
    while parent := parents.get(id(found[0] if found else node)):
        found.insert(0, parent)
    return found


async def _last_lines(board: Board, node: Node) -> list[str]:
    if not node.cause:
        return []
    lines, crashed = parted(node.summary.why)[1], next(filter(has_crashed, node.walk()), None)
    if lines or crashed is None or board.state != "ready":
        return lines
    return await crash_lines(board.client, crashed)


async def yaml(board: Board, address: str) -> View:
    async for node in _node_at(board, address):
        yield {"text": yaml_text.dump([node.obj.to_dict()]) if node else ""}


async def events(board: Board, address: str) -> View:
    namespace = address.partition("/")[0] or None
    async with Informer(board.client, Event, namespace=namespace) as informer:
        known: dict[str | None, Event] = {}

        def note(old: Event | None, new: Event | None) -> None:
            if old:
                known.pop(old.metadata.uid, None)
            if new:
                known[new.metadata.uid] = new

        informer.subscribe(note)
        async for node in _node_at(board, address, every=_EVENT_SECONDS):
            uids = {each.obj.metadata.uid for each in node.walk()} if node else set()
            own = (each for each in known.values() if each.involved_object.uid in uids)
            newest = sorted(own, key=time_of, reverse=True)[:_MOST_EVENTS]
            yield {"events": list(map(_event, newest))}


def _event(event: Event) -> dict[str, Any]:
    about = event.involved_object
    return {
        "time": time_of(event),
        "type": event.type,
        "reason": event.reason,
        "about": f"{about.kind}/{about.name}",
        "message": event.message,
        "count": event.series.count if event.series else event.count,
    }


async def page(board: Board, title: str) -> View:
    """A page that a feature brings, with the jobs of the features that it serves."""
    features = usable_features()
    name = next((name for name, each in features.items() if title in each.pages), None)
    if name is None:
        raise TrimtabError(f"no feature has the page {title}")
    served = [each for own, each in features.items() if name == own or name in each.requires]
    kinds = {kind for each in served for kind in each.kinds}
    await board.has_view.wait()
    loop, read_at, own = asyncio.get_running_loop(), None, dict[str, Any]()
    async for _change in board.changes(every=_PAGE_SECONDS):
        if read_at is None or loop.time() >= read_at + _PAGE_SECONDS:
            read_at = loop.time()
            try:
                own = {"tables": list(map(asdict, await features[name].pages[title](board.client)))}
            except TrimtabError as error:
                own = {"problem": str(error)}
        found = [each for each in board.jobs if type(each.obj) in kinds]
        # Objects with nothing to draw, such as Datasets, are in the list of jobs.
        found = [each for each in found if each.summary.tables or each.children]
        yield own | {"jobs": list(map(_details, found[:_MOST_CARDS])), "count": len(found)}


async def _node_at(
    board: Board, address: str, every: float | None = None
) -> AsyncIterator[Node | None]:
    await board.has_view.wait()
    async for _ in board.changes(every):
        yield board.nodes.get(address)


async def logs(board: Board, address: str, tail: int | None) -> AsyncGenerator[list[Line]]:
    """Yield the lines in batches, so that a torrent of them is a few messages a second."""
    waiting = asyncio.Queue[Line](_LINES_AT_ONCE)

    async def trees() -> AsyncIterator[Node]:
        async for node in _node_at(board, address):
            if node is None:
                return
            yield node

    async def read() -> None:
        async with aclosing(job_logs(board.client, trees(), follow=True, tail=tail)) as lines:
            async for line in lines:
                if len(line.text) > _LONGEST_LINE:
                    line = line._replace(text=f"{line.text[:_LONGEST_LINE]}…")
                await waiting.put(line)

    reading = asyncio.create_task(read())
    try:
        while not (reading.done() and waiting.empty()):
            await asyncio.wait([reading], timeout=_LOG_SECONDS)
            if batch := [waiting.get_nowait() for _ in range(waiting.qsize())]:
                yield batch
    finally:
        await cancel(reading)


VIEWS: dict[str, Callable[[Board, str], View]] = {
    each.__name__: each for each in (cluster, jobs, job, yaml, events, page)
}
