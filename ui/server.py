"""Serves the page, its live views and its actions on loopback."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from trimtab.controller import Client, ConfigError, TrimtabError
from trimtab.controller.tasks import cancel
from trimtab.ops.status.tree import Node
from trimtab.ui import actions, guard, rows, views
from trimtab.ui.board import Board
from trimtab.ui.submit import submit

_STATIC = Path(__file__).parent / "static"
# Each library is a file inside a Python package of the `ui` extra.
_LIBRARIES = {
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
    "vue.js": ("trame_client", "module/vue3-www/vue.global.js"),
}
_LARGEST_MANIFEST = 3 * 2**20
_BOARD = web.AppKey("board", Board)
_encode = msgspec.json.Encoder(enc_hook=str).encode

_routes = web.RouteTableDef()


def libraries() -> dict[str, Path]:
    """Find the libraries' files. Their packages are not imported, because that takes a second."""
    found = {}
    for name, (package, path) in _LIBRARIES.items():
        spec = find_spec(package)
        if not (spec and spec.origin):
            raise ConfigError("the page needs Plotly and Vue: install trimtab's `ui` extra")
        found[name] = Path(spec.origin).parent / path
    return found


@asynccontextmanager
async def serving(client: Client, namespace: str | None, port: int = 0) -> AsyncIterator[str]:
    """Yield the link that lets a browser in. Its token is new each time."""
    token, board = secrets.token_urlsafe(24), Board(client, namespace)
    files = {f"/{each.name}": each for each in _STATIC.iterdir()} | {"/": _STATIC / "index.html"}
    files |= {f"/{name}": path for name, path in libraries().items()}

    async def file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(files[request.path])

    middlewares = [guard.guard(token), _explain_errors]
    application = web.Application(middlewares=middlewares, client_max_size=_LARGEST_MANIFEST)
    application[_BOARD] = board
    application.on_response_prepare.append(guard.add_headers)
    application.add_routes([*_routes, *(web.get(path, file) for path in files)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    following = asyncio.create_task(board.run())
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise ConfigError(f"cannot serve the page on port {port}: {error.strerror}") from None
        # A browser keeps the part after `#` to itself, so the token is in no request for a file.
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/#token={token}"
    finally:
        await runner.cleanup()
        await cancel(following)


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except TrimtabError as error:
        raise web.HTTPConflict(text=str(error)) from None


@_routes.get("/api/ping")
async def _ping(_: web.Request) -> web.Response:
    """A browser is not told why a WebSocket failed, so the page asks here about its token."""
    return web.Response()


@_routes.get("/api/view/{name}")
async def _view(request: web.Request) -> web.WebSocketResponse:
    if (view := views.VIEWS.get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    contents = view(request.app[_BOARD], request.query.get("of", ""))
    return await _stream(request, _differences(contents))


async def _differences(view: views.View) -> AsyncGenerator[dict[str, Any]]:
    last: dict[str, Any] | None = None
    async with aclosing(view):
        async for now in view:
            before = last or {}
            changed = {key: now[key] for key in now if key not in before or before[key] != now[key]}
            gone = [key for key in before if key not in now]
            if changed or gone or last is None:
                yield {"changed": changed, "gone": gone}
            last = now


@_routes.get("/api/logs")
async def _logs(request: web.Request) -> web.WebSocketResponse:
    tail = int(given) if (given := request.query.get("tail", "")).isdecimal() else None
    lines = views.logs(request.app[_BOARD], request.query.get("of", ""), tail)
    return await _stream(request, lines)


async def _stream(request: web.Request, messages: AsyncGenerator[Any]) -> web.WebSocketResponse:
    """These are WebSockets, because a browser makes only six plain requests to a host at once."""
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)

    async def send() -> None:
        with suppress(ConnectionError):
            try:
                async with aclosing(messages):
                    async for message in messages:
                        await socket.send_bytes(_encode(message))
                await socket.send_bytes(_encode({"ended": True}))
            except TrimtabError as error:
                await socket.send_bytes(_encode({"problem": str(error)}))
            finally:
                await socket.close()

    sending = asyncio.create_task(send())
    try:
        await socket.receive()
    finally:
        await cancel(sending)
    return socket


@_routes.get("/api/trials.csv")
async def _trials(request: web.Request) -> web.Response:
    # Excel takes a file for UTF-8 only if it begins with a byte order mark.
    body = rows.trials_as_csv(_node(request)).encode("utf-8-sig")
    return web.Response(body=body, content_type="text/csv", charset="utf-8")


@_routes.post("/api/{action:suspend|resume|delete}")
async def _act(request: web.Request) -> web.Response:
    job = _node(request).obj
    if job.metadata.uid != request.query.get("uid"):
        raise TrimtabError(f"{job.kind} {job.name} has been replaced by another of that name")
    await actions.perform(request.app[_BOARD].client, job, request.match_info["action"])
    return web.Response()


@_routes.post("/api/{step:check|submit}")
async def _submit(request: web.Request) -> web.Response:
    dry_run = request.match_info["step"] == "check"
    remarks = await submit(request.app[_BOARD].client, await request.read(), dry_run=dry_run)
    return web.Response(body=_encode(remarks), content_type="application/json")


def _node(request: web.Request) -> Node:
    if (node := request.app[_BOARD].nodes.get(request.query.get("of", ""))) is None:
        raise web.HTTPNotFound(text="the job is gone")
    return node
