"""Opens the manager's ports."""

import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from trimtab.controller.addresses import split_address
from trimtab.controller.errors import ConfigError

# The most that the API server sends to a webhook: two objects, and the review around them.
_LARGEST_BODY = 7 * 2**20


@asynccontextmanager
async def listening(
    purpose: str, address: str, routes: Sequence[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    host, port = split_address(address)
    application = web.Application(client_max_size=_LARGEST_BODY)
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise ConfigError(f"cannot serve {purpose} on {address}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
