"""Lets only those read /metrics whom the cluster authenticates and authorizes."""

import hashlib
from typing import Any

import structlog
from aiohttp import web

from trimtab.controller.client.client import Client, connection_of
from trimtab.controller.errors import TrimtabError

# A withdrawn right holds on for this long. In return, most scrapes cost no request.
_REMEMBERED_SECONDS = 60
_MOST_REMEMBERED = 1000

log = structlog.get_logger()


class MetricsAccess:
    def __init__(self, client: Client) -> None:
        self._client, self._clock = client, connection_of(client).clock
        # By a token's hash, until when its bearer may read.
        self._allowed: dict[bytes, float] = {}

    async def check(self, request: web.Request) -> None:
        """Raises the reply for a request that may not pass."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()) or not token.isascii():
            raise _unauthorized()
        digest, now = hashlib.sha256(token.encode()).digest(), self._clock.monotonic()
        if now < self._allowed.get(digest, now):
            return
        try:
            await self._ask(token)
        except TrimtabError as error:
            log.warning("cannot check who asks for the metrics", error=str(error))
            raise web.HTTPInternalServerError(text="the API server could not be asked\n") from None
        if len(self._allowed) >= _MOST_REMEMBERED:
            self._allowed.clear()
        self._allowed[digest] = now + _REMEMBERED_SECONDS

    async def _ask(self, token: str) -> None:
        review = await self._review("authentication", "tokenreviews", {"token": token})
        if not review.get("authenticated"):
            raise _unauthorized()
        user = review["user"]
        asked = {name: user[name] for name in ("uid", "groups", "extra") if name in user}
        asked["user"] = user["username"]
        asked["nonResourceAttributes"] = {"path": "/metrics", "verb": "get"}
        if not (await self._review("authorization", "subjectaccessreviews", asked))["allowed"]:
            raise web.HTTPForbidden(text=f"{user['username']} may not get /metrics\n")

    async def _review(self, group: str, plural: str, spec: dict[str, Any]) -> Any:
        path = f"/apis/{group}.k8s.io/v1/{plural}"
        return (await self._client.request("POST", path, body={"spec": spec}))["status"]


def _unauthorized() -> web.HTTPException:
    text = "send a token of the cluster as `Authorization: Bearer`\n"
    return web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
