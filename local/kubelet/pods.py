"""The controller that does a kubelet's work for all nodes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from trimtab.apis.core.v1 import Pod
from trimtab.controller import Context, Key, Result
from trimtab.controller.errors import Conflict, NotFound
from trimtab.local.addresses import NODES
from trimtab.local.filesystem import remove_tree
from trimtab.local.kubelet import pod_status
from trimtab.local.kubelet.admission import refusal
from trimtab.local.kubelet.pod_runner import FINAL_PHASES, PodRunner
from trimtab.local.kubelet.pod_scope import PodScope
from trimtab.local.machine import Machine
from trimtab.local.network.bridge import Host

# No watch tells when a token needs renewal or a missing hostPath appears.
_RENEWAL_SECONDS = 60
_MISSING_VOLUME_SECONDS = 2


class Pods:
    """A runner stays until its pod is gone, so a pod never runs twice and keeps its logs."""

    def __init__(self, machine: Machine, tasks: asyncio.TaskGroup) -> None:
        self.runners: dict[Key, PodRunner] = {}
        self._machine = machine
        self._tasks = tasks
        self._changes: asyncio.Queue[Key] = asyncio.Queue()

    async def changes(self) -> AsyncIterator[Key]:
        while True:
            yield await self._changes.get()

    async def reconcile(self, key: Key, ctx: Context) -> Result | None:
        pod = await ctx.client.find(Pod, key.name, namespace=key.namespace)
        runner = self.runners.get(key)
        if runner and (pod is None or pod.metadata.uid != runner.scope.pod.metadata.uid):
            runner.stop(0)
            if not runner.finished:
                return None
            await asyncio.to_thread(remove_tree, runner.scope.directory)
            del self.runners[key]
            runner = None
        if pod is None or pod.spec.node_name not in NODES:
            return None

        before = pod.status.model_copy(deep=True)
        result = None
        if runner is None and pod.status.phase not in FINAL_PHASES:
            if message := refusal(pod):
                if pod.status.reason != pod_status.UNSUPPORTED:
                    ctx.event(pod_status.UNSUPPORTED, message, warning=True, about=pod)
                pod_status.set_refused(pod, message)
            else:
                runner = self.runners[key] = self._start(key, pod)
        elif runner is None and pod.status.start_time:
            node = self._machine.network.nodes[pod.spec.node_name]
            runner = self.runners[key] = self._runner(key, pod, node)
        if runner and not runner.is_history:
            result = await self._attend(runner, pod, ctx)
        # Either error means that the pod has changed, which brings another run.
        with contextlib.suppress(Conflict, NotFound):
            if pod.status.to_dict() != before.to_dict():
                pod = await ctx.client.update_status(pod)
            ended = pod.status.phase in FINAL_PHASES and (runner is None or runner.finished)
            if ended and pod.metadata.deletion_grace_period_seconds:
                await ctx.client.delete(pod, grace_seconds=0)
        return result

    def _runner(self, key: Key, pod: Pod, host: Host) -> PodRunner:
        return PodRunner(PodScope(pod, host, self._machine, partial(self._changes.put_nowait, key)))

    def _start(self, key: Key, pod: Pod) -> PodRunner:
        network = self._machine.network
        node = network.nodes[pod.spec.node_name or ""]
        host = node if pod.spec.host_network else network.add_pod()
        runner = self._runner(key, pod, host)
        running = self._tasks.create_task(runner.run())
        if host is not node:
            running.add_done_callback(lambda _: network.remove_pod(host))
        return runner

    async def _attend(self, runner: PodRunner, pod: Pod, ctx: Context) -> Result | None:
        pod_status.set_addresses(pod, runner)
        if pod.metadata.deletion_timestamp:
            runner.stop(pod.metadata.deletion_grace_period_seconds or 0)
        elif pod.status.phase in FINAL_PHASES:
            runner.stop(0)
        time_left = runner.enforce_deadline(pod)
        if not runner.stopping:
            await runner.prepare(ctx.client, pod)
        pod_status.set_progress(pod, runner)
        while runner.scope.notes:
            note = runner.scope.notes.pop(0)
            ctx.event(note.reason, note.message, warning=note.warning, about=pod)
        if runner.stopping:
            return None
        period = _RENEWAL_SECONDS if runner.scope.volumes.ready else _MISSING_VOLUME_SECONDS
        return Result(requeue_after=min(period, time_left or period))
