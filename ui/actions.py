"""Suspends, resumes and deletes jobs of any kind."""

from typing import Any

from pydantic.alias_generators import to_camel

from trimtab.apis import Resource
from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.controller import Client, TrimtabError

# Where Kubernetes' Jobs have the switch, and where Kubeflow's do.
_SWITCHES = (("spec", "suspend"), ("spec", "run_policy", "suspend"))
_ABSENT = object()


def offered(job: Resource) -> list[str]:
    if job.metadata.deletion_timestamp:
        return []
    switch = _switch(job)
    # A queue owns the switch of its jobs, and would set it back at once.
    if switch is None or getattr(job, "end", None) or QUEUE_LABEL in job.metadata.labels:
        return ["delete"]
    return ["resume" if _value(job, switch) else "suspend", "delete"]


async def perform(client: Client, job: Resource, action: str) -> None:
    if action not in offered(job):
        raise TrimtabError(f"cannot {action} {job.kind} {job.name} in its present state")
    if action == "delete":
        await client.delete(job)
        return
    change: Any = action == "suspend"
    for field in reversed(_switch(job) or ()):
        change = {to_camel(field): change}
    # With the UID, the server refuses the patch if another job has taken the name.
    await client.patch(job, change | {"metadata": {"uid": job.metadata.uid}})


def _switch(job: Resource) -> tuple[str, ...] | None:
    return next((path for path in _SWITCHES if _value(job, path) is not _ABSENT), None)


def _value(job: Resource, path: tuple[str, ...]) -> object:
    value: object = job
    for field in path:
        value = getattr(value, field, _ABSENT)
    return value
