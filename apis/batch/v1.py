"""Kubernetes 1.34, batch/v1. Written by hack/generate_apis.py: do not edit."""

from typing import Annotated

from pydantic import Field

from trimtab.apis.core.v1 import ObjectReference, PodTemplateSpec
from trimtab.apis.markers import ListSet, Required
from trimtab.apis.meta.v1 import LabelSelector, ObjectMeta
from trimtab.apis.resource import Resource
from trimtab.apis.scalars import Time
from trimtab.apis.schema import Schema


class PodFailurePolicyOnExitCodesRequirement(Schema):
    container_name: str | None = None
    operator: Annotated[str, Required()] = ""
    values: Annotated[list[int], ListSet(), Required()] = Field(default_factory=list)


class PodFailurePolicyOnPodConditionsPattern(Schema):
    status: str = ""
    type: Annotated[str, Required()] = ""


class PodFailurePolicyRule(Schema):
    action: Annotated[str, Required()] = ""
    on_exit_codes: PodFailurePolicyOnExitCodesRequirement | None = None
    on_pod_conditions: list[PodFailurePolicyOnPodConditionsPattern] = Field(default_factory=list)


class PodFailurePolicy(Schema):
    rules: Annotated[list[PodFailurePolicyRule], Required()] = Field(default_factory=list)


class SuccessPolicyRule(Schema):
    succeeded_count: int | None = None
    succeeded_indexes: str | None = None


class SuccessPolicy(Schema):
    rules: Annotated[list[SuccessPolicyRule], Required()] = Field(default_factory=list)


class JobSpec(Schema):
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    completion_mode: str | None = None
    completions: int | None = None
    managed_by: str | None = None
    manual_selector: bool | None = None
    max_failed_indexes: int | None = None
    parallelism: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str | None = None
    selector: LabelSelector | None = None
    success_policy: SuccessPolicy | None = None
    suspend: bool | None = None
    template: Annotated[PodTemplateSpec, Required()] = Field(default_factory=PodTemplateSpec)
    ttl_seconds_after_finished: int | None = None


class JobTemplateSpec(Schema):
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)
    spec: JobSpec = Field(default_factory=JobSpec)


class CronJobSpec(Schema):
    concurrency_policy: str | None = None
    failed_jobs_history_limit: int | None = None
    job_template: Annotated[JobTemplateSpec, Required()] = Field(default_factory=JobTemplateSpec)
    schedule: Annotated[str, Required()] = ""
    starting_deadline_seconds: int | None = None
    successful_jobs_history_limit: int | None = None
    suspend: bool | None = None
    time_zone: str | None = None


class CronJobStatus(Schema):
    active: list[ObjectReference] = Field(default_factory=list)
    last_schedule_time: Time | None = None
    last_successful_time: Time | None = None


class CronJob(Resource, group="batch", version="v1", plural="cronjobs"):
    spec: CronJobSpec = Field(default_factory=CronJobSpec)
    status: CronJobStatus = Field(default_factory=CronJobStatus)


class JobCondition(Schema):
    last_probe_time: Time | None = None
    last_transition_time: Time | None = None
    message: str | None = None
    reason: str | None = None
    status: Annotated[str, Required()] = ""
    type: Annotated[str, Required()] = ""


class UncountedTerminatedPods(Schema):
    failed: Annotated[list[str], ListSet()] = Field(default_factory=list)
    succeeded: Annotated[list[str], ListSet()] = Field(default_factory=list)


class JobStatus(Schema):
    active: int | None = None
    completed_indexes: str | None = None
    completion_time: Time | None = None
    conditions: list[JobCondition] = Field(default_factory=list)
    failed: int | None = None
    failed_indexes: str | None = None
    ready: int | None = None
    start_time: Time | None = None
    succeeded: int | None = None
    terminating: int | None = None
    uncounted_terminated_pods: UncountedTerminatedPods | None = None


class Job(Resource, group="batch", version="v1", plural="jobs"):
    spec: JobSpec = Field(default_factory=JobSpec)
    status: JobStatus = Field(default_factory=JobStatus)
