"""Lets in only the browser that was given the token, because the page acts as its user."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
# Vue compiles the page's own templates with `eval`, and Plotly styles its charts inline.
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def guard(token: str) -> Middleware:
    """The token is no cookie, because a browser sends its cookies to every port of a host."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point a name of its own at 127.0.0.1. Any port is fine, for SSH tunnels.
        if not _LOOPBACK.fullmatch(request.host):
            raise web.HTTPForbidden(text="this page answers only as 127.0.0.1 or localhost")
        own = f"http://{request.host}"
        if request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden(text="another site may not use this page")
        given = request.query.get("token", "")
        is_known = given.isascii() and secrets.compare_digest(given, token)
        if request.path.startswith("/api/") and not is_known:
            raise web.HTTPUnauthorized(text="open the link that `trimtab ui` printed")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
