"""What the reconciler needs to know of a live Job."""

import sys
from dataclasses import dataclass
from typing import Self

from pydantic import ConfigDict, Field

from trimtab.apis import Condition, ObjectMeta, Resource, Schema
from trimtab.apis.batch.v1 import JobStatus
from trimtab.apis.conditions import first_true
from trimtab.apis.jobset.v1alpha2 import JOB_RESTART_LABEL, LABEL_PREFIX, RESTART_LABEL
from trimtab.features.template_hash import TEMPLATE_HASH


class _Counts(Schema):
    model_config = ConfigDict(extra="ignore")

    parallelism: int | None = None
    completions: int | None = None
    suspend: bool | None = None


class BareJob(Resource, group="batch", version="v1", kind="Job"):
    """A Job without its template, which is nearly all of it."""

    spec: _Counts = Field(default_factory=_Counts)
    status: JobStatus = Field(default_factory=JobStatus)


@dataclass(frozen=True, slots=True)
class LiveJob:
    name: str
    uid: str | None
    replicated_job: str
    index: int
    restarts: str | None
    """The JobSet's restarts when this Job was made, as the Job's label has them."""
    own_restarts: str
    template_hash: str | None
    failure: Condition | None
    is_complete: bool
    is_suspended: bool
    is_active: bool
    is_ready: bool
    has_pods: bool
    is_going: bool

    @classmethod
    def of(cls, job: BareJob) -> Self:
        labels, spec, status = job.metadata.labels, job.spec, job.status
        index = job.name.rpartition("-")[2]
        needed = [count for count in (spec.parallelism, spec.completions) if count is not None]
        return cls(
            name=job.name,
            uid=job.metadata.uid,
            replicated_job=labels.get(f"{LABEL_PREFIX}replicatedjob-name", ""),
            # A Job whose name ends in no index gets one that no replicated job has.
            index=int(index) if index.isdecimal() else sys.maxsize,
            restarts=labels.get(RESTART_LABEL),
            own_restarts=labels.get(JOB_RESTART_LABEL, "0"),
            template_hash=job.metadata.annotations.get(TEMPLATE_HASH),
            failure=first_true(job, "Failed"),
            is_complete=job.has_condition("Complete"),
            is_suspended=bool(spec.suspend),
            is_active=bool(status.active),
            is_ready=(status.ready or 0) + (status.succeeded or 0) >= min(needed, default=1),
            has_pods=bool(status.active or status.terminating),
            is_going=job.metadata.deletion_timestamp is not None,
        )

    def reference(self) -> BareJob:
        """Enough of the Job to patch or delete it."""
        return BareJob(metadata=ObjectMeta(name=self.name, uid=self.uid))
