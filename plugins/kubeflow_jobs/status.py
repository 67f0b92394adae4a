"""A job's status, worded as training-operator's clients expect it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from trimtab.apis.jobset.v1alpha2 import JobSet, ReplicatedJobStatus
from trimtab.apis.kubeflow.v1 import JobCondition, JobStatus, KubeflowJob, ReplicaStatus
from trimtab.plugins.kubeflow_jobs.objects import follows_mpi_operator, roles_of
from trimtab.plugins.kubeflow_jobs.roles import Roles, replica_name

_Counted = Mapping[str, ReplicatedJobStatus]


def status_of(job: KubeflowJob) -> JobStatus:
    job.status = job.status or JobStatus()
    return job.status


def holds(job: KubeflowJob, type: str) -> bool:
    return any((each.type, each.status) == (type, "True") for each in status_of(job).conditions)


def note(
    job: KubeflowJob, type: str, message: str, now: datetime, *, true: bool = True, why: str = ""
) -> None:
    """Set a condition. A changed one moves to the end, as clients take the last for the state."""
    if holds(job, type) == true:
        return
    condition = JobCondition(
        type=type,
        status=str(true),
        reason=f"{job.kind}{why or type}",
        message=message,
        last_transition_time=now,
        last_update_time=now,
    )
    replaced = {"Running": "Restarting", "Restarting": "Running"}.get(type) if true else None
    status = status_of(job)
    status.conditions = [e for e in status.conditions if e.type not in (type, replaced)]
    status.conditions.append(condition)


def halt(job: KubeflowJob, type: str, message: str, now: datetime, *, why: str = "") -> None:
    """Note a state in which the job does not run: `Suspended`, `Succeeded` or `Failed`."""
    for busy in ("Running", "Restarting"):
        note(job, busy, message, now, true=False, why=why or type)
    note(job, type, message, now, why=why)
    if type != "Suspended":
        status_of(job).completion_time = now


def fail(job: KubeflowJob, message: str, now: datetime, cause: str) -> None:
    """mpi-operator gives the `cause` as the reason, where training-operator has only one reason."""
    halt(job, "Failed", message, now)
    if cause and follows_mpi_operator(job):
        status_of(job).conditions[-1].reason = cause


def update_status(job: KubeflowJob, jobset: JobSet | None, now: datetime) -> None:
    """Count the pods. Unless the job has ended or is suspended, also set its conditions."""
    if job.end and jobset is None:
        for counts in status_of(job).replica_statuses.values():
            counts.active = None
        return
    listed = jobset.status.replicated_jobs_status if jobset and jobset.status else []
    roles, counted, before = roles_of(job), {each.name: each for each in listed}, _started(job)
    status_of(job).replica_statuses = {role: _count(roles, role, counted) for role in roles.counts}
    if job.end:
        return
    if roles.has_succeeded([each.name for each in listed if each.succeeded]):
        halt(job, "Succeeded", f"{job.kind} {job.name} has succeeded", now)
    elif jobset and (failed := jobset.condition("Failed")) and failed.status == "True":
        leader = counted.get(replica_name(roles.leader or "", 0))
        fail(job, failed.message, now, "BackoffLimitExceeded" if leader and leader.failed else "")
    elif not job.spec.run_policy.suspend:
        _note_progress(roles, counted, now, lost_a_pod=_started(job) < before)


def _count(roles: Roles[Any], role: str, counted: _Counted) -> ReplicaStatus:
    names = (replica_name(role, index) for index in range(roles.counts[role]))
    pods = [counted[name] for name in names if name in counted]
    return ReplicaStatus(
        active=sum(each.active for each in pods) or None,
        succeeded=sum(each.succeeded for each in pods) or None,
        failed=sum(each.failed for each in pods) or None,
        selector=",".join(f"{k}={v}" for k, v in roles.role_labels(role).items()),
    )


def _started(job: KubeflowJob) -> int:
    counts = status_of(job).replica_statuses.values()
    return sum((each.active or 0) + (each.succeeded or 0) + (each.failed or 0) for each in counts)


def _note_progress(roles: Roles[Any], counted: _Counted, now: datetime, lost_a_pod: bool) -> None:
    job, up = roles.job, {name for name, each in counted.items() if each.ready or each.succeeded}
    runs = roles.runs(up)
    # An elastic job runs on without waiting for all of its pods.
    is_whole = len(up) == sum(roles.counts.values()) or getattr(job.spec, "elastic_policy", None)
    if holds(job, "Running") and (lost_a_pod or not runs):
        note(job, "Restarting", f"a pod of {job.kind} {job.name} is starting again", now)
    elif runs and (is_whole or not holds(job, "Restarting")):
        note(job, "Running", f"{job.kind} {job.name} is running", now)
