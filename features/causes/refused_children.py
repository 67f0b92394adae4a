"""Shows in a job's status that the server refuses one of its children, for whatever reason."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.apis import Resource
from trimtab.controller import Context, errors

BLOCKED, CHILD_REFUSED = "Blocked", "ChildRefused"
_LONGEST_MESSAGE = 2000
# How etcd and its client refuse an object for its size. The server passes both on as a 500.
_TOO_LARGE = ("request is too large", "larger than max")


def is_refused(error: Exception) -> bool:
    """False for a race, which the next run wins, and for an outage, which no status could show."""
    is_answer = isinstance(error, errors.ApiError | errors.KindNotServed | errors.NotOwned)
    is_race = isinstance(error, errors.AlreadyExists | errors.Conflict)
    return is_answer and not (is_race or errors.is_outage(error))


def is_refused_for_good(error: Exception) -> bool:
    """Whether the server will never take the object. A full quota may pass, so it is not final."""
    if isinstance(error, errors.Forbidden):
        return "admission webhook" in str(error)
    return isinstance(error, errors.ApiError) and (
        isinstance(error, errors.BadRequest | errors.Invalid)
        or error.code == 413
        or any(sign in str(error) for sign in _TOO_LARGE)
    )


@contextmanager
def showing_refusals(obj: Resource, ctx: Context) -> Iterator[None]:
    """Set `Blocked` and re-raise if the body raises a refusal. Clear it if the body succeeds."""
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
