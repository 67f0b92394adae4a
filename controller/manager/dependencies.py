"""What a manager holds for its whole life, such as a connection pool."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    contextmanager,
)
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, cast

from trimtab.controller.errors import ConfigError

T = TypeVar("T")

# The open values of the manager that the current task belongs to.
_values: ContextVar[dict["Dependency[Any]", Any]] = ContextVar("dependencies")


class Dependency(Generic[T]):
    """A value that a manager opens at its start and closes at its end, on every replica.

    `open()` returns a context manager, async or plain. Pass the dependency to `Manager` among its
    parts. They are opened in that order, so `open` may `get` an earlier one.
    """

    def __init__(
        self, open: Callable[[], AbstractAsyncContextManager[T] | AbstractContextManager[T]]
    ) -> None:
        if not callable(open):
            raise TypeError("a Dependency takes the function that opens it: do not call it")
        self._open = open

    def __repr__(self) -> str:
        return f"<Dependency {getattr(self._open, '__name__', type(self._open).__name__)}>"

    def get(self) -> T:
        """The open value, for a reconcile, daemon, webhook or service of that manager."""
        try:
            return cast("T", _values.get()[self])
        except LookupError:
            fix = "pass it to the Manager or FakeCluster, before any dependency that uses it"
            raise ConfigError(f"{self!r} is not open here: {fix}") from None

    def replaced_by(self, value: T) -> "Replacement":
        """A part that makes `get` return `value`. The dependency itself is then never opened."""
        return Replacement(self, value)


class Replacement:
    def __init__(self, dependency: Dependency[Any], value: Any) -> None:
        self.dependency, self.value = dependency, value


class Held:
    """The dependencies of one run of a manager."""

    def __init__(self, parts: Sequence[Dependency[Any] | Replacement]) -> None:
        self._wanted = [each for each in parts if isinstance(each, Dependency)]
        self._values = {e.dependency: e.value for e in parts if isinstance(e, Replacement)}
        self.opened = asyncio.Event()
        self.tried = asyncio.Event()
        """Set once all are open, or one has failed."""

    @contextmanager
    def visible(self) -> Iterator[None]:
        """`get` finds the values in this block, and in every task that is started in it."""
        token = _values.set(self._values)
        try:
            yield
        finally:
            _values.reset(token)

    async def run(self) -> None:
        """Open them, and close them when cancelled. One task does both, as some libraries need."""
        stack = AsyncExitStack()
        try:
            for each in self._wanted:
                if each not in self._values:
                    self._values[each] = await _enter(each, stack)
            self.opened.set()
            self.tried.set()
            await asyncio.Event().wait()
        finally:
            # Each is told of a normal end, so that code after a bare `yield` runs too.
            try:
                await stack.aclose()
            finally:
                self.tried.set()


async def _enter(dependency: Dependency[T], stack: AsyncExitStack) -> T:
    manager = dependency._open()  # noqa: SLF001 (in the module of its class)
    if isinstance(manager, AbstractAsyncContextManager):
        return await stack.enter_async_context(manager)
    if isinstance(manager, AbstractContextManager):
        return stack.enter_context(manager)
    fix = "decorate a generator with @contextlib.asynccontextmanager"
    raise ConfigError(f"{dependency!r} returned no context manager: {fix}")
