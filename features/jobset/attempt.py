"""What a JobSet's live Jobs say about its current attempt."""

from collections.abc import Iterable
from dataclasses import dataclass

from trimtab.apis import Condition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import (
    LABEL_PREFIX,
    RESTART_LABEL,
    JobSet,
    ReplicatedJob,
    ReplicatedJobStatus,
)
from trimtab.features.jobset.children import is_outdated, restarts


@dataclass(frozen=True)
class Failure:
    job: Job
    condition: Condition


class Attempt:
    """Sorts the Jobs that a JobSet controls.

    `previous` are those from before its last restart, or from before an edit that they cannot take.
    """

    def __init__(self, jobset: JobSet, jobs: Iterable[Job]) -> None:
        self._jobset = jobset
        self.previous: list[Job] = []
        self.succeeded: list[Job] = []
        self.unfinished: list[Job] = []
        self.failures: list[Failure] = []
        for job in jobs:
            made_under = job.metadata.labels.get(RESTART_LABEL)
            if made_under != str(restarts(jobset)) or is_outdated(jobset, job):
                self.previous.append(job)
            elif (failed := job.condition("Failed")) and failed.status == "True":
                self.failures.append(Failure(job, failed))
            elif job.has_condition("Complete"):
                self.succeeded.append(job)
            else:
                self.unfinished.append(job)
        self.failures.sort(key=lambda f: (str(f.condition.last_transition_time), f.job.name))
        self.counts = {each.name: self._count(each.name) for each in jobset.spec.replicated_jobs}

    def may_start(self, replicated: ReplicatedJob) -> bool:
        """Whether all that it waits for has happened."""
        spec = self._jobset.spec
        awaited = [(each.name, each.status) for each in replicated.depends_on]
        if self._jobset.starts_in_order and not spec.suspend:
            names = [each.name for each in spec.replicated_jobs]
            awaited += [(name, "Ready") for name in names[: names.index(replicated.name)]]
        return all(self.has_reached(name, status) for name, status in awaited)

    def has_reached(self, name: str, status: str) -> bool:
        """Whether all Jobs of a replicated job are `Complete`, or are `Ready` or past that."""
        replicas = next(e.replicas for e in self._jobset.spec.replicated_jobs if e.name == name)
        count = self.counts[name]
        started = count.ready + count.failed if status == "Ready" else 0
        return count.succeeded + started >= replicas

    def _count(self, name: str) -> ReplicatedJobStatus:
        unfinished = [job for job in self.unfinished if replicated_job_of(job) == name]
        return ReplicatedJobStatus(
            name=name,
            succeeded=sum(replicated_job_of(job) == name for job in self.succeeded),
            failed=sum(replicated_job_of(each.job) == name for each in self.failures),
            active=sum(bool(job.status.active) for job in unfinished),
            suspended=sum(bool(job.spec.suspend) for job in unfinished),
            ready=sum(map(_is_ready, unfinished)),
        )


def replicated_job_of(job: Job) -> str:
    return job.metadata.labels.get(f"{LABEL_PREFIX}replicatedjob-name", "")


def _is_ready(job: Job) -> bool:
    needed = [count for count in (job.spec.parallelism, job.spec.completions) if count is not None]
    return (job.status.ready or 0) + (job.status.succeeded or 0) >= min(needed, default=1)
