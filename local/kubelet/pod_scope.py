"""What the containers of one running pod share."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from trimtab.apis.core.v1 import Pod
from trimtab.local.kubelet.volumes import Volumes
from trimtab.local.machine import Machine
from trimtab.local.network.bridge import Host


class Note(NamedTuple):
    """An event that is still to be sent."""

    reason: str
    message: str
    warning: bool = False


class PodScope:
    def __init__(self, pod: Pod, host: Host, machine: Machine, report: Callable[[], None]) -> None:
        self.pod = pod
        self.host = host
        self.machine = machine
        self.node = machine.network.nodes[pod.spec.node_name or ""]
        self.directory = machine.directory.pods / (pod.metadata.uid or "")
        self.volumes = Volumes(pod, self.directory, machine.directory)
        self.grace_seconds = pod.spec.termination_grace_period_seconds or 0
        self.notes: list[Note] = []
        self._report = report
        self._change = asyncio.Event()

    def changed(self, note: Note | None = None) -> None:
        """Wake all who wait in `until`, and have the pod's status written."""
        if note:
            self.notes.append(note)
        self._change.set()
        self._change.clear()
        self._report()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Wait for a change that makes `condition` true, or for `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._change.wait()
