"""Works out a job's objects from what the cluster holds, for the controller and the webhook."""

from trimtab.apis import Resource
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.apis.trainer.v1alpha1 import GROUP, AnyRuntime, TrainJob
from trimtab.apis.volcano.v1beta1 import PodGroup
from trimtab.controller import Client, TrimtabError
from trimtab.features.naming import find_named
from trimtab.features.trainjob import snapshot
from trimtab.runtimes import Runtime


class Missing(TrimtabError):
    """The job needs an object that may yet be made."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def build(
    job: TrainJob, kind: Runtime, workload: Resource | None, client: Client
) -> tuple[AnyRuntime, list[Resource]]:
    """The runtime in use, and the objects. Raises `Missing` or `InvalidTrainJob`."""
    kept, reference = snapshot.load(workload) if workload else None, job.spec.runtime_ref
    if kept:
        job = snapshot.as_it_began(job)
    elif runtime := await find_named(client, kind.kind, reference.name):
        kept = snapshot.Snapshot(runtime)
    else:
        message = f"spec.runtimeRef: no {reference.kind} {reference.name!r}; it must be created"
        raise Missing("RuntimeNotFound", message)
    objects = kind.new_objects(job, kept.runtime, has_first_rules=kept.has_first_rules)
    snapshot.store(objects[-1], job, kept)
    for each in objects:
        # If the class is missing, Volcano schedules the group with no priority, and says nothing.
        name = each.spec.priority_class_name if isinstance(each, PodGroup) and each.spec else None
        if name and not await find_named(client, PriorityClass, name):
            message = f'spec.runtimeRef: PriorityClass "{name}" doesn\'t exist'
            raise Missing("PriorityClassNotFound", message)
    return kept.runtime, objects


def unsupported(job: TrainJob) -> str:
    reference = job.spec.runtime_ref
    return f"unsupported runtime: {reference.kind}.{reference.api_group}"


def deprecation(runtime: AnyRuntime) -> str | None:
    if runtime.metadata.labels.get(f"{GROUP}/support") == "deprecated":
        return f"{runtime.kind} {runtime.name} is deprecated and may be removed"
    return None
