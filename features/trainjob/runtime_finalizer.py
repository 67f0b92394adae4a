"""Keeps a runtime while a TrainJob names it: Kubeflow's SDK needs the runtime to show the job."""

from typing import Any

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import GROUP, TrainJob
from trimtab.controller import Context, Controller, Key, Watch
from trimtab.features.finalizers import set_finalizer

FINALIZER = f"{GROUP}/resource-in-use"


def _references(job: TrainJob) -> list[str]:
    reference = job.spec.runtime_ref
    return [f"{reference.api_group}/{reference.kind}/{reference.name}"]


# A job's reference never changes, so only its coming and going matter.
_JOBS = Watch(TrainJob, when=lambda old, new: False, indexes={"runtime": _references})


def controller(kind: type[Resource]) -> Controller[Any]:
    own = kind.resource_type

    async def reconcile(key: Key, ctx: Context) -> None:
        if (runtime := await ctx.client.find(kind, key.name)) is None:
            return
        finalizers = runtime.metadata.finalizers
        is_held, is_going = FINALIZER in finalizers, bool(runtime.metadata.deletion_timestamp)
        if is_held != is_going:
            return
        named = {"runtime": f"{own.group}/{own.kind}/{key.name}"}
        jobs = await ctx.client.list(TrainJob, all_namespaces=not own.namespaced, fields=named)
        await set_finalizer(ctx.client, runtime, FINALIZER, present=bool(jobs))

    return Controller.by_key(kind, reconcile, reads=[_JOBS], workers=1, finalizer=FINALIZER)
