"""Runs the short-lived pod through which a volume or a bucket is reached.

The pod belongs to a Job whose deadline the command keeps pushing back. So if the command is
killed, Kubernetes ends the Job, and its time to live then removes it.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, Pod, PodSpec
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.controller.retrying import poll
from trimtab.controller.tasks import cancel
from trimtab.plugins.pod_problems import pod_problems

LABEL = "trimtab.dev/copy"
LEASE_SECONDS = 120
# The pod may first need a node, a volume and its image.
_START_SECONDS = 300
_HOPELESS = ("ErrImage", "ImagePullBackOff", "InvalidImageName", "CreateContainer")


@asynccontextmanager
async def helper_pod(
    client: Client, spec: PodSpec, say: Callable[[str], None]
) -> AsyncIterator[str]:
    """Yield the name of a running pod. Until it runs, `say` is told what it waits for."""
    name = f"trimtab-cp-{secrets.token_hex(4)}"
    template = {"metadata": {"labels": {LABEL: name}}, "spec": spec.to_dict()}
    ending = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": LEASE_SECONDS,
        "ttlSecondsAfterFinished": 0,
    }
    job = Job.from_dict({"metadata": {"name": name}, "spec": {"template": template, **ending}})
    renewing = asyncio.create_task(_renew(client, job))
    try:
        await client.create(job)
        yield await _started(client, name, say)
    finally:
        await cancel(renewing)
        # If this fails, the deadline removes the Job.
        with suppress(TrimtabError):
            await client.delete(job, missing_ok=True)


async def _renew(client: Client, job: Job) -> None:
    began = time.time()
    while True:
        await asyncio.sleep(LEASE_SECONDS / 6)
        deadline = round(time.time() - began + LEASE_SECONDS)
        with suppress(TrimtabError):
            await client.patch(job, {"spec": {"activeDeadlineSeconds": deadline}})


async def _started(client: Client, job: str, say: Callable[[str], None]) -> str:
    why, has_begun = "", False

    async def look() -> str | None:
        nonlocal why, has_begun
        pod = next(iter(await client.list(Pod, labels={LABEL: job})), None)
        if pod and pod.status.phase == "Running":
            return pod.name
        warning = await _warning(client, pod.name if pod else job)
        told = "; ".join(pod_problems(pod)) if pod else ""
        told = told or (warning.message or "" if warning else "")
        is_gone, has_begun = has_begun and not pod, has_begun or bool(pod)
        if is_gone or _is_hopeless(pod, warning):
            raise TrimtabError(f"the pod that copies cannot start: {told or why or 'it has ended'}")
        if told and told != why:
            say(f"the pod that copies has not started yet: {(why := told)}")
        return None

    if name := await poll(look, 0.25, patience=_START_SECONDS):
        return name
    why = why or f"see `trimtab status job/{job}` while it waits"
    raise TrimtabError(f"the pod that copies did not start in {_START_SECONDS} s: {why}")


async def _warning(client: Client, name: str) -> Event | None:
    with suppress(Forbidden):
        events = await client.list(Event, fields={"involvedObject.name": name, "type": "Warning"})
        return max(events, key=lambda each: str(each.last_timestamp), default=None)
    return None


def _is_hopeless(pod: Pod | None, warning: Event | None) -> bool:
    message = warning.message or "" if warning else ""
    if pod is None:
        # A new namespace gets its service account within moments.
        return bool(warning) and "serviceaccount" not in message
    waits = [each.state.waiting for each in pod.status.container_statuses if each.state.waiting]
    is_stuck = any((each.reason or "").startswith(_HOPELESS) for each in waits)
    return is_stuck or "hostPath" in message or pod.status.phase in ("Succeeded", "Failed")
