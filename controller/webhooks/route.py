"""An extra endpoint on the webhook server, which every replica runs behind a Service with TLS."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trimtab.controller.client.client import Client

if TYPE_CHECKING:
    from aiohttp import web


@dataclass(frozen=True)
class Route:
    """Answers POST requests to `path`, which is a pattern of aiohttp's. Anyone may send them."""

    path: str
    answer: "Callable[[Client, web.Request], Awaitable[web.StreamResponse]]"
    purpose: str
    """What an error message calls the route, such as the flag that turns it on."""
    lifespan: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """It is entered before the server listens, and left after the last answer."""
