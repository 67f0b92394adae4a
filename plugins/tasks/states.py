"""Reads an attempt's state from its workload's status, any part of which may be missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from trimtab.apis import Condition, Resource
from trimtab.apis.batch.v1 import Job
from trimtab.apis.conditions import first_true
from trimtab.apis.dask.v1 import DaskJob
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import KubeflowJob, MPIJob, PyTorchJob, TFJob
from trimtab.apis.ray.v1 import RayJob, RayJobStatus
from trimtab.apis.spark.v1beta2 import ApplicationState, SparkApplication
from trimtab.apis.task.v1alpha1 import Failure, Phase

OPERATORS: Mapping[str, type[Resource]] = {
    "ray": RayJob,
    "dask": DaskJob,
    "spark": SparkApplication,
}
KINDS: list[type[Resource]] = [Job, JobSet, PyTorchJob, TFJob, MPIJob, *OPERATORS.values()]
INVALID = "InvalidSpec"
LONGEST_MESSAGE = 2048


@dataclass(frozen=True)
class State:
    phase: Phase
    message: str = ""
    failure: Failure | None = None
    is_held: bool = False
    """A queue or a user has suspended the workload."""
    is_refused: bool = False
    """The API server refuses the workload's pods, and `message` says why."""


def users_fault(reason: str, message: str, *, permanent: bool = False) -> State:
    text = message[:LONGEST_MESSAGE]
    failure = Failure(kind="User", reason=reason, message=text, permanent=permanent)
    return State("Failed", text, failure)


def systems_fault(reason: str, message: str, *, permanent: bool = False) -> State:
    state = users_fault(reason, message, permanent=permanent)
    assert state.failure
    state.failure.kind = "System"
    return state


_HELD = State("Queued", "a queue or a user has suspended the workload", is_held=True)
# With these reasons, KubeRay has lost track of its submitter or of the Ray cluster.
_RAYS_OWN_FAULTS = (
    "JobDeploymentStatusTransitionGracePeriodExceeded",
    "JobStatusCheckTimeoutExceeded",
)
UNNOTICED = State("Queued", "no operator has looked at the workload yet")


@singledispatch
def state_of(workload: Resource) -> State:
    raise TypeError(f"a {workload.kind} cannot run a Task")


def _failed(end: Condition, *, is_invalid: bool = False) -> State:
    reason = INVALID if is_invalid else end.reason or "Failed"
    return users_fault(reason, end.message or reason, permanent=is_invalid)


def _unknown(source: str, stage: object) -> State:
    """A state that is not known neither ends an attempt nor shows that it runs."""
    return State("Initializing", f"{source} reports the state {stage}")


@state_of.register
def _job(job: Job) -> State:
    if end := first_true(job, "Failed", "Complete"):
        if end.reason == "PodFailurePolicy":
            return systems_fault("Unreachable", end.message)
        return State("Succeeded") if end.type == "Complete" else _failed(end)
    return _HELD if job.spec.suspend else State("Running" if job.status.active else "Initializing")


@state_of.register
def _jobset(jobset: JobSet) -> State:
    if end := first_true(jobset, "Failed", "Completed"):
        if end.type == "Completed":
            return State("Succeeded")
        return _failed(end, is_invalid=end.reason == "InvalidJobSet")
    if jobset.spec.suspend or first_true(jobset, "Suspended"):
        return _HELD
    if (status := jobset.status) is None:
        return State("Initializing")
    jobs = [e.active + e.ready + e.succeeded + e.failed for e in status.replicated_jobs_status]
    has_begun = any(e.status == "True" and e.type != "Blocked" for e in status.conditions)
    runs = any(jobs) or status.restarts or has_begun
    return State("Running" if runs else "Initializing")


@state_of.register
def _kubeflow_job(job: KubeflowJob) -> State:
    if end := job.end:
        if end.type == "Succeeded":
            return State("Succeeded")
        return _failed(end, is_invalid=end.reason.endswith("FailedValidation"))
    if job.spec.run_policy.suspend or first_true(job, "Suspended"):
        return _HELD
    if first_true(job, "Running", "Restarting"):
        return State("Running")
    is_noticed = job.status and (job.status.start_time or job.status.conditions)
    return State("Queued") if is_noticed else UNNOTICED


