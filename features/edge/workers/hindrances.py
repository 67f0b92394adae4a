"""What keeps workers from starting, where Kubernetes tells it only in Events."""

from collections.abc import Iterable

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, Pod
from trimtab.controller import Context, Watch
from trimtab.features.causes.refused_pods import REFUSALS, refusal

_INDEX = "pod"
# Declare `MOUNT_FAILURES` in `reads=` to call `unmounted`, and `HINDRANCES` to call `hindrance`.
MOUNT_FAILURES = Watch(
    Event,
    fields={"reason": "FailedMount", "involvedObject.kind": "Pod"},
    indexes={_INDEX: lambda event: [event.involved_object.uid or ""]},
)
HINDRANCES = (MOUNT_FAILURES, REFUSALS)


async def hindrance(jobs: Iterable[Job], pods: Iterable[Pod], ctx: Context) -> str | None:
    for job in jobs:
        if why := await refusal(job, ctx):
            return why
    return await unmounted(pods, ctx)


async def unmounted(pods: Iterable[Pod], ctx: Context) -> str | None:
    """Why a node cannot mount a directory of its own, such as a missing one, into a pod."""
    for pod in pods:
        if pod.status.phase != "Pending" or pod.has_condition("PodReadyToStartContainers"):
            continue
        names = [f'volume "{each.name}"' for each in pod.spec.volumes if each.host_path]
        for event in await ctx.client.list(Event, fields={_INDEX: pod.metadata.uid or ""}):
            if any(name in (event.message or "") for name in names):
                return f"pod {pod.name} cannot start on {pod.spec.node_name}: {event.message}"
    return None
