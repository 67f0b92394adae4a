"""The live object that runs a job's pods, and how it is changed."""

from dataclasses import dataclass
from typing import Any, Self

from trimtab.apis import Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Context, Forbidden, Invalid
from trimtab.features.template_hash import template_hash
from trimtab.features.trainjob import snapshot
from trimtab.features.trainjob.admission import patch_contents
from trimtab.features.trainjob.conditions import record_resumption
from trimtab.runtimes import Framework, Target

_PATCHES_HASH = "trimtab.dev/patches-hash"
# The JobSet operator lets only these fields of a pod change, besides its labels and annotations.
_PLACEMENT = ("node_selector", "tolerations", "scheduling_gates")


@dataclass(frozen=True)
class Workload:
    target: Target[Any]
    live: Resource

    @classmethod
    async def find(cls, framework: Framework, ctx: Context) -> Self | None:
        for target in framework.targets.values():
            for live in await ctx.children(target.kind):
                return cls(target, live)
        return None

    @property
    def is_suspended(self) -> bool:
        return self.target.is_suspended(self.live)

    def lacks_patches_of(self, job: TrainJob) -> bool:
        annotations = self.live.metadata.annotations
        is_ours = snapshot.ANNOTATION in annotations
        return is_ours and annotations.get(_PATCHES_HASH) != _patches_hash(job)


async def apply_workload(
    job: TrainJob, wanted: Resource, live: Resource | None, ctx: Context
) -> Resource:
    record_resumption(job, wanted)
    if digest := _patches_hash(job):
        wanted.metadata.annotations[_PATCHES_HASH] = digest
    if not isinstance(wanted, JobSet):
        return await ctx.apply(wanted)
    # The TrainJob's reconciler enforces the TTL itself. A JobSet that expired before its end was
    # recorded would look as if it had never been made, and the job would run again.
    wanted.spec.ttl_seconds_after_finished = None
    if isinstance(live, JobSet) and live.spec.volume_claim_policies:
        # The operator's webhook has added to the policies, and its CRD lets nothing change them.
        wanted.spec.volume_claim_policies = live.spec.volume_claim_policies
    try:
        return await ctx.apply(wanted)
    except (Invalid, Forbidden) as error:
        if not isinstance(live, JobSet) or "immutable" not in str(error):
            raise
    # An immutable field differs, such as an affinity or a template that another manager made.
    if (moved := _moved(live, wanted)).to_dict() == live.to_dict():
        return live
    message = (
        "the JobSet keeps its immutable template, but for the pods' labels, annotations, "
        "node selector, tolerations and scheduling gates"
    )
    ctx.event("TemplateKept", message, warning=True)
    return await ctx.client.update(moved)


def _patches_hash(job: TrainJob) -> str | None:
    return template_hash({"patches": patch_contents(job)}) if job.spec.runtime_patches else None


def _moved(live: JobSet, wanted: JobSet) -> JobSet:
    moved = live.model_copy(deep=True)
    moved.metadata.labels.update(wanted.metadata.labels)
    moved.metadata.annotations.pop(_PATCHES_HASH, None)
    moved.metadata.annotations.update(wanted.metadata.annotations)
    moved.spec.suspend = wanted.spec.suspend
    pods = {each.name: each.template.spec.template for each in wanted.spec.replicated_jobs}
    for replicated in moved.spec.replicated_jobs:
        if new := pods.get(replicated.name):
            old = replicated.template.spec.template
            old.metadata = new.metadata
            for field in _PLACEMENT:
                if getattr(old.spec, field) != getattr(new.spec, field):
                    setattr(old.spec, field, getattr(new.spec, field))
    return moved
