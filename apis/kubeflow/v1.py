"""kubeflow.org/v1, as of training-operator v1.9."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.apis import Column, Condition, LabelSelector, Quantity, Resource, ScalePaths, Schema
from trimtab.apis.autoscaling.v2 import MetricSpec
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.markers import FIXED, Rule
from trimtab.apis.scalars import Count, Time

GROUP = "kubeflow.org"
DEFAULT_CONTROLLER = f"{GROUP}/training-operator"
MPI_OPERATOR = f"{GROUP}/mpi-operator"
MULTIKUEUE = "kueue.x-k8s.io/multikueue"
LABEL_PREFIX = "training.kubeflow.org/"

COLUMNS = [Column("State", ".status.conditions[-1:].type")]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Manager = Literal[
    "kubeflow.org/training-operator", "kubeflow.org/mpi-operator", "kueue.x-k8s.io/multikueue"
]
CleanPodPolicy = Literal["All", "Running", "None", ""]
MPIImplementation = Literal["OpenMPI", "Intel", "MPICH"]
WrittenAs = Annotated[
    Literal["v1", "v2beta1"],
    Rule("self == oldSelf", message="a job keeps the version that it was created in"),
]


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

    @property
    def written_as(self) -> str:
        """The version that the job was created in, and whose meaning it has in every version."""
        return self.resource_type.version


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


class PyTorchJob(KubeflowJob, group=GROUP, version="v1", columns=COLUMNS, scale=_WORKERS):
    """A PyTorch run with the roles Master and Worker."""

    spec: PyTorchJobSpec


class TFJobSpec(JobSpec):
    tf_replica_specs: dict[str, ReplicaSpec]
    enable_dynamic_worker: bool | None = None
    success_policy: Literal["AllWorkers", ""] | None = None

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        return self.tf_replica_specs


class TFJob(KubeflowJob, group=GROUP, version="v1", columns=COLUMNS):
    """A TensorFlow run with the roles Chief, Worker, PS and Evaluator."""

    spec: TFJobSpec


class MPIJobSpec(JobSpec):
    """Has the fields of v1 and of v2beta1, so that either version can hold any job."""

    mpi_replica_specs: dict[str, ReplicaSpec]
    slots_per_worker: Count | None = None
    # The server fills this in from the version of the request that creates the job. A job that
    # was stored without the field gets the default of the stored version, which must stay v1.
    written_as: WrittenAs = "v1"
    # Only a job that is written as v1 may set these.
    main_container: str | None = None
    clean_pod_policy: CleanPodPolicy | None = None
    # Only a job that is written as v2beta1 may set these. They have no defaults, because the
    # server would add a default to a v1 job too.
    launcher_creation_policy: Literal["AtStartup", "WaitForWorkersReady", ""] | None = None
    mpi_implementation: MPIImplementation | None = None
    run_launcher_as_worker: bool | None = None
    ssh_auth_mount_path: str | None = None

    @property
    def replica_specs(self) -> dict[str, ReplicaSpec]:
        return self.mpi_replica_specs


class MPIJob(KubeflowJob, group=GROUP, version="v1", columns=COLUMNS):
    """An MPI run with the roles Launcher and Worker."""

    spec: MPIJobSpec

    @property
    def written_as(self) -> str:
        return self.spec.written_as
