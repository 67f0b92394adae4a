"""What a JobSet's live Jobs say about its current attempt."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trimtab.apis import Condition
from trimtab.apis.conditions import first_true
from trimtab.apis.jobset import v1alpha2 as api
from trimtab.apis.jobset.v1alpha2 import JobSet, ReplicatedJob, ReplicatedJobStatus
from trimtab.features.jobset.children import (
    LiveJob,
    counts_of,
    index_of,
    is_outdated,
    job_restarts,
    restarts,
)


@dataclass(frozen=True)
class Failure:
    job: LiveJob
    condition: Condition


class Attempt:
    """Sorts the Jobs that a JobSet controls.

    `previous` holds the Jobs from before its last restart, or before an edit that they cannot take.
    """

    def __init__(self, jobset: JobSet, jobs: Iterable[LiveJob], *, is_valid: bool = True) -> None:
        """Nothing is built from a JobSet that is not valid, as it may be past a limit."""
        self._jobset = jobset
        self._replicated = {each.name: each for each in jobset.spec.replicated_jobs}
        self.previous: list[LiveJob] = []
        self.succeeded: list[LiveJob] = []
        self.unfinished: list[LiveJob] = []
        self.failures: list[Failure] = []
        for job in jobs:
            if self._was_restarted(job) or (is_valid and self._is_outdated(job)):
                self.previous.append(job)
            elif failed := first_true(job, "Failed"):
                self.failures.append(Failure(job, failed))
            elif job.has_condition("Complete"):
                self.succeeded.append(job)
            else:
                self.unfinished.append(job)
        self.failures.sort(key=lambda f: (str(f.condition.last_transition_time), f.job.name))
        self.counts = self._count()

    def startable(self) -> Iterator[ReplicatedJob]:
        """The replicated jobs that `dependsOn` and the startup policy allow to start now."""
        is_in_order = self._jobset.starts_in_order and not self._jobset.spec.suspend
        for name, replicated in self._replicated.items():
            if all(self.has_reached(each.name, each.status) for each in replicated.depends_on):
                yield replicated
            if is_in_order and not self.has_reached(name, "Ready"):
                return

    def has_reached(self, name: str, status: str) -> bool:
        """Whether all Jobs of a replicated job are `Complete`, or are `Ready` or past that."""
        count, replicas = self.counts[name], self._replicated[name].replicas
        started = count.ready + count.failed if status == "Ready" else 0
        return count.succeeded + started >= replicas

    def _was_restarted(self, job: LiveJob) -> bool:
        labels = job.metadata.labels
        if labels.get(api.RESTART_LABEL) != str(restarts(self._jobset)):
            return True
        if not self._jobset.may_restart_one_job:
            return False
        alone = job_restarts(self._jobset, replicated_job_of(job), index_of(job))
        return labels.get(api.JOB_RESTART_LABEL, "0") != str(alone)

    def _is_outdated(self, job: LiveJob) -> bool:
        name = job.name.rpartition("-")[0].removeprefix(f"{self._jobset.name}-")
        replicated = self._replicated.get(name)
        return replicated is None or is_outdated(self._jobset, replicated, job)

    def _count(self) -> dict[str, ReplicatedJobStatus]:
        jobs: dict[str, Iterable[LiveJob]] = {
            "succeeded": self.succeeded,
            "failed": (each.job for each in self.failures),
            "active": (job for job in self.unfinished if job.status.active),
            "suspended": (job for job in self.unfinished if job.spec.suspend),
            "ready": filter(_is_ready, self.unfinished),
        }
        counts = {state: Counter(map(replicated_job_of, each)) for state, each in jobs.items()}
        return {
            name: ReplicatedJobStatus.from_dict(
                self._restarts_of(name) | {"name": name} | {e: counts[e][name] for e in counts}
            )
            for name in self._replicated
        }

    def _restarts_of(self, name: str) -> dict[str, Any]:
        """Only the status knows these, so each count carries them over."""
        known = counts_of(self._jobset, name) if self._jobset.may_restart_one_job else None
        return known.to_dict() if known else {}


def replicated_job_of(job: LiveJob) -> str:
    return job.metadata.labels.get(f"{api.LABEL_PREFIX}replicatedjob-name", "")


def _is_ready(job: LiveJob) -> bool:
    needed = [count for count in (job.spec.parallelism, job.spec.completions) if count is not None]
    return (job.status.ready or 0) + (job.status.succeeded or 0) >= min(needed, default=1)
