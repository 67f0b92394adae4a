"""Shows in a job's status that the server refuses one of its children, for whatever reason."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.apis import Resource
from trimtab.controller import Context
from trimtab.controller.errors import (
    AlreadyExists,
    ApiError,
    BadRequest,
    Conflict,
    Forbidden,
    Invalid,
    KindNotServed,
    NotOwned,
    is_outage,
)

BLOCKED, CHILD_REFUSED = "Blocked", "ChildRefused"
_LONGEST_MESSAGE = 2000
# How etcd and its client refuse an object for its size. The server passes both on as a 500.
_TOO_LARGE = ("request is too large", "larger than max")


def is_refused(error: Exception) -> bool:
    """As opposed to a race, which the next run wins, and an outage, which no status could show."""
    is_answer = isinstance(error, ApiError | KindNotServed | NotOwned)
    return is_answer and not (isinstance(error, AlreadyExists | Conflict) or is_outage(error))


def is_refused_for_good(error: Exception) -> bool:
    """Whether the server will never take the object. A full quota is no such answer."""
    if isinstance(error, Forbidden):
        return "admission webhook" in str(error)
    return isinstance(error, ApiError) and (
        isinstance(error, BadRequest | Invalid)
        or error.code == 413
        or any(sign in str(error) for sign in _TOO_LARGE)
    )


@contextmanager
def showing_refusals(obj: Resource, ctx: Context) -> Iterator[None]:
    """Keep the condition `Blocked` while the block raises a refusal, which is passed on."""
    try:
        yield
    except Exception as error:
        if is_refused(error):
            message = str(error)[:_LONGEST_MESSAGE]
            ctx.event("FailedCreate", message, warning=True)
            obj.set_condition(BLOCKED, True, CHILD_REFUSED, message, now=ctx.now())
        raise
    if (blocked := obj.condition(BLOCKED)) and blocked.reason == CHILD_REFUSED:
        obj.remove_condition(BLOCKED)
