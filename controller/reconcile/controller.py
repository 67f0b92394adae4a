"""The declaration of a controller. It holds no state, so many managers may run one."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypedDict, Unpack

from trimtab.apis import Resource
from trimtab.apis.interop import Foreign
from trimtab.apis.kinds import Kind, R
from trimtab.controller.cache.watches import Uncached, Watch, model_of
from trimtab.controller.client.entry import Key
from trimtab.controller.reconcile.context import Context, Result
from trimtab.controller.workqueue.ratelimit import RateLimiter

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

Reconcile: TypeAlias = Callable[[R, Context], Awaitable[Result | None]]
Source: TypeAlias = Callable[[], AsyncIterator[Key]]

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_TEN_HOURS = 36_000


class _Options(TypedDict, total=False):
    name: str
    owns: Sequence[Kind | Watch[Any]]
    reads: Sequence[Kind | Watch[Any] | Uncached]
    watches: Sequence[Watch[Any]]
    sources: Sequence[Source]
    rules: "Sequence[PolicyRule]"
    workers: int
    workers_per_namespace: int | None
    timeout: float | None
    resync: float | None
    rate_limiter: Callable[[], RateLimiter]
    sharded: bool


class Controller(Generic[R]):
    """Calls `reconcile(obj, ctx)` whenever an object of `kind`, or what it depends on, changes.

    - `owns`: kinds of its children. A change to one runs its controlling owner.
    - `reads`: kinds that it looks at. A run is repeated when what it got or listed changes.
    - `watches`: other kinds, each a `Watch` whose `keys` says what to run.
    - `sources`: async generators of keys, for what happens outside the cluster.
    - `finalize`: runs in place of `reconcile` once the object is being deleted, which waits for it
      under the name `finalizer`. To keep it waiting, raise or return a `requeue_after`.
    - `rules`: RBAC beyond what those declarations give.
    - `name`: for logs, metrics and field ownership; by default the kind's, in lower case.
    - `workers`: how many objects run at once. Namespaces take turns, and `workers_per_namespace`
      keeps one of them from holding all workers.
    - `timeout`: seconds until a run is cancelled.
    - `resync`: seconds between runs of all objects, with no change at all.
    - `rate_limiter`: makes the limiter that spaces retries.
    - `sharded`: whether a manager with `shards` divides its keys. If not, the leader runs them all.
    """

    def __init__(
        self,
        kind: type[R] | type[Foreign] | Watch[R],
        reconcile: Reconcile[R],
        *,
        name: str | None = None,
        owns: Sequence[Kind | Watch[Any]] = (),
        reads: Sequence[Kind | Watch[Any] | Uncached] = (),
        watches: Sequence[Watch[Any]] = (),
        sources: Sequence[Source] = (),
        finalize: Reconcile[R] | None = None,
        finalizer: str | None = None,
        rules: "Sequence[PolicyRule]" = (),
        workers: int = 4,
        workers_per_namespace: int | None = None,
        timeout: float | None = None,
        resync: float | None = _TEN_HOURS,
        rate_limiter: Callable[[], RateLimiter] | None = None,
        sharded: bool = True,
    ) -> None:
        self._primary = _as_watch(kind)
        self._kind = model_of(self._primary)
        self.name = name or self._kind.resource_type.kind.lower()
        self._reconcile: Callable[[Any, Context], Awaitable[Result | None]] = reconcile
        self._is_by_key = False
        self._finalize = finalize
        own = self._kind.resource_type
        self._finalizer = finalizer or f"{'trimtab.dev' if own.built_in else own.group}/{self.name}"
        self._owns = [_as_watch(each) for each in owns]
        self._reads = [_as_watch(each) for each in reads if not isinstance(each, Uncached)]
        self._uncached = [each for each in reads if isinstance(each, Uncached)]
        self._watches, self._sources, self._rules = list(watches), list(sources), list(rules)
        self._workers, self._timeout, self._resync = workers, timeout, resync
        self._workers_per_namespace = workers_per_namespace
        self._rate_limiter, self._sharded = rate_limiter, sharded
        if finalizer and not finalize:
            raise ValueError("a `finalizer` needs a `finalize` function")
        self._check()

    @staticmethod
    def by_key(
        kind: Kind | Watch[Any],
        reconcile: Callable[[Key, Context], Awaitable[Result | None]],
        **options: Unpack[_Options],
    ) -> "Controller[Any]":
        """As in Go: `reconcile(key, ctx)` also runs for objects that are missing or being deleted,
        and does its own reading, status writes and finalizing.
        """
        controller = Controller[Any](kind, reconcile, **options)
        controller._is_by_key = True
        return controller

    def __repr__(self) -> str:
        return f"<Controller {self.name}>"

    @property
    def _cached(self) -> list[Watch[Any]]:
        return [self._primary, *self._owns, *self._reads, *self._watches]

    @property
    def _kinds(self) -> list[type[Resource]]:
        return [*map(model_of, self._cached), *map(model_of, self._uncached)]

    def _check(self) -> None:
        for function in filter(None, (self._reconcile, self._finalize)):
            check_async(function)
        check_name(self.name)
        for argument in ("workers", "workers_per_namespace", "timeout", "resync"):
            value = getattr(self, f"_{argument}")
            if value is not None and value <= 0:
                raise ValueError(f"{argument} must be above 0, not {value}")
        if not all(isinstance(each, Watch) and each.keys for each in self._watches):
            raise TypeError("`watches=` takes `Watch(kind, keys=...)`; `reads=` needs no keys")
        if any(each.keys for each in (self._primary, *self._owns, *self._reads)):
            raise TypeError("a Watch with `keys` belongs in `watches=`")
        if not all(map(callable, self._sources)):
            raise TypeError("a source is an async generator function: pass it without calling it")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is no name: use up to 63 lower-case letters, digits and dashes")


def check_async(function: Callable[..., object]) -> None:
    """Refuse a plain function. A lambda may well return a coroutine, so it is let through."""
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    if name != "<lambda>" and not any(map(inspect.iscoroutinefunction, candidates)):
        fix = "run blocking code with `await asyncio.to_thread(...)`"
        raise TypeError(f"{name} must be an `async def`; {fix}")


def _as_watch(kind: Kind | Watch[Any]) -> Watch[Any]:
    return kind if isinstance(kind, Watch) else Watch(kind)
