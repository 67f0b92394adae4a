"""Opens a WebSocket to the API server, for exec, attach and port-forward."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import aiohttp
from yarl import URL

from trimtab.controller.errors import ConnectionFailed
from trimtab.controller.rest.credentials import Identity
from trimtab.controller.rest.http.route import Route
from trimtab.controller.rest.transport import Reply, Request
from trimtab.controller.tasks import cancel

_PING_SECONDS = 30


class _Refused(Exception):
    """Carries the reply's body, which aiohttp's own error leaves out."""


async def upgrade(
    route: Route, identity: Identity, headers: list[tuple[str, str]], request: Request
) -> Reply:
    """Raises `OSError` if the server gives no answer."""

    async def send(
        asked: aiohttp.ClientRequest, proceed: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.fence:
            request.fence()
        if (response := await proceed(asked)).status != 101:
            # Even a redirect is a refusal, because the credentials would follow it.
            code, wait = max(response.status, 400), response.headers.get("Retry-After", "")
            raise _Refused(Reply(code, await response.read(), retry_after=wait))
        return response

    base = str(route.url.with_user(None)).rstrip("/")
    async with AsyncExitStack() as stack:
        limit = aiohttp.ClientTimeout(total=request.timeout)
        session = aiohttp.ClientSession(timeout=limit, middlewares=[send])
        await stack.enter_async_context(session)
        try:
            socket = await session.ws_connect(
                URL(f"{base}{request.path}?{request.query}", encoded=True),
                protocols=request.protocols,
                headers=headers,
                ssl=identity.tls,
                server_hostname=route.server_name if route.url.scheme == "https" else None,
                proxy=route.proxy,
            )
        except _Refused as refused:
            return refused.args[0]  # type: ignore[no-any-return]
        except aiohttp.ClientError as error:
            if isinstance(error, OSError):
                raise
            # aiohttp's text may hold the URL, and with it the command.
            raise ConnectionError(f"the WebSocket was not opened: {type(error).__name__}") from None
        stack.push_async_callback(socket.close)
        if socket.protocol not in request.protocols:
            raise ConnectionError(f"the server does not speak {request.protocols[0]}")
        stack.push_async_callback(cancel, asyncio.create_task(_keep_alive(socket)))
        return Reply(101, socket=_Socket(socket, stack.pop_all()))


async def _keep_alive(socket: "aiohttp.ClientWebSocketResponse[bool]") -> None:
    """Load balancers drop a silent connection, and only a write reveals a dead peer.

    aiohttp's heartbeat would demand an answer, which cannot come while a command is slow to read.
    """
    with suppress(aiohttp.ClientError, OSError):
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await socket.ping()


@dataclass
class _Socket:
    socket: "aiohttp.ClientWebSocketResponse[bool]"
    closing: AsyncExitStack

    async def receive(self) -> bytes | None:
        message = await self.socket.receive()
        if message.type is aiohttp.WSMsgType.ERROR:
            raise ConnectionFailed(f"the connection to the pod broke: {message.data}")
        return bytes(message.data) if message.type is aiohttp.WSMsgType.BINARY else None

    async def send(self, message: bytes) -> None:
        try:
            await self.socket.send_bytes(message)
        except (aiohttp.ClientError, OSError):
            raise ConnectionFailed("the connection to the pod is closed") from None

    async def close(self) -> None:
        await self.closing.aclose()
