"""Sees containers crash, and keeps a workload's first failure before its pod can be deleted.

Under `restartPolicy: OnFailure`, a Job says nothing of a crash until it has deleted the pod.
Another operator deletes failed pods when it restarts them. So the pods must be watched, but there
are too many to cache: each change is looked at once, and forgotten.
"""

import asyncio
import re
from contextlib import aclosing
from typing import NamedTuple

import structlog

from trimtab.apis import PartialObjectMetadata, Resource
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL, JobSet
from trimtab.apis.kubeflow.v1 import LABEL_PREFIX, PyTorchJob
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.client.entry import APPLIED_HASH, Entry
from trimtab.controller.client.listwatch import ListWatch, Scope
from trimtab.controller.client.store import Change, Store
from trimtab.features.causes.failures import MOST_READ, POD_LABELS, keep_first_failure
from trimtab.plugins.pod_problems import crashed

# The pods of each kind of workload. A PyTorchJob that trimtab runs is made of JobSets.
_SELECTORS: dict[type[Resource], str] = {
    JobSet: NAME_LABEL,
    PyTorchJob: f"{LABEL_PREFIX}operator-name=pytorchjob-controller,!{NAME_LABEL}",
}
_MAY_HAVE_CRASHED = re.compile(rb'"exitCode": ?[-1-9]|"phase": ?"Failed"')
_AT_ONCE = 8

log = structlog.get_logger()


class _Workload(NamedTuple):
    kind: type[Resource]
    namespace: str
    name: str


class _Sieve(Store):
    """Stores nothing, and passes on only the pods that are worth decoding."""

    def put(self, entry: Entry, *, initial: bool = False) -> list[Change]:
        return [Change(None, entry)] if _MAY_HAVE_CRASHED.search(entry.json) else []


async def witness(namespaces: list[str], client: Client) -> None:
    """A service of the manager. No `namespaces` means all."""
    try:
        async with asyncio.TaskGroup() as tasks:
            crashes = _Crashes(client, tasks)
            for kind in _SELECTORS:
                for namespace in namespaces or [""]:
                    tasks.create_task(_watch(kind, namespace, crashes, client))
    except ExceptionGroup as errors:
        # The manager reports the error by its type.
        raise errors.exceptions[0] from None


class _Crashes:
    """Takes each workload's crashed pods in the order in which they were seen."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup) -> None:
        self._client, self._tasks = client, tasks
        self._waiting: dict[_Workload, dict[str, Entry]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def add(self, workload: _Workload, pod: Entry) -> None:
        if workload not in self._waiting:
            self._waiting[workload] = {}
            self._tasks.create_task(self._work_off(workload))
        if len(pods := self._waiting[workload]) < MOST_READ:
            pods[pod.uid] = pod

    async def _work_off(self, workload: _Workload) -> None:
        while self._waiting[workload]:
            async with self._turns:
                entries, self._waiting[workload] = self._waiting[workload], {}
                try:
                    await self._keep(workload, [each.decode(Pod) for each in entries.values()])
                except TrimtabError as error:
                    log.warning("cannot keep a failure", workload=workload.name, error=str(error))
        del self._waiting[workload]

    async def _keep(self, workload: _Workload, pods: list[Pod]) -> None:
        live = await self._metadata(*workload) if crashed(pods) else None
        if live and (APPLIED_HASH in live.metadata.annotations or await self._is_run_here(pods[0])):
            await keep_first_failure(live, pods, self._client)

    async def _is_run_here(self, pod: Pod) -> bool:
        """A workload that trimtab neither made nor runs is left alone."""
        for owner in (each for each in pod.metadata.owner_references if each.kind == "Job"):
            job = await self._metadata(Job, pod.namespace, owner.name)
            return bool(job and APPLIED_HASH in job.metadata.annotations)
        return False

    async def _metadata(self, kind: type[Resource], namespace: str, name: str) -> Resource | None:
        return await self._client.find(PartialObjectMetadata.of(kind), name, namespace=namespace)


async def _watch(kind: type[Resource], namespace: str, crashes: _Crashes, client: Client) -> None:
    scope = Scope.of(Pod, namespace, _SELECTORS[kind], "status.phase!=Succeeded")
    watch, label = ListWatch(connection_of(client), scope), POD_LABELS[kind.resource_type.kind]
    watch.store = _Sieve()
    async with aclosing(watch.steps()) as steps:
        async for step in steps:
            if isinstance(step, Forbidden):
                raise step
            for pod in () if isinstance(step, TrimtabError) else (each.entry for each in step):
                if name := pod.labels.get(label):
                    crashes.add(_Workload(kind, pod.key.namespace, name), pod)
