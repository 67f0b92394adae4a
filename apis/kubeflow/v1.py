"""kubeflow.org/v1, as of training-operator v1.9."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.apis import Column, Condition, LabelSelector, Quantity, Resource, ScalePaths, Schema
from trimtab.apis.autoscaling.v2 import MetricSpec
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.markers import FIXED
from trimtab.apis.scalars import Count, Time

GROUP = "kubeflow.org"
DEFAULT_CONTROLLER = f"{GROUP}/training-operator"
LABEL_PREFIX = "training.kubeflow.org/"

_COLUMNS = [Column("State", ".status.conditions[-1:].type")]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Manager = Literal["kubeflow.org/training-operator", "kueue.x-k8s.io/multikueue"]
CleanPodPolicy = Literal["All", "Running", "None", ""]


class ReplicaSpec(Schema):
    """The pods of one role."""

    replicas: Count | None = None
    restart_policy: Literal["Always", "OnFailure", "Never", "ExitCode", ""] | None = None
    template: PodTemplateSpec = Field(default_factory=PodTemplateSpec)


class SchedulingPolicy(Schema):
    min_available: int | None = None
    min_resources: dict[str, Quantity] = {}
    priority_class: str | None = None
    queue: Annotated[str | None, FIXED] = None
    schedule_timeout_seconds: int | None = None


class RunPolicy(Schema):
    active_deadline_seconds: Annotated[int, Field(ge=0)] | None = None
    backoff_limit: Count | None = None
    clean_pod_policy: CleanPodPolicy | None = None
    managed_by: Annotated[_Manager | None, FIXED] = None
    scheduling_policy: SchedulingPolicy | None = None
    suspend: bool = False
    ttl_seconds_after_finished: Count | None = None


class JobCondition(Schema):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None
    last_update_time: Time | None = None


class ReplicaStatus(Schema):
    """Counts of pods."""

    active: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    selector: str | None = None
    label_selector: LabelSelector | None = None


class JobStatus(Schema):
    conditions: list[JobCondition] = []
    replica_statuses: dict[str, ReplicaStatus] = {}
    start_time: Time | None = None
    completion_time: Time | None = None
    last_reconcile_time: Time | None = None


class JobSpec(Schema):
    run_policy: RunPolicy = Field(default_factory=RunPolicy)

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        raise NotImplementedError


class KubeflowJob(Resource):
    """What the three kinds share."""

    spec: JobSpec
    status: JobStatus | None = None

    @property
    def end(self) -> Condition | None:
        """The condition `Succeeded` or `Failed`, once one is true."""
        return first_true(self, "Succeeded", "Failed")


class RendezvousSetting(Schema):
    key: str = ""
    value: str = ""


class ElasticPolicy(Schema):
    """Settings of torchrun. `metrics` are for an autoscaler."""

    min_replicas: Count | None = None
    max_replicas: Count | None = None
    max_restarts: Count | None = None
    n_proc_per_node: Count | None = None
    rdzv_backend: str | None = None
    rdzv_conf: list[RendezvousSetting] = []
    rdzv_host: str | None = None
    rdzv_id: str | None = None
    rdzv_port: _Port | None = None
    standalone: bool | None = None
    metrics: list[MetricSpec] = []


class PyTorchJobSpec(JobSpec):
    pytorch_replica_specs: dict[str, ReplicaSpec]
    elastic_policy: ElasticPolicy | None = None
    nproc_per_node: str | None = None

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        return self.pytorch_replica_specs


_WORKERS = ScalePaths(
    spec=".spec.pytorchReplicaSpecs.Worker.replicas",
    status=".status.replicaStatuses.Worker.active",
    selector=".status.replicaStatuses.Worker.selector",
)


class PyTorchJob(KubeflowJob, group=GROUP, version="v1", columns=_COLUMNS, scale=_WORKERS):
    """A PyTorch run with the roles Master and Worker."""

    spec: PyTorchJobSpec


class TFJobSpec(JobSpec):
    tf_replica_specs: dict[str, ReplicaSpec]
    enable_dynamic_worker: bool | None = None
    success_policy: Literal["AllWorkers", ""] | None = None

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        return self.tf_replica_specs


class TFJob(KubeflowJob, group=GROUP, version="v1", columns=_COLUMNS):
    """A TensorFlow run with the roles Chief, Worker, PS and Evaluator."""

    spec: TFJobSpec


class MPIJobSpec(JobSpec):
    mpi_replica_specs: dict[str, ReplicaSpec]
    slots_per_worker: Count | None = None
    main_container: str | None = None
    clean_pod_policy: CleanPodPolicy | None = None

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        return self.mpi_replica_specs


class MPIJob(KubeflowJob, group=GROUP, version="v1", columns=_COLUMNS):
    """An MPI run with the roles Launcher and Worker."""

    spec: MPIJobSpec
