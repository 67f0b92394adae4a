"""Runs a pod's containers in order, and stops them in order."""

import asyncio
from datetime import UTC, datetime

import structlog

from trimtab.apis.core.v1 import Pod
from trimtab.controller import Client
from trimtab.local.kubelet import reboot
from trimtab.local.kubelet.container_runner import ContainerRunner
from trimtab.local.kubelet.environment import read_variables
from trimtab.local.kubelet.inputs import MissingInput
from trimtab.local.kubelet.pod_scope import Note, PodScope
from trimtab.local.network.proxy import Endpoint, Forwarder

FINAL_PHASES = ("Succeeded", "Failed")

_log = structlog.get_logger()


class PodRunner:
    """`failure` is the reason and message of an end that no container's exit code explains.

    A pod that ended before the cluster was resumed `is_history`: its runner only holds its logs.
    """

    def __init__(self, scope: PodScope) -> None:
        self.scope = scope
        self.start_time = scope.pod.status.start_time or datetime.now(UTC)
        spec = scope.pod.spec
        self.initialized = not spec.init_containers
        self.is_history = scope.pod.status.phase in FINAL_PHASES
        self.stopping = self.finished = self.is_history
        self.failure: tuple[str, str] | None = None
        policy = spec.restart_policy or "Always"
        until_success = "Never" if policy == "Never" else "OnFailure"
        self.init_containers = [
            ContainerRunner(each, each.restart_policy or until_success, scope)
            for each in spec.init_containers
        ]
        self.containers = [ContainerRunner(each, policy, scope) for each in spec.containers]
        self.sidecars = [each for each in self.init_containers if each.spec.restart_policy]
        self.all_containers = [*self.init_containers, *self.containers]
        self._problems: set[Note] = set()
        self._timers: dict[int, asyncio.TimerHandle] = {}
        if scope.pod.status.start_time:
            self._restore(policy)

    async def prepare(self, client: Client, pod: Pod) -> None:
        """Give the containers what they need from the API, or the reason why they wait."""
        problems = set()
        try:
            await self.scope.volumes.refresh(client, pod)
        except MissingInput as missing:
            problems.add(Note("FailedMount", str(missing), warning=True))
            if not self.scope.volumes.ready:
                for container in self.all_containers:
                    container.wait_because("ContainerCreating", str(missing))
        for container in self.all_containers if self.scope.volumes.ready else ():
            try:
                variables = await read_variables(client, pod, container.spec)
            except MissingInput as missing:
                if container.variables is None:
                    problems.add(Note("Failed", str(missing), warning=True))
                    container.wait_because("CreateContainerConfigError", str(missing))
                continue
            if variables != container.variables:
                container.variables = variables
                reason = "ContainerCreating" if self.initialized else "PodInitializing"
                container.wait_because(reason)
                self.scope.changed()
        self.scope.notes += problems - self._problems
        self._problems = problems

    async def run(self) -> None:
        """Return when no container is left and none will start."""
        host_ports = Forwarder()
        try:
            await host_ports.route(self._host_port_routes())
            async with asyncio.TaskGroup() as tasks:
                progress = tasks.create_task(self._run_in_order(tasks))
                progress.add_done_callback(lambda _: self.stop(self.scope.grace_seconds))
                await self.scope.until(lambda: self.stopping)
                progress.cancel()
                await self._stop_in_order()
        except Exception as error:
            # One pod's trouble, such as a full disk, must not take the nodes down.
            _log.exception("cannot run pod", pod=self.scope.pod.name)
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            self.failure = "NodeError", str(cause)
        finally:
            await host_ports.route({})
            for timer in self._timers.values():
                timer.cancel()
            self.finished = True
            self.scope.changed()

    def stop(self, grace_seconds: int) -> None:
        """Stop the containers, by force after the grace period. The earliest deadline holds."""
        if not self.finished and grace_seconds not in self._timers:
            loop = asyncio.get_running_loop()
            self._timers[grace_seconds] = loop.call_later(grace_seconds, self._kill)
            self.stopping = True
            self.scope.changed()

    def enforce_deadline(self, pod: Pod) -> float | None:
        """Stop a pod that is past `activeDeadlineSeconds`, or return the time it has left."""
        if pod.spec.active_deadline_seconds is None or self.stopping:
            return None
        age = (datetime.now(UTC) - self.start_time).total_seconds()
        if age < pod.spec.active_deadline_seconds:
            return pod.spec.active_deadline_seconds - age
        self.failure = "DeadlineExceeded", "the pod ran for longer than its activeDeadlineSeconds"
        self.stop(self.scope.grace_seconds)
        return None

    def _restore(self, policy: str) -> None:
        """Go on as a kubelet does after a reboot: from the first init container, or not at all."""
        status = self.scope.pod.status
        known = {e.name: e for e in [*status.init_container_statuses, *status.container_statuses]}
        for container in self.all_containers:
            if container.spec.name in known:
                container.restore(known[container.spec.name])
        has_run = any(each.has_run for each in self.all_containers)
        if all(each.is_done for each in self.containers) or (policy == "Never" and has_run):
            self.initialized = self.scope.pod.has_condition("Initialized")
            self.stopping = True
            if not all(each.succeeded for each in self.containers):
                self.failure = reboot.REASON, "the local cluster stopped while the pod ran"

    async def _run_in_order(self, tasks: asyncio.TaskGroup) -> None:
        for container in self.init_containers:
            supervision = tasks.create_task(container.supervise())
            if container in self.sidecars:
                await container.until_started()
                continue
            # Unlike `await`, `wait` leaves the container running when this task is cancelled.
            await asyncio.wait([supervision])
            if not container.succeeded:
                return
        self.initialized = True
        to_run = [each for each in self.containers if not each.is_done]
        await asyncio.wait([tasks.create_task(each.supervise()) for each in to_run])

    async def _stop_in_order(self) -> None:
        others = [each for each in self.all_containers if each not in self.sidecars]
        await asyncio.gather(*(each.stop() for each in others))
        for sidecar in reversed(self.sidecars):
            await sidecar.stop()

    def _kill(self) -> None:
        for container in self.all_containers:
            container.kill()

    def _host_port_routes(self) -> dict[Endpoint, list[Endpoint]]:
        node, host = self.scope.node, self.scope.host
        return {
            Endpoint(node.namespace, port.host_ip or "0.0.0.0", port.host_port): [
                Endpoint(node.namespace, host.address, port.container_port)
            ]
            for container in self.all_containers
            for port in container.spec.ports
            if port.host_port and host is not node
        }
