"""A JobSet without its replicated jobs.

With a replicated job for each pod, those are nearly all of a JobSet. A run that only counts Jobs or
pods, as most do, has no use for them.
"""

from typing import ClassVar, Self

import msgspec

from trimtab.apis.jobset.v1alpha2 import JobSet, JobSetSpec
from trimtab.controller.client.entry import Parts, reader

_split = reader(Parts)
_GROUP = JobSet.resource_type.group


class _Spec(JobSetSpec):
    # pydantic takes this for no field, and code that reads it by mistake fails.
    replicated_jobs: ClassVar[None] = None  # type: ignore[assignment, misc]


class Outline(JobSet, group=_GROUP, version="v1alpha2", kind="JobSet", external=True):
    """It is `external`, because no CRD may be made from it."""

    spec: _Spec

    @classmethod
    def from_json(cls, data: bytes | str, *, strict: bool = False) -> Self:
        """pydantic would parse even a field that it ignores, where msgspec only skips it."""
        whole = _split(data.encode() if isinstance(data, str) else data)
        spec = _split(whole.get("spec", b"{}"))
        spec.pop("replicatedJobs", None)
        return super().from_json(msgspec.json.encode({**whole, "spec": spec}), strict=strict)
