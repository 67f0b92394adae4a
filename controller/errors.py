"""Every error the library raises.

TrimtabError
├── ConfigError             no usable kubeconfig, credentials or setting
├── ConnectionFailed        no answer; a write may or may not have been applied
├── KindNotServed           the server has no such kind, as when a CRD is missing
├── ModelMismatch           a stored object does not fit the model it was read with
├── NotOwned                `ctx.apply` met an object that its owner does not control
├── NotLeader               this replica does not hold the lease, so it sent no write
├── QueueShutDown           `WorkQueue.get` has nothing more to give
├── CommandFailed           a command in a container ended with an exit code other than 0
├── Denied                  raised by a webhook to refuse a request
├── TerminalError           raised by a reconcile to say that retrying will not help
└── ApiError                the server said no
    ├── BadRequest, Unauthorized, Forbidden, NotFound
    └── AlreadyExists, Conflict, Expired, Invalid, TooManyRequests, ServerError
"""

from collections.abc import Mapping
from typing import Any

import msgspec


class TrimtabError(Exception):
    """The base of the library's errors. Its text is fit to show to a user."""


class ConfigError(TrimtabError):
    """A kubeconfig, a credential or a setting is missing or unusable."""


class ConnectionFailed(TrimtabError):
    """The server gave no answer. A write may or may not have been applied."""


class KindNotServed(TrimtabError):
    """The server has no such kind. It is no `NotFound`: nothing is known about the object."""


class ModelMismatch(TrimtabError):
    """A stored object does not fit the model it was read with. The text names the field."""


class NotOwned(TrimtabError):
    """`ctx.apply` met an existing object that the reconciled object does not control."""


class NotLeader(TrimtabError):
    """This replica cannot be sure that it still holds the lease, so the write was not sent."""


class QueueShutDown(TrimtabError):
    """`WorkQueue.get` was called, or was waiting, after `shut_down`."""


class CommandFailed(TrimtabError):
    """A command in a container ended with the exit code `returncode`, which is not 0."""

    def __init__(self, message: str, returncode: int = 1) -> None:
        super().__init__(message)
        self.returncode = returncode


class Denied(TrimtabError):
    """Raise it from a validator or a mutator to refuse the request. The user sees its text."""


class TerminalError(TrimtabError):
    """Raise it from a reconcile that a retry cannot help. A later change still runs it again."""


class ApiError(TrimtabError):
    """The server refused a request. `reason` and `details` are those of its Status."""

    def __init__(
        self, message: str, *, code: int = 0, reason: str = "", details: Any = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.details: Mapping[str, Any] = details or {}


class BadRequest(ApiError):
    """400: the request is malformed, or has a field that the kind lacks."""


class Unauthorized(ApiError):
    """401: the credentials were refused, also after a refresh."""


class Forbidden(ApiError):
    """403: RBAC or admission does not allow it."""


class NotFound(ApiError):
    """404: there is no such object."""


class AlreadyExists(ApiError):
    """409: the name is taken."""


class Conflict(ApiError):
    """409: the object changed since it was read, or another manager owns an applied field."""


class Expired(ApiError):
    """410: the resourceVersion or continue token is too old."""


class Invalid(ApiError):
    """422: the object failed validation, or a JSON Patch could not be applied."""


class TooManyRequests(ApiError):
    """429, still so after the retries that the server asked for."""


class ServerError(ApiError):
    """5xx. A write may or may not have been applied."""


BY_CODE: Mapping[int, type[ApiError]] = {
    400: BadRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
    429: TooManyRequests,
}


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""
    details: dict[str, Any] | None = None


def api_error(action: str, code: int, body: bytes) -> ApiError:
    """Make the error for a refusal. Proxies and rate limiters answer in plain text."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        status = _Status()
    code, reason = code or status.code, status.reason
    message = status.message or body[:300].decode(errors="replace").strip()
    error = BY_CODE.get(code, ServerError if code >= 500 else ApiError)
    if reason == "AlreadyExists":
        error = AlreadyExists
    text = f"cannot {action}: {message or f'HTTP {code}'}"
    return error(text, code=code, reason=reason, details=status.details)


def lacks_a_role(error: BaseException) -> bool:
    """Whether RBAC refused the request. Only the text tells RBAC's refusal from admission's."""
    signs = ('is forbidden: User "', "a resource you can't set finalizers on")
    return isinstance(error, Forbidden) and any(each in str(error) for each in signs)


def is_outage(error: BaseException) -> bool:
    """Whether the trouble is with the server, and not with this one request."""
    if isinstance(error, Forbidden):
        # Where owner references are checked, a server that has just started knows no CRD for 30 s.
        return "cannot find RESTMapping" in str(error)
    if isinstance(error, ServerError):
        # A plain 500 is also how a failing webhook or an unfit apply is reported.
        return error.code > 500
    if isinstance(error, TooManyRequests):
        # A disruption budget refuses an eviction with this code too.
        return all(e.get("reason") != "DisruptionBudget" for e in error.details.get("causes", ()))
    return isinstance(error, ConnectionFailed | NotLeader)
