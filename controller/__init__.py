"""controller-runtime for Python."""

# The errors are named only in `__all__`, and the import with a star is for type checkers alone.
# ruff: noqa: F403, F405
from typing import TYPE_CHECKING

from trimtab.controller.lazy import exports

if TYPE_CHECKING:
    from trimtab.controller.cache.informer import Informer
    from trimtab.controller.cache.watches import Uncached, Watch, generation_changed
    from trimtab.controller.client.client import Client, WatchEvent
    from trimtab.controller.client.entry import Key
    from trimtab.controller.client.processes import Process
    from trimtab.controller.errors import *
    from trimtab.controller.manager.config import Config
    from trimtab.controller.manager.dependencies import Dependency
    from trimtab.controller.manager.manager import Manager
    from trimtab.controller.reconcile.context import Context, Result
    from trimtab.controller.reconcile.controller import Controller
    from trimtab.controller.webhooks.admission import Admission, Mutator, Validator
    from trimtab.controller.webhooks.conversion import Converter
    from trimtab.controller.workqueue.queue import WorkQueue
    from trimtab.controller.workqueue.ratelimit import (
        ExponentialBackoff,
        RateLimiter,
        SlowestOf,
        TokenBucket,
    )
else:
    __getattr__, __dir__ = exports(
        __name__,
        "client.client",
        "reconcile.context",
        "reconcile.controller",
        "client.entry",
        "errors",
        "manager.manager",
        "cache.informer",
        "workqueue.ratelimit",
        "cache.watches",
        "webhooks.admission",
        "webhooks.conversion",
        "workqueue.queue",
        "manager.dependencies",
        "manager.config",
        "client.processes",
    )

__all__ = [
    "Admission",
    "AlreadyExists",
    "ApiError",
    "BadRequest",
    "Client",
    "CommandFailed",
    "Config",
    "ConfigError",
    "Conflict",
    "ConnectionFailed",
    "Context",
    "Controller",
    "Converter",
    "Denied",
    "Dependency",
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
    "Process",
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
