"""Takes the reports of the node's workers, on Sedna's route and in Sedna's format."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, Literal

import structlog
from aiohttp import web
from pydantic import Field, ValidationError, field_validator

from trimtab.apis import Schema
from trimtab.apis.edge.rounds import ModelInfo
from trimtab.apis.json_text import cut_below
from trimtab.apis.schema import describe
from trimtab.controller.retrying import poll
from trimtab.edge.agent.database import Database, OutboxFull
from trimtab.edge.agent.models import PUBLISHED
from trimtab.edge.protocol import Report
from trimtab.edge.tokens import token_hash
from trimtab.edge.worker.http import fitting
from trimtab.plugins.url_tokens import token_in, without_tokens

# What a report holds ends up in a status, and an object may have 1.5 MiB.
_LARGEST_REPORT, _EARLIER_ROUNDS_BYTES = 2**17, 2**15
# A report is nested in further messages on its way, which the manager must still be able to parse.
_DEEPEST_REPORT = 64
# What Sedna's library sends for a joint inference service's name, and for a federated job's kind.
_NO_NAME, _NO_KIND = "sedna", "default"
_HOLD_SECONDS, _MOST_HELD = 120, 100

log = structlog.get_logger()


class _Info(Schema):
    name: str = Field(min_length=1, max_length=253)
    namespace: str
    owner_name: str
    owner_kind: str
    kind: Any = None
    status: Literal["running", "completed", "failed"] = "running"
    owner_info: dict[str, Any] = {}
    results: list[ModelInfo] = []

    @field_validator("status", mode="before")
    @classmethod
    def _in_any_case(cls, status: Any) -> Any:
        return (status.lower() or "running") if isinstance(status, str) else status

    @field_validator("results", mode="before")
    @classmethod
    def _with_named_metrics(cls, results: Any) -> Any:
        """Sedna's library reports whatever an estimator returned, such as a number or a list."""
        for each in results if isinstance(results, list) else ():
            if isinstance(each, dict) and not isinstance(each.get("metrics"), dict | None):
                each["metrics"] = {"result": each["metrics"]}
        return results


def token_of(request: web.Request) -> str:
    header = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return header or token_in(request.path)


def worker_routes(
    current: Callable[[], Database], on_report: Callable[[], None], problem: Callable[[], str] = str
) -> list[web.RouteDef]:
    """`current` returns the database that is open now, or raises why there is none.

    `problem` says what keeps the agent from hearing the manager, if anything does.
    """
    holding = asyncio.Semaphore(_MOST_HELD)

    async def take(request: web.Request) -> web.Response:
        try:
            reply = await store(request, current())
        except (OutboxFull, sqlite3.Error) as error:
            reply = _reply(503, f"the report was not stored: {error}")
        if reply.status != 200 and "Authorization" not in request.headers and token_of(request):
            # Sedna's library logs only the status.
            log.warning("refused a report", path=without_tokens(request.path), reply=reply.text)
            if reply.status in (401, 503) and not holding.locked():
                await hold()
        return reply

    async def hold() -> None:
        """Sedna's library tries 5 times and has no timeout, so a late answer buys it time."""
        async with holding:
            await poll(is_in_touch, 0.5, patience=_HOLD_SECONDS)

    async def is_in_touch() -> bool:
        return not problem()

    async def store(request: web.Request, database: Database) -> web.Response:
        if not (worker := database.worker(token_hash(token_of(request)))):
            return _reply(401, "no worker of this node has that token, or not yet")
        owner, role = worker
        if not 0 < (request.content_length or 0) <= _LARGEST_REPORT:
            return _reply(413, f"a report needs a Content-Length of up to {_LARGEST_REPORT}")
        if cut_below(body := await request.read(), _DEEPEST_REPORT) != body:
            return _reply(400, f"a report is nested at most {_DEEPEST_REPORT} deep")
        try:
            info = _Info.from_json(without_tokens(body.decode(errors="replace")))
        except ValidationError as error:
            return _reply(400, describe(error))
        if info.name != without_tokens(request.match_info["name"]):
            return _reply(400, "the name in the body is not the one in the path")
        is_named = info.namespace == owner.namespace and info.owner_name in (owner.name, _NO_NAME)
        if not is_named or info.owner_kind.lower() not in (owner.kind.lower(), _NO_KIND):
            return _reply(403, f"the token is for {owner.kind} {owner.namespace}/{owner.name}")
        if info.kind == "deploy" and (round := database.recall(owner.uid, PUBLISHED)) is not None:
            # Sedna's library does not say which model it loaded, nor why it could not.
            why = {"message": "see the server's log"} if info.status == "failed" else {}
            info.owner_info = {"round": round, **why, **info.owner_info}
        report = Report(
            source=role,
            worker=info.name,
            outcome=info.status,
            message=str(info.owner_info.get("message", "")),
            models=info.results,
            details=info.owner_info,
        )
        # A report replaces an earlier one of the same process, but none from before a restart.
        topic = f"{role} {info.name} {info.owner_info.get('startTime', '')} {info.status}"
        if "currentRound" in report.details and (earlier := database.waiting(owner.uid, topic)):
            report.details["earlierRounds"] = _rounds_in(earlier)
        database.post(owner.uid, topic, report)
        on_report()
        return _reply(200, "OK")

    async def health(_: web.Request) -> web.Response:
        return _reply(200, "OK")

    return [
        web.post("/{project:sedna|neptune}/workers/{name}/info", take),
        web.post("/{token}/{project:sedna|neptune}/workers/{name}/info", take),
        web.get("/healthz", health),
    ]


def _rounds_in(report: Report) -> dict[str, Any]:
    """The metrics by round, newest first, that must outlive a report that is replaced."""
    round, earlier = report.details.get("currentRound"), report.details.get("earlierRounds")
    rounds = earlier if isinstance(earlier, dict) else {}
    if type(round) is int and report.models:
        rounds = {str(round): None} | rounds | {str(round): report.models[0].metrics or {}}
    return fitting(rounds, _EARLIER_ROUNDS_BYTES)


def readiness_route(problem: Callable[[], str]) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        return _reply(503, problem()) if problem() else _reply(200, "OK")

    return web.get("/readyz", answer)


def _reply(status: int, message: str) -> web.Response:
    return web.json_response({"Status": status, "Message": message}, status=status)
