"""Lays a TrainJob's `runtimePatches` over its runtime's template."""

from collections.abc import Iterator
from typing import Any

from trimtab.apis.jobset.v1alpha2 import ReplicatedJob
from trimtab.apis.trainer.v1alpha1 import JobSetTemplate, JobSetTemplatePatch, TrainJob
from trimtab.runtimes.info import MAIN_CONTAINERS
from trimtab.runtimes.merging import overlaid


def patched(template: JobSetTemplate, job: TrainJob) -> JobSetTemplate:
    """A copy of `template` with each patch applied in turn."""
    body = template.to_dict()
    for _, patch in _patches(job):
        body = overlaid(body, patch.to_dict())
    return JobSetTemplate.from_dict(body)


def problems(template: JobSetTemplate, job: TrainJob) -> Iterator[str]:
    """Check the patches before merging, since a merge would add an item for a misspelled name."""
    known = {each.name: each for each in template.spec.replicated_jobs}
    for path, patch in _patches(job):
        for replicated in patch.spec.replicated_jobs if patch.spec else []:
            if replicated.name not in known:
                yield f"{path}: the runtime has no replicated job {replicated.name!r}"
                continue
            pod = replicated.to_dict().get("template", {}).get("spec", {}).get("template", {})
            for problem in _container_problems(known[replicated.name], pod.get("spec", {})):
                yield f"{path}: {problem}"


def _container_problems(replicated: ReplicatedJob, patch: dict[str, Any]) -> Iterator[str]:
    pod = replicated.template.spec.template.spec
    for field, present in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        names = {each.name for each in present}
        for container in patch.get(field, []):
            name = container["name"]
            if name not in names:
                yield f"the runtime's job {replicated.name!r} has no {name!r} among its {field}"
            elif container.get("env") and name in MAIN_CONTAINERS.values():
                yield f"set the env of {name!r} under spec.trainer or spec.initializer"


def _patches(job: TrainJob) -> Iterator[tuple[str, JobSetTemplatePatch]]:
    for index, patch in enumerate(job.spec.runtime_patches):
        if patch.training_runtime_spec and patch.training_runtime_spec.template:
            yield f"spec.runtimePatches[{index}]", patch.training_runtime_spec.template
