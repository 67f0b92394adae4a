"""Checks of the names and functions that users give to the library."""

import inspect
import re
from collections.abc import Callable
from functools import partial

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        fix = "use up to 63 lower-case letters, digits and dashes"
        raise ValueError(f"{name!r} is not a valid name: {fix}")
    return name


def check_async(function: Callable[..., object]) -> None:
    """Refuse a plain function. A lambda may well return a coroutine, so it is let through."""
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    if name != "<lambda>" and not any(map(inspect.iscoroutinefunction, candidates)):
        fix = "run blocking code with `await asyncio.to_thread(...)`"
        raise TypeError(f"{name} must be an `async def`; {fix}")
