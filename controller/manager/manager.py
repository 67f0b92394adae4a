"""Runs controllers, webhooks and services as one program."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from trimtab.apis import Resource
from trimtab.controller.checks import check_async
from trimtab.controller.client.client import Client
from trimtab.controller.errors import TrimtabError
from trimtab.controller.manager.dependencies import Dependency, Replacement
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.manager.settings import Part, Settings
from trimtab.controller.manager.supervision import Supervisor
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.tasks import start
from trimtab.controller.webhooks.admission import Mutator, Validator
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.route import Route

if TYPE_CHECKING:
    from trimtab.apis.rbac.v1 import PolicyRule

# The garbage collector's threshold. A higher one makes collections show in the latency.
_YOUNG_OBJECTS = 2000


class Manager:
    """Runs its `parts`: controllers, webhooks, and services written as `async def f(client)`.

    Controllers and services run on the leader alone, and webhooks on every replica. A service
    that raises stops the manager. A `Dependency` or `Config` among the parts is held meanwhile.

    - `name`: of its Lease and of the objects in its manifests.
    - `kubeconfig`, `context`: as for `Client`. The context's namespace holds the Lease.
    - `namespaces`: where the controllers work; by default everywhere.
    - `shards`: into how many parts the keys are divided, so that all replicas run controllers.
      Services still run on a leader.
    - `metrics_address`, `health_address`, `webhook_address`: each `HOST:PORT` or `:PORT`.
    - `metrics_secure`: serve /metrics over TLS, and only to those whom the cluster lets get it.
    - `metrics_certificates`: a folder with `tls.crt` and `tls.key`, in place of a self-signed pair.
    - `webhook_url`: where the API server finds the webhooks, when they run outside the cluster.
    - `webhook_certificates`: a folder with `tls.crt` and `tls.key`, in place of self-issued ones.
    - `crds`: the kinds or definitions for the manifests. By default they are the custom kinds
      that it reconciles or admits, and the other declared kinds of their groups.
    - `rules`: RBAC for what webhooks and services do.
    """

    def __init__(
        self,
        *parts: Part | Supervisor,
        name: str | None = None,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        namespaces: Sequence[str] = (),
        leader_election: bool = False,
        shards: int = 0,
        metrics_address: str | None = None,
        metrics_secure: bool = False,
        metrics_certificates: str | Path | None = None,
        health_address: str | None = None,
        webhook_address: str = ":9443",
        webhook_url: str | None = None,
        webhook_certificates: str | Path | None = None,
        crds: Sequence[type[Resource] | Resource] | None = None,
        rules: "Sequence[PolicyRule]" = (),
    ) -> None:
        controllers = [part for part in parts if isinstance(part, Controller)]
        webhooks = [part for part in parts if isinstance(part, Validator | Mutator | Converter)]
        supervisors = [part for part in parts if isinstance(part, Supervisor)]
        others = (
            Controller,
            Validator,
            Mutator,
            Converter,
            Route,
            Supervisor,
            Dependency,
            Replacement,
        )
        services = [part for part in parts if not isinstance(part, others)]
        for service in services:
            if not callable(service) or isinstance(service, type):
                raise TypeError(f"{service!r} is no controller, webhook or async function")
            check_async(service)
        subjects = [c.name for c in controllers] + [w.kind.resource_type.kind for w in webhooks]
        self._settings = Settings(
            name=name or f"{(subjects or ['trimtab'])[0].lower()[:54].rstrip('-')}-operator",
            controllers=controllers,
            webhooks=webhooks,
            routes=[part for part in parts if isinstance(part, Route)],
            services=services,
            dependencies=[part for part in parts if isinstance(part, Dependency | Replacement)],
            kubeconfig=kubeconfig,
            context=context,
            namespaces=namespaces,
            leader_election=leader_election,
            shards=shards,
            metrics_address=metrics_address,
            metrics_secure=metrics_secure,
            metrics_certificates=metrics_certificates,
            health_address=health_address,
            webhook_address=webhook_address,
            webhook_url=webhook_url,
            webhook_certificates=webhook_certificates,
            crds=crds,
            rules=rules,
            supervisor=supervisors[0] if supervisors else None,
        )
        self._started, self._stopping = asyncio.Event(), asyncio.Event()
        self._is_running = False

    async def run(self) -> None:
        """Run until `stop`. Cancelling it ends all work at once, as a crash would.

        Raises what ended it, such as `NotLeader` when another replica took the Lease.
        """
        # Imported on use, because a program that only declares controllers needs no web server.
        from trimtab.controller.manager.lifecycle import Lifecycle

        if self._is_running:
            raise RuntimeError("this manager is already running")
        configure_logs()
        own, self._is_running = self._settings, True
        try:
            client = Client(own.kubeconfig, context=own.context, field_manager=own.name)
            async with client:
                await Lifecycle(own, client).run(self._started, self._stopping)
        finally:
            self._started, self._stopping = asyncio.Event(), asyncio.Event()
            self._is_running = False

    def stop(self) -> None:
        """Begin no more runs, give those in progress 20 s, then release the Lease."""
        self._stopping.set()

    async def __aenter__(self) -> Self:
        """Run in the background. It returns once each kind has been listed, or has failed to be.

        If the manager dies, the body of the `async with` is cancelled and its error is raised.
        """
        self._task = await start(self.run(), self._started)
        self._body, self._has_cancelled_body = asyncio.current_task(), False
        self._task.add_done_callback(self._cancel_body)
        return self

    async def __aexit__(self, *_: object) -> None:
        body, self._body = self._body, None
        if body and self._has_cancelled_body:
            body.uncancel()
        if not self._task.done():
            self.stop()
        await self._task

    def _cancel_body(self, task: asyncio.Task[None]) -> None:
        if self._body and not task.cancelled() and task.exception():
            self._has_cancelled_body = self._body.cancel()

    def serve(self) -> None:
        """Run as the whole program. SIGINT or SIGTERM stops it, and a second ends it at once."""

        async def serve() -> None:
            loop, signals = asyncio.get_running_loop(), []

            def on_signal(number: int, _: object) -> None:
                signals.append(number)
                if len(signals) > 1:
                    os._exit(128 + number)
                loop.call_soon_threadsafe(self.stop)

            # The loop's own handlers would miss a second signal while the loop is blocked.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, on_signal)
            await self.run()

        _spare_the_collector()
        with asyncio.Runner(loop_factory=_fastest_loop()) as runner:
            runner.run(serve())

    def manifests(
        self,
        *,
        image: str | None = None,
        namespace: str | None = None,
        command: Sequence[str] = (),
        crds_only: bool = False,
    ) -> list[Resource]:
        """The objects that install the manager: CRDs, RBAC, a Deployment, webhook configurations.

        `namespace` is the Deployment's, by default `<name>-system`. `command` starts the program
        in `image`; by default the image's own entry point does.
        """
        from trimtab.controller.manifests.crds import definitions
        from trimtab.controller.manifests.installation import Installation

        own = self._settings
        installation = Installation(own, namespace or f"{own.name[:56].rstrip('-')}-system")
        if crds_only:
            return [*definitions(own, installation.namespace)]
        return installation.objects(image or f"{own.name}:latest", command)

    def main(self, arguments: Sequence[str] | None = None) -> None:
        """Be the program's command line: run, or print the manifests. See its `--help`."""
        _spare_the_collector()
        from trimtab.controller.manager.command import Command

        try:
            command = Command(self._settings, arguments)
            self._settings = command.settings
            command.run(self.serve, self.manifests)
        except TrimtabError as error:
            sys.exit(f"error: {error}")


def settings_of(manager: Manager) -> Settings:
    return manager._settings  # noqa: SLF001 (in the module of its class)


def _spare_the_collector() -> None:
    """Imported objects stay for good, and reference counting frees the objects of a run."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


def _fastest_loop() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop
