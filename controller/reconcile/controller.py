"""The declaration of a controller. It holds no state, so many managers may run one."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, TypeAlias, TypedDict, Unpack

from trimtab.apis import Resource
from trimtab.apis.interop import Foreign
from trimtab.apis.kinds import Kind, R
from trimtab.controller.cache.watches import Uncached, Watch, model_of
from trimtab.controller.checks import check_async, check_name
from trimtab.controller.client.entry import Key
from trimtab.controller.reconcile.context import Context, Result
from trimtab.controller.workqueue.ratelimit import RateLimiter

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

Reconcile: TypeAlias = Callable[[R, Context], Awaitable[Result | None]]
Daemon: TypeAlias = Callable[[R, Context], Awaitable[None]]
Source: TypeAlias = Callable[[], AsyncIterator[Key]]

_TEN_HOURS = 36_000


class _Options(TypedDict, total=False):
    name: str
    owns: Sequence[Kind | Watch[Any]]
    reads: Sequence[Kind | Watch[Any] | Uncached]
    watches: Sequence[Watch[Any]]
    sources: Sequence[Source]
    daemons: Sequence[Daemon[Any]]
    finalizer: str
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
    - `daemons`: each `async def f(obj, ctx)` runs for as long as the object lives. It is restarted
      when the object's generation changes, and after an error.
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

    is_by_key: ClassVar[bool] = False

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
        daemons: Sequence[Daemon[R]] = (),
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
        self.primary: Final = _as_watch(kind)
        self.kind: Final = model_of(self.primary)
        own = self.kind.resource_type
        self.name = name or own.kind.lower()
        self.reconcile: Final[Reconcile[Any]] = reconcile
        self.finalize: Final = finalize
        usual = f"{'trimtab.dev' if own.built_in else own.group}/{self.name}"
        self.finalizer: Final = finalizer or (usual if finalize else None)
        self.owns: Final = tuple(map(_as_watch, owns))
        self.reads: Final = tuple(_as_watch(e) for e in reads if not isinstance(e, Uncached))
        self.uncached: Final = tuple(each for each in reads if isinstance(each, Uncached))
        self.watches: Final = tuple(watches)
        self.sources: Final = tuple(sources)
        self.daemons: Final[Sequence[Daemon[Any]]] = tuple(daemons)
        self.rules: Final = tuple(rules)
        self.workers: Final = workers
        self.workers_per_namespace: Final = workers_per_namespace
        self.timeout: Final = timeout
        self.resync: Final = resync
        self.rate_limiter: Final = rate_limiter
        self.sharded: Final = sharded
        if finalizer and not (finalize or self.is_by_key):
            raise ValueError("a `finalizer` needs a `finalize` function")
        self._check()

    @staticmethod
    def by_key(
        kind: Kind | Watch[Any],
        reconcile: Callable[[Key, Context], Awaitable[Result | None]],
        **options: Unpack[_Options],
    ) -> "Controller[Any]":
        """As in Go: `reconcile(key, ctx)` also runs for objects that are missing or being deleted,
        and does its own reading, status writes and finalizing. If it sets a finalizer, name that
        in `finalizer`, so that `trimtab uninstall` can take it off.
        """
        return _ByKey(kind, reconcile, **options)

    def __repr__(self) -> str:
        return f"<Controller {self.name}>"

    @property
    def cached(self) -> list[Watch[Any]]:
        return [self.primary, *self.owns, *self.reads, *self.watches]

    @property
    def kinds(self) -> list[type[Resource]]:
        return [*map(model_of, self.cached), *map(model_of, self.uncached)]

    def _check(self) -> None:
        for function in filter(None, (self.reconcile, self.finalize, *self.daemons)):
            check_async(function)
        check_name(self.name)
        for argument in ("workers", "workers_per_namespace", "timeout", "resync"):
            value = getattr(self, argument)
            if value is not None and value <= 0:
                raise ValueError(f"{argument} must be above 0, not {value}")
        if not all(isinstance(each, Watch) and each.keys for each in self.watches):
            raise TypeError("`watches=` takes `Watch(kind, keys=...)`; `reads=` needs no keys")
        if any(each.keys for each in (self.primary, *self.owns, *self.reads)):
            raise TypeError("a Watch with `keys` belongs in `watches=`")
        if any(each.anywhere for each in (self.primary, *self.reads, *self.watches)):
            raise TypeError("a Watch with `anywhere` belongs in `owns=`")
        if not all(map(callable, self.sources)):
            raise TypeError("a source is an async generator function: pass it without calling it")


class _ByKey(Controller[Any]):
    is_by_key = True


def _as_watch(kind: Kind | Watch[Any]) -> Watch[Any]:
    return kind if isinstance(kind, Watch) else Watch(kind)
