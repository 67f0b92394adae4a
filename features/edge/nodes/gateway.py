"""The leader's TLS websocket for agents."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import structlog
from aiohttp import WSMsgType, web
from pydantic import ValidationError

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.schema import describe
from trimtab.controller import Client, Key, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.errors import lacks_a_role
from trimtab.controller.listening import listening
from trimtab.controller.renaming import renamed
from trimtab.controller.rest.tls import load_key_pair
from trimtab.controller.retrying import retry
from trimtab.controller.tasks import cancel
from trimtab.controller.webhooks.certificates import current_files
from trimtab.edge import protocol
from trimtab.edge.protocol import AGENT, Hello, Upward, encode
from trimtab.features.edge.nodes import roster
from trimtab.features.edge.nodes.hub import Hub
from trimtab.features.edge.nodes.session import Session
from trimtab.features.edge.settings import GATEWAY, EdgeSettings
from trimtab.features.shared import MANAGER
from trimtab.features.token_review import bearer

# How often an agent's token is reviewed. A review is a write, so it also fails on a leader whose
# Lease is in doubt. The failure ends the connection, and the agent dials the next leader.
REVIEW_SECONDS = 30
_CERTIFICATE_SECONDS, _RETRY_SECONDS, _HELLO_SECONDS = 300, 2, 30
_LARGEST_BACKLOG = 100_000
_NODE_NAME = "authentication.kubernetes.io/node-name"

log = structlog.get_logger()


class _Refused(Exception):
    pass


class Gateway:
    def __init__(self, hub: Hub, settings: EdgeSettings) -> None:
        self._hub, self._settings = hub, settings
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._sockets: set[web.WebSocketResponse] = set()

    async def serve(self, client: Client) -> None:
        """The manager runs this as a service, so only the leader listens."""
        await self._load_certificate(client)
        routes = [web.get(protocol.ROUTE, partial(self._connect, client))]
        async with listening("agents", self._settings.agent_address, routes, self._tls):
            telling = roster.publish(client, self._settings.namespace, self._hub.agents)
            publishing = asyncio.create_task(telling)
            try:
                while True:
                    await asyncio.sleep(_CERTIFICATE_SECONDS)
                    await self._load_certificate(client)
            finally:
                await cancel(publishing)
                with suppress(TimeoutError):
                    closing = asyncio.gather(*(socket.close() for socket in self._sockets))
                    await asyncio.wait_for(closing, 1)

    async def _load_certificate(self, client: Client) -> None:
        keep, clock = partial(self._keep_certificate, client), connection_of(client).clock
        files = await retry(keep, _RETRY_SECONDS, on=_may_pass, clock=clock)
        load_key_pair(self._tls, files["tls.crt"], files["tls.key"])

    async def _keep_certificate(self, client: Client) -> Mapping[str, bytes]:
        namespace = self._settings.namespace
        hosts = [f"{renamed(GATEWAY, MANAGER)}.{namespace}.svc", "localhost", "127.0.0.1"]
        secret, now = Key(namespace, GATEWAY), datetime.now(UTC)
        files = await current_files(client, secret, GATEWAY, hosts, now)
        trusted = {"ca.crt": files["ca.crt"].decode()}
        metadata = ObjectMeta(name=GATEWAY, namespace=namespace)
        published = await client.find(ConfigMap, GATEWAY, namespace=namespace)
        if not published or published.data != trusted:
            await client.apply(ConfigMap(metadata=metadata, data=trusted), force=True)
        return files

    async def _connect(self, client: Client, request: web.Request) -> web.StreamResponse:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            node = await self._node_of(client, token)
        except _Refused as refusal:
            log.warning("refused an agent", peer=request.remote, reason=str(refusal))
            return web.Response(status=401, text=str(refusal))
        except TrimtabError as error:
            log.warning("cannot review an agent's token", error=str(error))
            return web.Response(status=503)
        socket = web.WebSocketResponse(
            heartbeat=protocol.HEARTBEAT_SECONDS, max_msg_size=protocol.LARGEST_MESSAGE
        )
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            hello = Hello.from_json(await socket.receive_str(timeout=_HELLO_SECONDS))
            log.info("an agent connected", node=node)
            with self._hub.connect(node, hello) as session:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._send(session, socket))
                    tasks.create_task(self._review(client, token))
                    await self._receive(session, socket)
                    raise _Refused("the connection ended")
        except* (_Refused, TrimtabError, ValidationError, OSError, TypeError) as group:
            cause = group.exceptions[0]
            reason = describe(cause) if isinstance(cause, ValidationError) else str(cause)
            log.info("an agent disconnected", node=node, reason=reason)
        finally:
            self._sockets.remove(socket)
        await socket.close()
        return socket

    async def _send(self, session: Session, socket: web.WebSocketResponse) -> None:
        while True:
            await socket.send_str(encode(await session.next_message()))

    async def _receive(self, session: Session, socket: web.WebSocketResponse) -> None:
        async for frame in socket:
            if frame.type == WSMsgType.TEXT:
                self._hub.take(session, Upward.from_json(frame.data))
            if session.backlog > _LARGEST_BACKLOG:
                raise _Refused("it does not read what it is sent")

    async def _review(self, client: Client, token: str) -> None:
        while True:
            await asyncio.sleep(REVIEW_SECONDS)
            await self._node_of(client, token)

    async def _node_of(self, client: Client, token: str) -> str:
        if not token:
            raise _Refused("it sent no token")
        account = f"system:serviceaccount:{self._settings.namespace}:{renamed(AGENT, MANAGER)}"
        if (user := await bearer(client, token, protocol.AUDIENCE)) is None:
            raise _Refused(f"its token is not valid for the audience {protocol.AUDIENCE}")
        if user.username != account:
            raise _Refused(f"its token is of {user.username}, and not of {account}")
        if not (nodes := user.extra.get(_NODE_NAME)):
            raise _Refused("its token is not bound to a pod on a node")
        return nodes[0]


def _may_pass(error: BaseException) -> bool:
    """A missing right ends the gateway, so that the manager reports it and starts it again."""
    if may_pass := isinstance(error, TrimtabError) and not lacks_a_role(error):
        log.warning("cannot keep the certificate for agents", error=str(error))
    return may_pass
