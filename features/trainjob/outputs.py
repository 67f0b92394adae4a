"""Where a TrainJob's files lie, for `trimtab cp`."""

from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Client, KindNotServed, TrimtabError
from trimtab.features import Location
from trimtab.features.registry import outputs_of
from trimtab.features.trainjob.building import build, unsupported
from trimtab.runtimes import RuntimeRegistry


async def outputs(job: Resource, client: Client) -> list[Location]:
    """Those of its workload, or of the workload that it would make if that is gone."""
    if not isinstance(job, TrainJob):
        return []
    registry = RuntimeRegistry()
    for target in registry.framework.targets.values():
        with suppress(KindNotServed):
            live = await client.find(target.kind, job.name)
            owners = live.metadata.owner_references if live else []
            if live and any((each.kind, each.name) == (job.kind, job.name) for each in owners):
                return await outputs_of(live, client)
    if (runtime := registry.find(job.spec.runtime_ref)) is None:
        raise TrimtabError(f"TrainJob {job.name} has an {unsupported(job)}")
    _, objects = await build(job, runtime, None, client)
    return await outputs_of(objects[-1], client)
