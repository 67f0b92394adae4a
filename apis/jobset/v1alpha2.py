"""jobset.x-k8s.io/v1alpha2, as of JobSet v0.12."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.apis import Column, Condition, ListMap, Resource, Rule, Schema
from trimtab.apis.batch.v1 import JobTemplateSpec
from trimtab.apis.core.v1 import PersistentVolumeClaim
from trimtab.apis.markers import immutable, unchanged

DEFAULT_CONTROLLER = "jobset.sigs.k8s.io/jobset-controller"
# Jobs and their pods carry keys with this prefix, both as labels and as annotations.
LABEL_PREFIX = "jobset.sigs.k8s.io/"
NAME_LABEL = f"{LABEL_PREFIX}jobset-name"
RESTART_LABEL = f"{LABEL_PREFIX}restart-attempt"
JOB_RESTART_LABEL = f"{LABEL_PREFIX}job-restart-attempt"
# With an action that restarts one Job, the status counts for each of at most this many replicas.
MOST_RESTARTED_ALONE = 1024


class DependsOn(Schema):
    name: str
    status: Literal["Ready", "Complete"]


class ReplicatedJob(Schema):
    """`replicas` Jobs made from one template."""

    name: str
    template: JobTemplateSpec
    replicas: int = Field(default=1, ge=0)
    group_name: str = "default"
    depends_on: Annotated[list[DependsOn], ListMap("name")] = Field(default=[], max_length=5)


class Network(Schema):
    """How pods find each other by name. Both switches are on unless set to false."""

    enable_dns_hostnames: Annotated[bool | None, Field(alias="enableDNSHostnames")] = None
    publish_not_ready_addresses: bool | None = None
    subdomain: str | None = None


class SuccessPolicy(Schema):
    """Which Jobs must succeed. No targets means all replicated jobs."""

    operator: Literal["All", "Any"]
    target_replicated_jobs: list[str] = []


class FailurePolicyRule(Schema):
    """An action for the failed Jobs that all three lists accept. An empty list accepts any."""

    action: Literal[
        "FailJobSet",
        "RestartJobSet",
        "RestartJobSetAndIgnoreMaxRestarts",
        "RestartJob",
        "RestartJobAndIgnoreMaxRestarts",
    ]
    name: str | None = None
    on_job_failure_reasons: list[str] = []
    on_job_failure_message_patterns: list[str] = []
    target_replicated_jobs: list[str] = []

    @property
    def restarts_one_job(self) -> bool:
        return self.action in ("RestartJob", "RestartJobAndIgnoreMaxRestarts")


class FailurePolicy(Schema):
    """What a failed Job causes. The first matching rule decides; with none, a restart."""

    max_restarts: int | None = None
    restart_strategy: Literal["Recreate", "BlockingRecreate", "InPlaceRestart"] = "Recreate"
    rules: list[FailurePolicyRule] = []


class StartupPolicy(Schema):
    startup_policy_order: Literal["AnyOrder", "InOrder"]


class Coordinator(Schema):
    """The pod whose address every Job and pod is given in a label."""

    replicated_job: str
    job_index: int | None = None
    pod_index: int | None = None


class VolumeRetentionPolicy(Schema):
    when_deleted: Literal["Delete", "Retain"] = "Delete"


class VolumeClaimPolicy(Schema):
    templates: list[PersistentVolumeClaim] = Field(default=[], max_length=50)
    retention_policy: VolumeRetentionPolicy | None = None


class JobSetSpec(Schema):
    replicated_jobs: Annotated[list[ReplicatedJob], ListMap("name")] = []
    network: Network | None = None
    success_policy: SuccessPolicy | None = None
    failure_policy: FailurePolicy | None = None
    startup_policy: StartupPolicy | None = None
    coordinator: Coordinator | None = None
    volume_claim_policies: list[VolumeClaimPolicy] = Field(default=[], max_length=50)
    suspend: bool | None = None
    managed_by: str | None = None
    ttl_seconds_after_finished: int | None = Field(default=None, ge=0)


class ReplicatedJobStatus(Schema):
    """Counts of Jobs, not of pods."""

    name: str
    ready: int
    succeeded: int
    failed: int
    active: int
    suspended: int
    job_restarts: list[int] = Field(default_factory=list, max_length=MOST_RESTARTED_ALONE)
    job_restarts_count_towards_max: list[int] = Field(
        default_factory=list, max_length=MOST_RESTARTED_ALONE
    )


class JobSetStatus(Schema):
    conditions: list[Condition] = []
    restarts: int | None = None
    restarts_count_towards_max: int | None = None
    terminal_state: str | None = None
    replicated_jobs_status: Annotated[list[ReplicatedJobStatus], ListMap("name")] = []
    current_in_place_restart_attempt: int | None = Field(default=None, ge=0)
    previous_in_place_restart_attempt: int | None = Field(default=None, ge=0)


_POLICIES = ("successPolicy", "failurePolicy", "startupPolicy")
_FIXED = ("network", *_POLICIES, "coordinator", "volumeClaimPolicies", "managedBy")
# The rules are on JobSet and not on JobSetSpec, so that a runtime's template stays free to change.
_RULES = [
    *(immutable(f"spec.{field}") for field in _FIXED),
    Rule(
        "[self.spec, oldSelf.spec].exists(s, has(s.suspend) && s.suspend) || "
        + unchanged("spec.replicatedJobs"),
        message="spec.replicatedJobs can change only while the JobSet is suspended",
    ),
]
_COLUMNS = [
    Column("TerminalState", ".status.terminalState"),
    Column("Restarts", ".status.restarts"),
    Column("Completed", '.status.conditions[?(@.type=="Completed")].status'),
    Column("Suspended", ".spec.suspend"),
]


class JobSet(Resource, group="jobset.x-k8s.io", version="v1alpha2", rules=_RULES, columns=_COLUMNS):
    """Jobs that run, restart and end together."""

    spec: JobSetSpec
    status: JobSetStatus | None = None

    @property
    def subdomain(self) -> str:
        """The name of the headless Service under which the pods are found."""
        return (self.spec.network and self.spec.network.subdomain) or self.name

    @property
    def starts_in_order(self) -> bool:
        policy = self.spec.startup_policy
        return policy is not None and policy.startup_policy_order == "InOrder"

    @property
    def may_restart_one_job(self) -> bool:
        policy = self.spec.failure_policy
        return policy is not None and any(each.restarts_one_job for each in policy.rules)

    def job_name(self, replicated_job: str, job_index: int) -> str:
        return f"{self.name}-{replicated_job}-{job_index}"

    def pod_address(self, replicated_job: str, job_index: int, pod_index: int) -> str:
        return f"{self.job_name(replicated_job, job_index)}-{pod_index}.{self.subdomain}"

    @property
    def coordinator_address(self) -> str | None:
        pod = self.spec.coordinator
        if pod is None:
            return None
        return self.pod_address(pod.replicated_job, pod.job_index or 0, pod.pod_index or 0)
