"""Retries and polling outside the work queue, done by tenacity on the caller's clock.

Each function imports tenacity when it is called, so that an operator starts without it.
"""

import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from trimtab.controller.clock import Clock

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")
# Seconds between two attempts, or a function that gives them for the last result or error.
Pause: TypeAlias = float | Callable[[Any], float]

_REAL_TIME = Clock()


async def retry(
    attempt: Callable[[], Awaitable[T]],
    pause: Pause,
    *,
    on: type[Exception] | Callable[[BaseException], bool],
    patience: float = math.inf,
    tries: float = math.inf,
    clock: Clock = _REAL_TIME,
) -> T:
    """Call `attempt` again while it raises an error that `on` accepts.

    After `patience` seconds or `tries` attempts, the last error is raised.
    """
    import tenacity

    accepts = (lambda error: isinstance(error, on)) if isinstance(on, type) else on
    policy = _policy(tenacity.retry_if_exception(accepts), pause, patience, tries, clock)
    return await tenacity.AsyncRetrying(clock.sleep, **policy)(_called, attempt)


async def poll(
    attempt: Callable[[], Awaitable[T]],
    pause: Pause,
    *,
    until: Callable[[T], object] = bool,
    patience: float = math.inf,
    tries: float = math.inf,
    clock: Clock = _REAL_TIME,
) -> T:
    """Call `attempt` until its result passes `until`, and return that result.

    After `patience` seconds or `tries` attempts, the last result is returned although it failed.
    """
    import tenacity

    when = tenacity.retry_if_result(lambda result: not until(result))
    policy = _policy(when, pause, patience, tries, clock)
    return await tenacity.AsyncRetrying(clock.sleep, **policy)(_called, attempt)


def poll_blocking(attempt: Callable[[], T], pause: float, *, patience: float = math.inf) -> T:
    """As `poll`, for code that has no event loop."""
    import tenacity

    when = tenacity.retry_if_result(lambda result: not result)
    return tenacity.Retrying(**_policy(when, pause, patience, math.inf, _REAL_TIME))(attempt)


def _policy(when: Any, pause: Pause, patience: float, tries: float, clock: Clock) -> dict[str, Any]:
    # tenacity's own deadlines read the real time, and not the clock that a test injects.
    deadline = clock.monotonic() + patience

    def wait(state: "RetryCallState") -> float:
        assert state.outcome
        error = state.outcome.exception()
        last = state.outcome.result() if error is None else error
        return pause(last) if callable(pause) else pause

    return {
        "retry": when,
        "wait": wait,
        "stop": lambda state: state.attempt_number >= tries or clock.monotonic() > deadline,
        "retry_error_callback": lambda state: state.outcome.result(),
    }


async def _called(attempt: Callable[[], Awaitable[T]]) -> T:
    """tenacity awaits only an `async def`, and not the coroutine that a lambda returns."""
    return await attempt()
