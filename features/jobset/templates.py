"""Reads a JobSet's replicated jobs only after an edit, and when a Job must be built."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet, ReplicatedJob
from trimtab.controller import Context, TerminalError
from trimtab.controller.errors import Conflict, ModelMismatch
from trimtab.features.jobset import children, limits
from trimtab.features.jobset.attempt import Replicas
from trimtab.features.jobset.live_jobs import LiveJob
from trimtab.features.memos import Memo
from trimtab.features.template_hash import TEMPLATE_HASH
from trimtab.plugins.jobset_outline import Outline


@dataclass
class Findings:
    """What follows from the replicated jobs of one generation of a JobSet."""

    problems: str
    replicated: Mapping[str, Replicas]
    hashes: dict[str, str] = field(default_factory=dict)
    """By the name of a Job that has been suspended, the hash that its template should have."""


class Templates:
    """Those of one run's JobSet."""

    def __init__(self, outline: Outline, memo: Memo[Findings], ctx: Context) -> None:
        self._outline, self._memo, self._ctx = outline, memo, ctx
        self._whole: JobSet | None = None
        self._replicated: dict[str, ReplicatedJob] = {}

    async def job(self, replicated_job: str, index: int) -> Job:
        return children.job(await self._read(), self._replicated[replicated_job], index)

    async def findings(self, jobs: Iterable[LiveJob]) -> Findings:
        jobset, status = self._outline, self._outline.status
        # A Job's hash covers its labels, and those have the counts of restarts.
        counts = status.replicated_jobs_status if status else []
        alone = tuple((each.name, *each.job_restarts) for each in counts if each.job_restarts)
        inputs = jobset.metadata.generation, children.restarts(jobset), alone
        if (found := self._memo.get(jobset, inputs)) is None:
            whole = await self._read()
            replicated = {
                each.name: Replicas(each.name, each.replicas, each.depends_on)
                for each in whole.spec.replicated_jobs
            }
            found = Findings(limits.problems(whole), replicated)
        lacking = {each.name for each in jobs if each.is_suspended} - found.hashes.keys()
        # Nothing is built from a JobSet that is not valid, as it may be past a limit.
        if lacking and not found.problems:
            await self._add_hashes(found, lacking)
        self._memo.put(jobset, found, inputs, size=1 + len(found.replicated) + len(found.hashes))
        return found

    async def _add_hashes(self, found: Findings, names: set[str]) -> None:
        for replicated in found.replicated.values():
            for index in range(replicated.replicas):
                if (name := self._outline.job_name(replicated.name, index)) in names:
                    built = await self.job(replicated.name, index)
                    found.hashes[name] = built.metadata.annotations[TEMPLATE_HASH]
                    # Building thousands of Jobs would hold up the other JobSets.
                    await asyncio.sleep(0)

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
