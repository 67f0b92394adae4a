"""The nodes' HTTPS endpoint, from which the API server fetches `kubectl logs`."""

import contextlib
import ssl
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from aiohttp import web

from trimtab.controller import Key
from trimtab.local.addresses import NODE_PORT
from trimtab.local.kubelet.logs import Log
from trimtab.local.kubelet.pod_runner import PodRunner
from trimtab.local.network.bridge import Host
from trimtab.local.network.proxy import Endpoint


class LogServer:
    def __init__(self, runners: Mapping[Key, PodRunner]) -> None:
        self._runners = runners

    async def start(self, nodes: Iterable[Host], pki: Path) -> None:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.crt")
        tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        tls.verify_mode = ssl.CERT_REQUIRED
        application = web.Application()
        application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        application.router.add_route("*", "/{path:.*}", _refuse)
        # Cancellation ends the handler of a follower that left while its container was silent.
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
        await runner.setup()
        for node in nodes:
            listener = Endpoint(node.namespace, node.address, NODE_PORT).listen()
            await web.SockSite(runner, listener, ssl_context=tls).start()

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        # The API server has validated the query.
        query = request.query
        parts = self._find(request).read(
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

    def _find(self, request: web.Request) -> Log:
        pod, name = request.match_info["pod"], request.match_info["container"]
        runner = self._runners.get(Key(namespace=request.match_info["namespace"], name=pod))
        containers = runner.all_containers if runner else []
        container = next((each for each in containers if each.spec.name == name), None)
        subject = f'container "{name}" in pod "{pod}"'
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


async def _refuse(_: web.Request) -> web.StreamResponse:
    # kubectl shows the message only if it comes as a Status.
    message = "the local cluster's nodes serve logs only: no exec, attach, cp or port-forward"
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": message}
    return web.json_response(status | {"reason": "BadRequest", "code": 400}, status=400)


def _since(query: Mapping[str, str]) -> datetime | None:
    if "sinceSeconds" in query:
        return datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    return datetime.fromisoformat(query["sinceTime"]) if "sinceTime" in query else None
