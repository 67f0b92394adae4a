"""What a JobSet's live Jobs say about its current attempt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.apis import Condition
from trimtab.apis.jobset.v1alpha2 import DependsOn, JobSet, ReplicatedJobStatus
from trimtab.features.jobset.children import job_restarts, restarts
from trimtab.features.jobset.live_jobs import LiveJob


class Replicas(NamedTuple):
    """A replicated job without its template."""

    name: str
    replicas: int
    depends_on: Sequence[DependsOn]


@dataclass(frozen=True)
class Failure:
    job: LiveJob
    condition: Condition


class Attempt:
    """Sorts the Jobs that a JobSet controls.

    `previous` holds the Jobs from before its last restart, or before an edit that they cannot take.
    """

    def __init__(
        self,
        jobset: JobSet,
        replicated: Mapping[str, Replicas],
        jobs: Iterable[LiveJob],
        hashes: Mapping[str, str] | None,
    ) -> None:
        """`hashes` are those that suspended Jobs should have, or `None` for an invalid JobSet."""
        self._jobset, self._hashes = jobset, hashes
        self.replicated = replicated
        self._restarts, self._may_restart_one = str(restarts(jobset)), jobset.may_restart_one_job
        self.previous: list[LiveJob] = []
        self.succeeded: list[LiveJob] = []
        self.unfinished: list[LiveJob] = []
        self.failures: list[Failure] = []
        for job in jobs:
            if self._was_restarted(job) or self._is_outdated(job):
                self.previous.append(job)
            elif job.failure:
                self.failures.append(Failure(job, job.failure))
            elif job.is_complete:
                self.succeeded.append(job)
            else:
                self.unfinished.append(job)
        self.failures.sort(key=lambda f: (str(f.condition.last_transition_time), f.job.name))
        self.counts = self._count()

    def startable(self) -> Iterator[Replicas]:
        """The replicated jobs that `dependsOn` and the startup policy allow to start now."""
        is_in_order = self._jobset.starts_in_order and not self._jobset.spec.suspend
        for name, replicated in self.replicated.items():
            if all(self.has_reached(each.name, each.status) for each in replicated.depends_on):
                yield replicated
            if is_in_order and not self.has_reached(name, "Ready"):
                return

    def has_reached(self, name: str, status: str) -> bool:
        """Whether all Jobs of a replicated job are `Complete`, or are `Ready` or past that."""
        count, replicas = self.counts[name], self.replicated[name].replicas
        started = count.ready + count.failed if status == "Ready" else 0
        return count.succeeded + started >= replicas

    def _was_restarted(self, job: LiveJob) -> bool:
        if job.restarts != self._restarts:
            return True
        if not self._may_restart_one:
            return False
        return job.own_restarts != str(job_restarts(self._jobset, job.replicated_job, job.index))

    def _is_outdated(self, job: LiveJob) -> bool:
        """Whether an edit of the suspended JobSet dropped this Job, or asks what no patch gives."""
        if self._hashes is None:
            return False
        name = job.name.rpartition("-")[0].removeprefix(f"{self._jobset.name}-")
        replicated = self.replicated.get(name)
        if replicated is None or job.index >= replicated.replicas:
            return True
        is_comparable = job.is_suspended and job.template_hash
        return bool(is_comparable) and job.template_hash != self._hashes.get(job.name)

    def _count(self) -> dict[str, ReplicatedJobStatus]:
        jobs: dict[str, Iterable[LiveJob]] = {
            "succeeded": self.succeeded,
            "failed": (each.job for each in self.failures),
            "active": (job for job in self.unfinished if job.is_active),
            "suspended": (job for job in self.unfinished if job.is_suspended),
            "ready": (job for job in self.unfinished if job.is_ready),
        }
        counts = {name: dict.fromkeys(jobs, 0) for name in self.replicated}
        for state, those in jobs.items():
            for job in those:
                if job.replicated_job in counts:
                    counts[job.replicated_job][state] += 1
        listed = self._jobset.status.replicated_jobs_status if self._jobset.status else []
        known = {each.name: each for each in listed}
        return {name: self._status(name, own, known.get(name)) for name, own in counts.items()}

    def _status(
        self, name: str, counts: dict[str, int], known: ReplicatedJobStatus | None
    ) -> ReplicatedJobStatus:
        if known and counts.items() <= vars(known).items():
            return known
        # Only the status knows the restarts of single Jobs, so each count carries them over.
        restarted = known.to_dict() if known and self._may_restart_one else {}
        return ReplicatedJobStatus.from_dict(restarted | {"name": name} | counts)
