"""Runs one container of a pod: starts it, probes it, restarts it and stops it."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime
from pathlib import Path

from trimtab.apis.core.v1 import (
    Container,
    ContainerState,
    ContainerStateRunning,
    ContainerStateTerminated,
    ContainerStateWaiting,
    ContainerStatus,
    Probe,
)
from trimtab.local.filesystem import HOME, Mount, build_root
from trimtab.local.kubelet import identity
from trimtab.local.kubelet.environment import command_line, inherited
from trimtab.local.kubelet.logs import Log
from trimtab.local.kubelet.pod_scope import Note, PodScope
from trimtab.local.kubelet.probes import Prober
from trimtab.local.sandbox import Sandbox, StartError, kill, terminate

# A kubelet's delays go from 10 s to 5 minutes, which is long to wait after fixing a script.
_FIRST_DELAY = 1
_LONGEST_DELAY = 60
_MESSAGE_BYTES = 4096
_MESSAGE_LINES = 80
_START_ERROR = 128
# containerd reports this for a container that a reboot ended.
_LOST = 255


class ContainerRunner:
    """The container starts only once `PodRunner.prepare` has set `variables`.

    While it runs, `running` has its sandbox and the sandbox's process ID.
    """

    def __init__(self, spec: Container, restart_policy: str, scope: PodScope) -> None:
        self.spec = spec
        self.variables: dict[str, str] | None = None
        self.log: Log | None = None
        self.previous_log: Log | None = None
        self.state = waiting_state("PodInitializing" if scope.pod.spec.init_containers else None)
        self.last_state = ContainerState()
        self.started = False
        self.ready = False
        self.running: tuple[Sandbox, int] | None = None
        self._restart_policy = restart_policy
        self._scope = scope
        self._directory = scope.directory / "containers" / spec.name
        self._message_file = self._directory / "termination-log"
        self._runs = 0
        self._supervised = False
        self._stopping = False
        self._killed = False

    @property
    def has_run(self) -> bool:
        return bool(self.state.running or self.state.terminated or self.last_state.terminated)

    @property
    def succeeded(self) -> bool:
        return self.state.terminated is not None and self.state.terminated.exit_code == 0

    @property
    def is_done(self) -> bool:
        """Whether the container has ended, and its restart policy leaves it at that."""
        return self.state.terminated is not None and not self._restarts()

    def restore(self, status: ContainerStatus) -> None:
        """Take over the history and logs that the container had before the cluster was resumed."""
        self.state, self.last_state = status.state, status.last_state
        if running := status.state.running:
            lost = ContainerStateTerminated(
                exit_code=_LOST,
                reason="Unknown",
                message="the local cluster stopped while the container ran",
                started_at=running.started_at,
                finished_at=datetime.now(UTC),
            )
            self.state = ContainerState(terminated=lost)
        if self.has_run:
            self._runs = status.restart_count + 1
            self.log = Log.ended(self._log_file(self._runs - 1))
            if self.last_state.terminated:
                earlier = self._runs - (1 if self.state.waiting else 2)
                self.previous_log = Log.ended(self._log_file(earlier))

    def status(self) -> ContainerStatus:
        return ContainerStatus(
            name=self.spec.name,
            image=self.spec.image or "",
            image_id="",
            state=self.state,
            last_state=self.last_state,
            started=self.started,
            ready=self.ready,
            restart_count=max(self._runs - 1, 0),
        )

    def wait_because(self, reason: str, message: str | None = None) -> None:
        state = waiting_state(reason, message)
        if self.state.waiting and self.state != state and not self.has_run:
            self.state = state
            self._scope.changed()

    async def supervise(self) -> None:
        """Run the container as often as its restart policy says, or until `stop`."""
        self._supervised = True
        delay = 0
        try:
            await self._scope.until(lambda: self._stopping or self.variables is not None)
            if self.state.terminated and not self._stopping:
                # That run was before the cluster was resumed.
                self.last_state = self.state
                await self._back_off(0)
            while not self._stopping:
                began = time.monotonic()
                self.state = ended = ContainerState(terminated=await self._run())
                if self._stopping or not self._restarts():
                    break
                delay = 0 if time.monotonic() - began > _LONGEST_DELAY else delay
                earlier, self.last_state = self.last_state, ended
                await self._back_off(delay)
                if self._stopping:
                    self.state, self.last_state = ended, earlier
                delay = min(max(2 * delay, _FIRST_DELAY), _LONGEST_DELAY)
        finally:
            self._supervised = False
            self._scope.changed()

    async def until_started(self) -> None:
        await self._scope.until(lambda: self.started)

    async def stop(self) -> None:
        """Ask the container to end for good, and wait until it has."""
        self._stopping = True
        self._scope.changed()
        await self._scope.until(lambda: not self._supervised)

    def kill(self) -> None:
        self._stopping = self._killed = True
        if self.running:
            kill(self.running[1])
        self._scope.changed()

    def _restarts(self) -> bool:
        policy = self._restart_policy
        return policy == "Always" or (policy == "OnFailure" and not self.succeeded)

    async def _back_off(self, seconds: int) -> None:
        self.previous_log = self.log
        self.state = waiting_state(None)
        if seconds:
            message = f'back-off {seconds}s restarting container "{self.spec.name}"'
            self.state = waiting_state("CrashLoopBackOff", message)
            self._scope.changed(Note("BackOff", message, warning=True))
            await self._scope.until(lambda: self._stopping, seconds)

    def _log_file(self, run: int) -> Path:
        return self._directory / f"{run % 2}.log"

    async def _run(self) -> ContainerStateTerminated:
        self._directory.mkdir(parents=True, exist_ok=True)
        # Two log files take turns. The older is unlinked, which leaves it whole for its readers.
        log_file = self._log_file(self._runs)
        log_file.unlink(missing_ok=True)
        self._runs += 1
        self.log = log = Log(log_file)
        began = datetime.now(UTC)
        try:
            with contextlib.closing(log):
                code = await self._execute(log)
            reason, message = "Error" if code else "Completed", await self._message(code, log)
        except (StartError, OSError, ValueError) as error:
            code, reason, message = _START_ERROR, "StartError", str(error)
            self._warn("Failed", f"did not start: {error}")
        return ContainerStateTerminated(
            exit_code=code,
            reason=reason,
            message=message or None,
            started_at=began,
            finished_at=datetime.now(UTC),
        )

    async def _execute(self, log: Log) -> int:
        variables = self.variables or {}
        sandbox = self._sandbox(variables)
        address, node = self._scope.host.address, self._scope.node.namespace
        attendants: list[asyncio.Task[None]] = []

        def on_start(pid: int) -> None:
            self.running = sandbox, pid
            prober = Prober(self.spec, sandbox, pid, address, node)
            if self._killed:
                kill(pid)
            self.state = ContainerState(running=ContainerStateRunning(started_at=datetime.now(UTC)))
            self._scope.changed(Note("Started", f'container "{self.spec.name}" started'))
            attendants.append(asyncio.create_task(self._watch_health(prober)))
            attendants.append(asyncio.create_task(self._end_when_stopping(prober)))

        try:
            return await sandbox.run(command_line(self.spec, variables), log.write, on_start)
        finally:
            self.running = None
            self.started = self.ready = False
            for attendant in attendants:
                attendant.cancel()
            for attendant in attendants:
                with contextlib.suppress(asyncio.CancelledError):
                    await attendant

    def _sandbox(self, variables: dict[str, str]) -> Sandbox:
        scope, spec = self._scope, self.spec
        self._message_file.write_bytes(b"")
        message_path = Path(spec.termination_message_path or "/dev/termination-log")
        security = spec.security_context
        mounts = [*scope.volumes.mounts(spec, variables), Mount(self._message_file, message_path)]
        working_directory = Path("/", spec.working_dir or "")
        filesystem = build_root(
            self._directory / "root",
            mounts=mounts,
            etc=identity.etc_files(scope.pod, spec, scope.host.address),
            working_directory=working_directory,
            keep_visible=scope.machine.environments(),
            read_only=bool(security and security.read_only_root_filesystem),
        )
        hostname = identity.hostname(scope.pod)
        environment = {
            "HOME": str(HOME),
            "HOSTNAME": hostname,
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            **inherited(scope.machine.host_settings, scope.pod, variables),
            **variables,
            "PATH": scope.machine.search_path(variables.get("PATH")),
        }
        user, group = identity.user_and_group(scope.pod, spec)
        return Sandbox(
            scope.host.namespace, hostname, filesystem, environment, user, group, working_directory
        )

    async def _watch_health(self, prober: Prober) -> None:
        spec = self.spec
        hook = spec.lifecycle.post_start if spec.lifecycle else None
        if hook and (failure := await prober.perform(hook)):
            self._warn("FailedPostStartHook", f"failed its postStart hook: {failure}")
            return await self._evict(prober, None)
        if spec.startup_probe and (failure := await anext(prober.verdicts(spec.startup_probe))):
            self._warn("Unhealthy", f"failed its startup probe: {failure}")
            return await self._evict(prober, spec.startup_probe)
        self.started, self.ready = True, spec.readiness_probe is None
        self._scope.changed()
        async with asyncio.TaskGroup() as probes:
            if spec.readiness_probe:
                probes.create_task(self._watch_readiness(prober, spec.readiness_probe))
            if spec.liveness_probe:
                probes.create_task(self._watch_liveness(prober, spec.liveness_probe))
        return None

    async def _watch_readiness(self, prober: Prober, probe: Probe) -> None:
        previous: str | None = ""
        async for failure in prober.verdicts(probe):
            if failure != previous:
                self.ready, previous = failure is None, failure
                self._scope.changed()
                if failure:
                    self._warn("Unhealthy", f"failed its readiness probe: {failure}")

    async def _watch_liveness(self, prober: Prober, probe: Probe) -> None:
        async for failure in prober.verdicts(probe):
            if failure:
                self._warn("Unhealthy", f"failed its liveness probe: {failure}")
                await self._evict(prober, probe)
                return

    async def _evict(self, prober: Prober, probe: Probe | None) -> None:
        """End this run of an unhealthy container. The restart policy decides what follows."""
        grace = probe.termination_grace_period_seconds if probe else None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace or self._scope.grace_seconds):
                await self._ask_to_end(prober)
                await asyncio.Future()
        kill(prober.pid)

    async def _end_when_stopping(self, prober: Prober) -> None:
        await self._scope.until(lambda: self._stopping)
        if not self._killed:
            await self._ask_to_end(prober)

    async def _ask_to_end(self, prober: Prober) -> None:
        self._scope.changed(Note("Killing", f'container "{self.spec.name}" is being stopped'))
        hook = self.spec.lifecycle.pre_stop if self.spec.lifecycle else None
        if hook and (failure := await prober.perform(hook)):
            self._warn("FailedPreStopHook", f"failed its preStop hook: {failure}")
        terminate(prober.pid)

    async def _message(self, code: int, log: Log) -> str:
        with self._message_file.open("rb") as file:
            message = file.read(_MESSAGE_BYTES)
        if code and not message and self.spec.termination_message_policy == "FallbackToLogsOnError":
            message = b"".join([part async for part in log.read(tail=_MESSAGE_LINES)])
        return message[-_MESSAGE_BYTES:].decode(errors="replace")

    def _warn(self, reason: str, what: str) -> None:
        self._scope.changed(Note(reason, f'container "{self.spec.name}" {what}', warning=True))


def waiting_state(reason: str | None, message: str | None = None) -> ContainerState:
    waiting = ContainerStateWaiting(reason=reason or "ContainerCreating", message=message)
    return ContainerState(waiting=waiting)
