"""A cluster in memory, with controllers running on it."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self

from trimtab.apis import Resource
from trimtab.apis.conditions import current_time
from trimtab.apis.kinds import Kind, as_kind
from trimtab.controller.client.client import Client, client_over
from trimtab.controller.controlplane.control_plane import RecordedRequest
from trimtab.controller.errors import ApiError, Conflict, ConnectionFailed, ServerError
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.tasks import cancel
from trimtab.controller.testing.commands import ExecHandler
from trimtab.controller.testing.definitions import definitions_for
from trimtab.controller.testing.deployment import MANAGER, Deployable, Deployment
from trimtab.controller.testing.fake_manager import FakeManager
from trimtab.controller.testing.injection import Injection
from trimtab.controller.testing.network import FakeConnection, FakeTransport, Network
from trimtab.controller.testing.server.rbac import ADMIN
from trimtab.controller.testing.server.server import Server
from trimtab.controller.testing.virtual_clock import VirtualClock
from trimtab.controller.testing.waiting_client import WaitingBackend

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule


class FakeCluster:
    """An API server in memory, with virtual time: `async with FakeCluster(widgets) as cluster:`.

    `parts`, `namespaces` and `rules` are what a `Manager` takes, and run under their generated
    RBAC. A part may also be a whole `Manager`, or a function with no arguments that makes parts;
    the function is called at each start, so what its parts hold in memory is lost in a crash.

    The CRD of a custom kind is installed when a part declares it or a client uses it. With `crds`,
    models or definitions, the cluster starts with those and installs no other.
    """

    client: Client
    """An administrator's client, in the namespace `default`. Its `wait_for` spends virtual time."""

    # A reconcile that raises this is retried for a while before `settle` reports it.
    _retried: type[BaseException] = Conflict
    _start_time: datetime | None = None

    def __init__(
        self,
        *parts: Deployable,
        namespaces: Sequence[str] = (),
        rules: "Sequence[PolicyRule]" = (),
        crds: Sequence[type[Resource] | Resource] | None = None,
    ) -> None:
        self._deployment = Deployment(parts, namespaces, rules)
        self._clock = VirtualClock(self._start_time)
        self._server = Server(self._clock, self._deployment.settings.namespaces)
        self._network = Network(self._server, self._clock)
        self._network.defines_kinds = crds is None
        for definition in definitions_for(self._deployment.kinds() if crds is None else crds):
            self._server.define(definition)
        self._deployment.install(self._network)
        connection = FakeConnection(self._network, FakeTransport(self._network, ADMIN))
        backend = WaitingBackend(connection, self._clock, self._advance_to)
        self.client = client_over(backend, "default", "trimtab")
        self._injections: list[Injection] = []
        self._errors: list[BaseException] = []
        self._running: FakeManager | None = None

    async def __aenter__(self) -> Self:
        if self._running:
            raise RuntimeError("this FakeCluster is running already")
        configure_logs()
        self._holding = await self._deployment.open_for_webhooks()
        self._start()
        try:
            await self._manager.run_until_quiet()
        except BaseException:
            await self._stop()
            await cancel(self._holding)
            raise
        self._time_outside = current_time.get()
        current_time.set(self._clock.now)
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        # `reset` would fail for a fixture, which may leave in another context than it entered in.
        current_time.set(self._time_outside)
        await self._stop()
        await cancel(self._holding)
        if raised is None:
            self._raise_first_error()
            for unused in (each for each in self._injections if not each.hits):
                raise AssertionError(f"`fail` was told to spoil `{unused}`, but none was sent")

    async def settle(self) -> None:
        """Return once the controllers have nothing to do. Time moves only to let retries run.

        Raises the first error of any reconcile since the last call; the next call runs its retry.
        Raises `AssertionError`, with the reason, for a controller that would never stop.
        """
        await self._catch_up(retry_reported=True)

    async def advance(self, seconds: float) -> None:
        """Let time pass, running what falls due at its own moment. Then raise as `settle` does."""
        if not 0 <= seconds < float("inf"):
            raise ValueError(f"time cannot advance by {seconds} seconds")
        await self._advance_to(self._clock.monotonic() + seconds)

    async def restart(self) -> None:
        """Crash the controllers and start them with empty caches. Your own variables survive."""
        await self._stop()
        self._start()

    def now(self) -> datetime:
        """The virtual time, as `ctx.now()` tells it."""
        return self._clock.now()

    @property
    def on_exec(self) -> ExecHandler | None:
        """Set it to `f(pod, command, stdin)`, which returns the output or a `CompletedProcess`."""
        return self._network.on_exec

    @on_exec.setter
    def on_exec(self, handler: ExecHandler | None) -> None:
        self._network.on_exec = handler

    def requests(self, user: str | None = None) -> list[RecordedRequest]:
        """The last 20,000 requests. The parts send theirs as `manager`, `client` as `admin`."""
        if user not in (None, *(users := (ADMIN, MANAGER))):
            raise ValueError(f"the users of a FakeCluster are {' and '.join(users)}, not {user!r}")
        return [each for each in self._network.requests if user in (None, each.user)]

    def fail(
        self,
        verb: str,
        kind: Kind,
        name: str | None = None,
        *,
        subresource: str = "",
        error: type[ApiError | ConnectionFailed] = ServerError,
        times: int = 1,
        after: bool = False,
    ) -> None:
        """Answer the next `times` such requests, from anyone, with `error`.

        `verb` is as RBAC spells it, so an apply is a `patch`. With `after` the request takes effect
        first, as when a reply is lost. If none is ever sent, leaving the cluster fails.
        """
        injection = Injection(verb, as_kind(kind), name, subresource, error, times, after)
        self._injections.append(injection)
        self._network.interceptors.insert(0, injection)

    @property
    def _manager(self) -> FakeManager:
        if self._running is None:
            raise RuntimeError("the cluster is not running: use `async with FakeCluster(...)`")
        return self._running

    def _note_failure(self, error: Exception) -> None:
        self._errors.append(error)

    def _start(self) -> None:
        settings = self._deployment.next_life()
        self._running = FakeManager(
            self._network, self._clock, settings, self._errors, self._retried, self._note_failure
        )

    async def _stop(self) -> None:
        manager, self._running = self._manager, None
        await manager.stop()

    async def _run_until_quiet(self) -> None:
        await self._manager.run_until_quiet()

    async def _advance_to(self, end: float) -> None:
        await self._run_until_quiet()
        while (due := self._clock.next_due()) is not None and due <= end:
            self._clock.advance_to(due)
            await self._run_until_quiet()
        self._clock.advance_to(end)
        await self._catch_up(retry_reported=False)

    async def _catch_up(self, *, retry_reported: bool) -> None:
        await self._run_until_quiet()
        while not self._errors and self._manager.awaits_a_retry(of_reported=retry_reported):
            if (due := self._clock.next_due()) is None:
                break
            self._clock.advance_to(due)
            await self._run_until_quiet()
        self._raise_first_error()
        if error := self._manager.watch_error():
            raise error

    def _raise_first_error(self) -> None:
        errors = self._errors.copy()
        self._errors.clear()
        if errors:
            raise errors[0]
