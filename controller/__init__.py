"""controller-runtime for Python."""

from typing import TYPE_CHECKING

from trimtab.controller.lazy import exports

if TYPE_CHECKING:
    from trimtab.controller.client import Client, WatchEvent
    from trimtab.controller.context import Context, Result
    from trimtab.controller.controller import Controller
    from trimtab.controller.entry import Key
    from trimtab.controller.errors import (
        AlreadyExists,
        ApiError,
        BadRequest,
        ConfigError,
        Conflict,
        ConnectionFailed,
        Denied,
        Expired,
        Forbidden,
        Invalid,
        KindNotServed,
        ModelMismatch,
        NotFound,
        NotLeader,
        NotOwned,
        QueueShutDown,
        ServerError,
        TerminalError,
        TooManyRequests,
        TrimtabError,
        Unauthorized,
    )
    from trimtab.controller.informer import Informer
    from trimtab.controller.manager import Manager
    from trimtab.controller.ratelimit import ExponentialBackoff, RateLimiter, SlowestOf, TokenBucket
    from trimtab.controller.watches import Uncached, Watch, generation_changed
    from trimtab.controller.webhooks.admission import Admission, Mutator, Validator
    from trimtab.controller.webhooks.conversion import Converter
    from trimtab.controller.workqueue import WorkQueue
else:
    __getattr__, __dir__ = exports(
        __name__,
        "client",
        "context",
        "controller",
        "entry",
        "errors",
        "informer",
        "manager",
        "ratelimit",
        "watches",
        "webhooks.admission",
        "webhooks.conversion",
        "workqueue",
    )

__all__ = [
    "Admission",
    "AlreadyExists",
    "ApiError",
    "BadRequest",
    "Client",
    "ConfigError",
    "Conflict",
    "ConnectionFailed",
    "Context",
    "Controller",
    "Converter",
    "Denied",
    "Expired",
    "ExponentialBackoff",
    "Forbidden",
    "Informer",
    "Invalid",
    "Key",
    "KindNotServed",
    "Manager",
    "ModelMismatch",
    "Mutator",
    "NotFound",
    "NotLeader",
    "NotOwned",
    "QueueShutDown",
    "RateLimiter",
    "Result",
    "ServerError",
    "SlowestOf",
    "TerminalError",
    "TokenBucket",
    "TooManyRequests",
    "TrimtabError",
    "Unauthorized",
    "Uncached",
    "Validator",
    "Watch",
    "WatchEvent",
    "WorkQueue",
    "generation_changed",
]
