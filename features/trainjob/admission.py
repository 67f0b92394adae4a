"""Refuses at once what the controller would otherwise report on the TrainJob."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import AnyRuntime, RuntimePatch, TrainJob
from trimtab.controller import Admission, Client, Denied, KindNotServed, Mutator, Validator
from trimtab.controller.manager.settings import Part
from trimtab.features.trainjob.building import Missing, build, deprecation, unsupported
from trimtab.features.trainjob.queue import queue_warnings
from trimtab.plugins.training.nodes import variable_warnings
from trimtab.runtimes import InvalidTrainJob, Runtime, RuntimeRegistry
from trimtab.runtimes.errors import listed
from trimtab.runtimes.registry import job_problems


def webhooks(registry: RuntimeRegistry) -> list[Part]:
    return [
        Mutator(TrainJob, stamp_patches),
        Validator(TrainJob, partial(_validate_job, registry), name="validate"),
        # Runtimes are installed along with the manager, and each job checks its own again.
        *(
            Validator(kind.kind, partial(_validate_runtime, kind), name="validate", fail_open=True)
            for kind in registry.runtimes
        ),
    ]


def patch_contents(job: TrainJob) -> list[dict[str, Any]]:
    return [_content(each) for each in job.spec.runtime_patches]


def _content(patch: RuntimePatch) -> dict[str, Any]:
    return {key: value for key, value in patch.to_dict().items() if key != "time"}


async def stamp_patches(job: TrainJob, admission: Admission[TrainJob]) -> None:
    """Set each runtime patch's `time` to when the patch last changed."""
    stored = admission.old.spec.runtime_patches if admission.old else []
    before, now = {each.manager: each for each in stored}, datetime.now(UTC)
    for patch in job.spec.runtime_patches:
        old = before.get(patch.manager)
        if old is None:
            patch.time = patch.time or now
        else:
            patch.time = old.time if _content(old) == _content(patch) else now


async def _validate_runtime(
    kind: Runtime, runtime: AnyRuntime, admission: Admission[AnyRuntime]
) -> None:
    # Problems that the stored runtime already has must not keep a finalizer from coming off.
    known = set(kind.problems(admission.old)) if admission.old else set()
    _deny(each for each in kind.problems(runtime) if each not in known)
    if admission.operation == "CREATE" and (warning := deprecation(runtime)):
        admission.warn(warning)
    for warning in variable_warnings(runtime):
        admission.warn(warning)


async def _validate_job(
    registry: RuntimeRegistry, job: TrainJob, admission: Admission[TrainJob]
) -> None:
    old, workload = admission.old, None
    if old:
        # Nothing that happens to its runtime may stop a job from being suspended or deleted.
        known = set(job_problems(old))
        _deny(each for each in job_problems(job) if each not in known)
        if patch_contents(old) == patch_contents(job):
            return
        _check_patches_may_change(old, job)
        workload = await _workload(registry, old, admission.client)
    if (kind := registry.find(job.spec.runtime_ref)) is None:
        raise Denied(f"spec.runtimeRef: {unsupported(job)}")
    try:
        runtime, _ = await build(job, kind, workload, admission.client)
    except (Missing, InvalidTrainJob) as error:
        raise Denied(str(error)) from None
    for warning in filter(None, [deprecation(runtime), *queue_warnings(job, runtime)]):
        admission.warn(warning)


def _check_patches_may_change(old: TrainJob, new: TrainJob) -> None:
    if not (old.spec.suspend or new.spec.suspend):
        raise Denied(
            "spec.runtimePatches: can only be modified when the TrainJob is suspended before or "
            "after the update"
        )
    # The request that suspends a job finds it active, and may take its patches back all the same.
    counts = old.status.jobs_status if old.status and old.spec.suspend else []
    _deny(
        f"spec.runtimePatches: cannot be modified while the job {each.name} is still active"
        for each in counts
        if each.active
    )


async def _workload(registry: RuntimeRegistry, job: TrainJob, client: Client) -> Resource | None:
    for target in registry.framework.targets.values():
        with suppress(KindNotServed):
            found: Resource | None = await client.find(target.kind, job.name)
            if found and job.metadata.uid in [each.uid for each in found.metadata.owner_references]:
                return found
    return None


def _deny(problems: Iterable[str]) -> None:
    if text := listed(problems):
        raise Denied(text)
