"""Contains the errors of users' functions, so that an error ends only the call that raised it."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from trimtab.apis.json_text import printable

T = TypeVar("T")

_LONGEST_TEXT = 8192


async def caught(call: Awaitable[T]) -> T | BaseException:
    """Return the result or the error of `call`, even `SystemExit`. Only cancellation is raised."""
    task = asyncio.current_task()
    assert task
    try:
        return await call
    except BaseException as error:
        # The garbage collector closes an abandoned coroutine from outside its task.
        if task.get_loop().is_closed() or asyncio.current_task(task.get_loop()) is not task:
            raise
        # Awaiting some other cancelled task raises `CancelledError` too.
        if task.cancelling():
            raise asyncio.CancelledError from error
        return error


def text_of(error: BaseException, *, typed: bool = False) -> str:
    """The error's `str`, or if `typed` its `repr`, in a form that can be logged and sent."""
    with suppress(BaseException):
        return printable((repr if typed else str)(error)[:_LONGEST_TEXT])
    return type(error).__name__


def report(log: Any, event: str, error: BaseException, **fields: object) -> None:
    """Log `error`, with its traceback if that can be written. It never raises."""
    fields["error"] = text_of(error, typed=True)
    with suppress(BaseException):
        _cut_cycles(error)
        log.error(event, exc_info=error, **fields)
        return
    with suppress(BaseException):
        log.error(event, **fields)


def _cut_cycles(error: BaseException, effects: frozenset[int] = frozenset()) -> None:
    """Some renderers of tracebacks would follow a cycle of causes for ever."""
    effects |= {id(error)}
    for link in ("__cause__", "__context__"):
        if id(getattr(error, link)) in effects:
            setattr(error, link, None)
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for each in filter(None, [error.__cause__ or error.__context__, *members]):
        _cut_cycles(each, effects)