@state_of.register
def _ray_job(job: RayJob) -> State:
    status = job.status or RayJobStatus()
    stage = status.job_status or status.job_deployment_status
    message = status.message or f"the Ray job is {stage}"
    match status.job_deployment_status:
        case "Complete":
            # KubeRay before 1.1 calls every end Complete. Later versions do so for a stopped job.
            is_bad = status.job_status in ("FAILED", "STOPPED")
            return users_fault("AppFailed", message) if is_bad else State("Succeeded")
        case "Failed" if status.reason in _RAYS_OWN_FAULTS:
            return systems_fault(status.reason, message)
        case "Failed":
            return users_fault(status.reason or "AppFailed", message)
        case "ValidationFailed":
            return users_fault(INVALID, message, permanent=True)
        case "Suspending" | "Suspended":
            return _HELD
        case "":
            return _HELD if job.spec.suspend else UNNOTICED
        case "Initializing" | "Waiting" | "Retrying":
            return State("Initializing")
        case "Running" if status.job_status == "PENDING":
            return State("Initializing", status.message or "")
        case "Running":
            return State("Running")
    return _unknown("KubeRay", status.job_deployment_status)


@state_of.register
def _dask_job(job: DaskJob) -> State:
    match stage := job.status.job_status if job.status else "":
        case "" | "JobCreated" | "ClusterCreated":
            return State("Initializing")
        case "Successful":
            return State("Succeeded")
        case "Failed":
            return users_fault("Failed", "the Dask job's runner failed")
        case "Running":
            return State("Running")
    return _unknown("the Dask operator", stage)


@state_of.register
def _spark_application(application: SparkApplication) -> State:
    given = application.status.application_state if application.status else ApplicationState()
    match given.state:
        case "":
            return UNNOTICED
        case "SUBMITTED" | "PENDING_SUBMISSION" | "RESUMING" | "INVALIDATING":
            return State("Initializing")
        case "SUSPENDING" | "SUSPENDED":
            return _HELD
        case "COMPLETED":
            return State("Succeeded")
        # The operator submits it again, and says FAILED once it has no tries left.
        case "SUBMISSION_FAILED" | "PENDING_RERUN":
            return State("Initializing", (given.error_message or "")[:LONGEST_MESSAGE])
        case "FAILED":
            return users_fault("Failed", given.error_message or "the application is FAILED")
        case "RUNNING" | "SUCCEEDING" | "FAILING":
            return State("Running")
    return _unknown("the Spark operator", given.state)


def state_of_run(state: Mapping[str, Any]) -> State:
    """The attempt's state, given the `state` of a Databricks run."""
    stage, result = state.get("life_cycle_state"), state.get("result_state")
    message = str(state.get("state_message") or "")
    why = message or f"the run ended as {result or stage}"
    match stage:
        case "QUEUED" | "BLOCKED" | None:
            return State("Queued", str(state.get("queue_reason") or message))
        case "PENDING" | "WAITING_FOR_RETRY":
            return State("Initializing", message)
        # The run was skipped only because others were active, which may be over by the next try.
        case "SKIPPED" | "TERMINATED" if result == "MAXIMUM_CONCURRENT_RUNS_REACHED":
            return systems_fault("RunSkipped", why)
        case "SKIPPED":
            return users_fault("RunSkipped", why, permanent=True)
        # A run ends in INTERNAL_ERROR also when a task of it has failed.
        case "TERMINATED" | "INTERNAL_ERROR" if result == "FAILED":
            return users_fault("RunFailed", why)
        case "INTERNAL_ERROR":
            return systems_fault("RunInternalError", why)
        case "TERMINATED" if result in ("SUCCESS", "SUCCESS_WITH_FAILURES"):
            return State("Succeeded")
        case "TERMINATED":
            return users_fault("RunTerminated", why, permanent=True)
        case "RUNNING" | "TERMINATING":
            return State("Running", message)
    return _unknown("Databricks", stage)
