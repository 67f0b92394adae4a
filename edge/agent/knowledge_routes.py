"""Serves the routes of Sedna's knowledge base server, which its library finds at `KB_SERVER`."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeAlias

from aiohttp import BodyPartReader, web
from pydantic import ValidationError

from trimtab.apis import Schema
from trimtab.apis.schema import describe
from trimtab.controller.retrying import poll
from trimtab.edge.agent.database import Database, OutboxFull
from trimtab.edge.agent.knowledge import INDEX, TASKS, Store, TooMuch
from trimtab.edge.agent.lanes import Lanes
from trimtab.edge.agent.site import Site
from trimtab.edge.protocol import Assignment, KeepKnowledge, Owner, Report
from trimtab.edge.tokens import token_hash
from trimtab.jobtools.storage import explain

Handler: TypeAlias = Callable[[web.Request], Awaitable[web.Response]]

# The library gives up after a few refusals, but waits for a slow answer. So after a restart, a
# request is held until the manager has told the agent its work.
_PATIENCE_SECONDS, _POLL_SECONDS = 300, 0.2
_IDLE_SECONDS, _CHUNK = 60, 2**20
_LARGEST_VERDICT, _MOST_TASKS_SHOWN = 2**16, 250


class _Verdict(Schema):
    status: int
    tasks: str | None = None


class KnowledgeRoutes:
    """`assigned(uid)` returns the object's assignment, once the manager has sent it."""

    def __init__(
        self,
        current: Callable[[], Database],
        site_of: Callable[[Database, Owner], Site],
        assigned: Callable[[str], Assignment | None],
        lanes: Lanes,
        on_report: Callable[[], None],
    ) -> None:
        self._current, self._site_of, self._assigned = current, site_of, assigned
        self._lanes, self._on_report = lanes, on_report

    def routes(self) -> list[web.RouteDef]:
        prefix = "/token{token:[0-9a-f]+}"
        file = "knowledge/{uid}/{round:[0-9]{1,9}}/{name:.+}"
        return [
            web.post(f"{prefix}/knowledgebase/file/upload", _explaining(self._upload)),
            web.post(f"{prefix}/knowledgebase/{{index:update}}", _explaining(self._upload)),
            web.post(f"{prefix}/knowledgebase/update/status", _explaining(self._judge)),
            web.get(f"{prefix}/{file}", _explaining(self._download)),
        ]

    async def _upload(self, request: web.Request) -> web.Response:
        owner, store = await self._writer(request, "train")
        is_form = request.content_type == "multipart/form-data"
        part = await (await request.multipart()).next() if is_form else None
        if not isinstance(part, BodyPartReader):
            raise ValueError("expected a form with one file")
        given, loop = part.filename or "", asyncio.get_running_loop()
        if given in ("", ".", "..") or "/" in given:
            raise ValueError(f"{given!r:.300} is no file name")
        name = INDEX if "index" in request.match_info else f"{TASKS}/{given}"

        def chunks() -> Iterator[bytes]:
            while not part.at_eof():
                reading = asyncio.wait_for(part.read_chunk(_CHUNK), _IDLE_SECONDS)
                yield asyncio.run_coroutine_threadsafe(reading, loop).result()

        def put() -> str:
            store.put(name, chunks())
            return store.link(name, request.host)

        return web.json_response(await self._lanes.run(owner, store.duty, put))

    async def _judge(self, request: web.Request) -> web.Response:
        owner, store = await self._writer(request, "eval")
        if not 0 < (request.content_length or 0) <= _LARGEST_VERDICT:
            raise TooMuch(f"the request needs a Content-Length of up to {_LARGEST_VERDICT}")
        verdict = _Verdict.from_json(await request.read())
        if verdict.status:
            raise ValueError("only the status 0 is served, which rejects the named tasks")

        def judge() -> str:
            tasks = store.judge(filter(None, (verdict.tasks or "").split(",")))
            details = {"tasks": tasks[:_MOST_TASKS_SHOWN]}
            report = Report(source=f"eval-{store.duty.round}", outcome="running", details=details)
            store.site.database.post(owner.uid, "verdict", report)
            return store.link(INDEX, request.host)

        link = await self._lanes.run(owner, store.duty, judge)
        self._on_report()
        return web.json_response(link)

    async def _download(self, request: web.Request) -> web.Response:
        given = request.match_info
        owner = next((e for e in self._current().owners() if e.uid == given["uid"]), None)
        if owner is None:
            raise web.HTTPNotFound(text="this node keeps no knowledge of that job")
        store = await self._store(owner)
        file = await asyncio.to_thread(
            store.open, given["token"], int(given["round"]), given["name"]
        )
        return web.Response(body=file, content_type="application/octet-stream")

    async def _writer(self, request: web.Request, stage: str) -> tuple[Owner, Store]:
        if not (worker := self._current().worker(token_hash(request.match_info["token"]))):
            raise web.HTTPUnauthorized(text="no worker of this node has that token, or not yet")
        owner, role = worker
        store = await self._store(owner)
        if role not in store.duty.writers or not role.startswith(stage):
            raise PermissionError(f"only the {stage} worker may do that, and only during its stage")
        return owner, store

    async def _store(self, owner: Owner) -> Store:
        async def look() -> Assignment | None:
            return self._assigned(owner.uid)

        if not (assignment := await poll(look, _POLL_SECONDS, patience=_PATIENCE_SECONDS)):
            raise web.HTTPServiceUnavailable(text="the manager has not been heard from")
        for duty in assignment.duties:
            if isinstance(duty, KeepKnowledge):
                return Store(duty, self._site_of(self._current(), owner))
        raise web.HTTPNotFound(text="this node keeps no knowledge of that job")


def _explaining(handler: Handler) -> Handler:
    """Answer with the cause of a failure. aiohttp would log a traceback, and answer with none."""

    async def explained(request: web.Request) -> web.Response:
        try:
            return await handler(request)
        except ValidationError as error:
            return web.Response(status=400, text=describe(error))
        except TooMuch as error:
            return web.Response(status=413, text=str(error))
        except ValueError as error:
            return web.Response(status=400, text=str(error))
        except PermissionError as error:
            return web.Response(status=403, text=explain(error))
        except FileNotFoundError:
            return web.Response(status=404, text="there is no such file")
        except (OSError, OutboxFull, sqlite3.Error) as error:
            return web.Response(status=503, text=explain(error))

    return explained
