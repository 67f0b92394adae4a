"""Reads a JobSet's templates only when they are needed.

With a replicated job for each pod, the templates are nearly all of a JobSet. A run that only counts
Jobs, as most do, has no use for them.
"""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict

from trimtab.apis import ListMap
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet, JobSetSpec, ReplicatedJob
from trimtab.controller import Context, TerminalError
from trimtab.controller.errors import Conflict, ModelMismatch
from trimtab.features.jobset import children, limits
from trimtab.features.jobset.live_jobs import LiveJob
from trimtab.features.memos import Memo
from trimtab.features.template_hash import TEMPLATE_HASH

_KIND: dict[str, Any] = {"group": JobSet.resource_type.group, "version": "v1alpha2"}


class _Replicas(ReplicatedJob):
    model_config = ConfigDict(extra="ignore")

    template: ClassVar[None] = None  # type: ignore[assignment, misc]


class _Spec(JobSetSpec):
    replicated_jobs: Annotated[list[_Replicas], ListMap("name")] = []  # type: ignore[assignment]


class Outline(JobSet, kind="JobSet", external=True, **_KIND):
    """A JobSet without its templates. It is `external`, because no CRD may be made from it."""

    spec: _Spec


@dataclass
class Findings:
    """What follows from the templates of one generation of a JobSet."""

    problems: str
    hashes: dict[str, str] = field(default_factory=dict)
    """By the name of a Job that has been suspended, the hash that its template should have."""


class Templates:
    """Those of one run's JobSet."""

    def __init__(self, outline: Outline, memo: Memo[Findings], ctx: Context) -> None:
        self._outline, self._memo, self._ctx = outline, memo, ctx
        self._whole: JobSet | None = None
        self._replicated: dict[str, ReplicatedJob] = {}

    async def problems(self) -> str:
        return (await self._findings()).problems

    async def job(self, replicated_job: str, index: int) -> Job:
        return children.job(await self._read(), self._replicated[replicated_job], index)

    async def hashes(self, jobs: Iterable[LiveJob]) -> Mapping[str, str]:
        """The hashes that the suspended `jobs` should have, where the JobSet still has them."""
        findings, jobset = await self._findings(), self._outline
        if lacking := {e.name for e in jobs if e.is_suspended} - findings.hashes.keys():
            for replicated in jobset.spec.replicated_jobs:
                for index in range(replicated.replicas):
                    if (name := jobset.job_name(replicated.name, index)) in lacking:
                        built = await self.job(replicated.name, index)
                        findings.hashes[name] = built.metadata.annotations[TEMPLATE_HASH]
                        # Building thousands of Jobs would hold up the other JobSets.
                        await asyncio.sleep(0)
        return findings.hashes

    async def _findings(self) -> Findings:
        jobset, status = self._outline, self._outline.status
        # A Job's hash covers its labels, and those have the counts of restarts.
        alone = [tuple(e.job_restarts) for e in status.replicated_jobs_status] if status else []
        inputs = jobset.metadata.generation, children.restarts(jobset), any(alone) and tuple(alone)
        if (found := self._memo.get(jobset, inputs)) is None:
            found = Findings(limits.problems(await self._read()))
        self._memo.put(jobset, found, inputs, size=1 + len(found.hashes))
        return found

    async def _read(self) -> JobSet:
        if self._whole is None:
            try:
                whole = await self._ctx.client.get(JobSet, self._outline.name)
            except ModelMismatch as error:
                # Only an edit of the JobSet can help, and an edit causes a new run.
                raise error from TerminalError()
            ours, theirs = self._outline.metadata, whole.metadata
            if (ours.uid, ours.generation) != (theirs.uid, theirs.generation):
                raise Conflict(f"JobSet {whole.name} was edited during the run", code=409)
            self._whole = whole
            self._replicated = {each.name: each for each in whole.spec.replicated_jobs}
        # This run may have counted a restart since the JobSet was read.
        self._whole.status = self._outline.status
        return self._whole
