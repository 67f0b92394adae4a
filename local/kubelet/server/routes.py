"""The nodes' HTTPS endpoint, which the API server calls for logs, exec and port-forward."""

import contextlib
import json
import ssl
import sys
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from aiohttp import web

from trimtab.controller import Key
from trimtab.local.addresses import NODE_PORT
from trimtab.local.directory import ClusterDirectory
from trimtab.local.kubelet.container_runner import ContainerRunner
from trimtab.local.kubelet.logs import Log
from trimtab.local.kubelet.pod_runner import PodRunner
from trimtab.local.kubelet.server import port_forward, remote_command
from trimtab.local.network.bridge import Host
from trimtab.local.network.proxy import Endpoint

# The words of a command travel in the URL.
_LONGEST_URL = 1 << 20
# Output may still be on its way to a slow reader, so the caller has long to confirm the end.
_CLOSE_SECONDS = 3600


class NodeServer:
    def __init__(self, runners: Mapping[Key, PodRunner]) -> None:
        self._runners = runners

    async def start(self, nodes: Iterable[Host], directory: ClusterDirectory) -> None:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=directory.caller_authority)
        tls.load_cert_chain(directory.pki / "server.crt", directory.pki / "server.key")
        tls.verify_mode = ssl.CERT_REQUIRED
        application = web.Application()
        application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        application.router.add_route("*", "/exec/{namespace}/{pod}/{container}", self._exec)
        application.router.add_route("*", "/portForward/{namespace}/{pod}", self._forward)
        application.router.add_route("*", "/{path:.*}", _refuse)
        # Cancellation ends the handler of a follower that left while its container was silent.
        runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, max_line_size=_LONGEST_URL
        )
        await runner.setup()
        for node in nodes:
            listener = Endpoint(node.namespace, node.address, NODE_PORT).listen()
            await web.SockSite(runner, listener, ssl_context=tls).start()

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        # The API server has validated the query.
        query = request.query
        parts = self._log(request).read(
            follow=query.get("follow") == "true",
            tail=int(query["tailLines"]) if "tailLines" in query else None,
            since=_since(query),
            timestamps=query.get("timestamps") == "true",
        )
        remaining = int(query.get("limitBytes", sys.maxsize))
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for part in parts:
                await response.write(part[:remaining])
                if (remaining := remaining - len(part)) <= 0:
                    break
        return response

    async def _exec(self, request: web.Request) -> web.StreamResponse:
        container, query = self._container(request), request.query
        if container is None or container.running is None:
            raise _refusal(f"{_subject(request)} is not running")
        if "command" not in query:
            raise _refusal("exec needs a command")
        running = container.running
        async with _socket(request, remote_command.PROTOCOLS) as socket:
            await remote_command.serve(socket, *running, query.getall("command"), query.keys())
        return socket

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        pod = self._pod(request)
        if pod is None or pod.finished:
            raise _refusal(f'pod "{request.match_info["pod"]}" is not running')
        ports = [int(each) for each in request.query.get("port", "").split(",") if each]
        async with _socket(request, port_forward.PROTOCOLS) as socket:
            await port_forward.serve(socket, pod, ports)
        return socket

    def _pod(self, request: web.Request) -> PodRunner | None:
        path = request.match_info
        return self._runners.get(Key(namespace=path["namespace"], name=path["pod"]))

    def _container(self, request: web.Request) -> ContainerRunner | None:
        pod, name = self._pod(request), request.match_info["container"]
        containers = pod.all_containers if pod else []
        return next((each for each in containers if each.spec.name == name), None)

    def _log(self, request: web.Request) -> Log:
        container, subject = self._container(request), _subject(request)
        if container is None:
            raise web.HTTPBadRequest(text=f"{subject} has not started; the pod's status says why")
        if request.query.get("previous") == "true":
            if container.previous_log is None:
                raise web.HTTPBadRequest(text=f"previous terminated {subject} not found")
            return container.previous_log
        if container.log is None:
            reason = container.state.waiting.reason if container.state.waiting else ""
            raise web.HTTPBadRequest(text=f"{subject} is waiting to start: {reason}")
        return container.log


@contextlib.asynccontextmanager
async def _socket(
    request: web.Request, protocols: Sequence[str]
) -> AsyncIterator[web.WebSocketResponse]:
    socket = web.WebSocketResponse(
        protocols=protocols, timeout=_CLOSE_SECONDS, compress=False, max_msg_size=0
    )
    if not socket.can_prepare(request).protocol:
        raise _refusal(
            f"the local cluster's nodes need a WebSocket with {' or '.join(protocols)}, "
            "which kubectl uses since version 1.31"
        )
    with contextlib.suppress(ConnectionError):
        await socket.prepare(request)
        yield socket


def _subject(request: web.Request) -> str:
    return f'container "{request.match_info["container"]}" in pod "{request.match_info["pod"]}"'


async def _refuse(_: web.Request) -> web.StreamResponse:
    raise _refusal("the local cluster's nodes serve only logs, exec and port-forward")


def _refusal(message: str) -> web.HTTPBadRequest:
    # kubectl shows the message only if it comes as a Status.
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": message}
    text = json.dumps(status | {"reason": "BadRequest", "code": 400})
    return web.HTTPBadRequest(text=text, content_type="application/json")


def _since(query: Mapping[str, str]) -> datetime | None:
    if "sinceSeconds" in query:
        return datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    return datetime.fromisoformat(query["sinceTime"]) if "sinceTime" in query else None
