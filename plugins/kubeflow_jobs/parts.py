"""Spreads a job's pods over several JobSets, where etcd would not store them in one."""

import hashlib
from collections.abc import Collection, Sequence

from pydantic import ConfigDict

from trimtab.apis import ObjectMeta, Resource, Schema
from trimtab.apis.jobset.v1alpha2 import JobSet, JobSetStatus, ReplicatedJob
from trimtab.runtimes.sizes import as_json

# Annotates each part of a split job with this format's version and a hash of all the pods' names.
_WHOLE = "trimtab.dev/part-of"
# etcd takes 1.5 MiB, and the server's record of who manages each field can triple an object.
_LARGEST_PART = 384 * 2**10
# With `-part999-evaluator-999-0` after it, a Job's name fills 63 characters.
_LONGEST_STEM = 39


class _Name(Schema):
    model_config = ConfigDict(extra="ignore")

    name: str


class _Names(Schema):
    replicated_jobs: list[_Name] = []


class Part(Resource, group=JobSet.resource_type.group, version="v1alpha2", kind="JobSet"):
    """A live JobSet, of which only the names of the pods are read."""

    spec: _Names


def split(whole: JobSet, live: Collection[Part] = (), but: Collection[str] = ()) -> list[JobSet]:
    """The JobSets to create for the pods of `whole` that are in none of the `live` parts.

    The pods that `but` names are left for a later part.
    """
    omitted = {each.name for part in live for each in part.spec.replicated_jobs} | set(but)
    # The key is the index of a group's first pod, so that parts made later get unique names too.
    groups: dict[int, list[ReplicatedJob]] = {}
    first = room = 0
    for index, each in enumerate(whole.spec.replicated_jobs):
        if each.name not in omitted:
            if (size := len(as_json(each))) > room:
                first, room = index, _LARGEST_PART
            groups.setdefault(first, []).append(each)
            room -= size
    if len(groups) == 1 and not omitted:
        return [whole]
    return [_part(whole, first, jobs) for first, jobs in groups.items()]


def ready_pods(parts: Sequence[JobSet]) -> set[str]:
    counts = (each for part in parts if part.status for each in part.status.replicated_jobs_status)
    return {each.name for each in counts if each.ready}


def belongs_to(part: Part, whole: JobSet) -> bool:
    """False once the job is scaled, since each pod has been told how many pods there are."""
    return part.metadata.annotations.get(_WHOLE, _mark(part)) == _mark(whole)


def joined(parts: Sequence[JobSet]) -> JobSet | None:
    """A JobSet whose status has the counts of all the parts, and has failed if any part has."""
    status = JobSetStatus()
    for each in filter(None, (part.status for part in parts)):
        status.replicated_jobs_status.extend(each.replicated_jobs_status)
        if not status.conditions:
            status.conditions.extend(
                e for e in each.conditions if (e.type, e.status) == ("Failed", "True")
            )
    return JobSet.model_construct(status=status) if parts else None


def _part(whole: JobSet, first: int, jobs: list[ReplicatedJob]) -> JobSet:
    stem = whole.name
    if len(stem) > _LONGEST_STEM:
        stem = f"{stem[: _LONGEST_STEM - 9]}-{_hash(stem)[:8]}"
    metadata = ObjectMeta(
        name=f"{stem}-part{first}",
        namespace=whole.metadata.namespace,
        annotations={_WHOLE: _mark(whole)},
    )
    return JobSet(metadata=metadata, spec=whole.spec.model_copy(update={"replicated_jobs": jobs}))


def _mark(jobset: JobSet | Part) -> str:
    return "v1:" + _hash(" ".join(each.name for each in jobset.spec.replicated_jobs))[:16]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
