"""trainer.kubeflow.org/v1alpha1, as of Kubeflow Trainer v2.3."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from trimtab.apis import Column, Condition, ListMap, ObjectMeta, Resource, Rule, Schema, Time
from trimtab.apis.conditions import first_true
from trimtab.apis.core import v1 as core
from trimtab.apis.history.v1 import History
from trimtab.apis.jobset.v1alpha2 import JobSetSpec
from trimtab.apis.markers import FIXED
from trimtab.apis.scalars import Positive
from trimtab.apis.volcano.v1beta1 import NetworkTopology

GROUP = "trainer.kubeflow.org"
DEFAULT_CONTROLLER = f"{GROUP}/trainjob-controller"
# On a replicated job's template: `trainer`, `dataset-initializer` or `model-initializer`.
ANCESTOR_LABEL = f"{GROUP}/trainjob-ancestor-step"

_BY_NAME = ListMap("name")
_Name = Annotated[str, Field(min_length=1, max_length=253)]
_Manager = Literal["trainer.kubeflow.org/trainjob-controller", "kueue.x-k8s.io/multikueue"]
_Env = Annotated[list[core.EnvVar], _BY_NAME, Field(max_length=128)]
_Words = Annotated[list[Annotated[str, Field(max_length=2**20)]], Field(max_length=128)]


class EnvInjectionTarget(Schema):
    job_name: _Name
    container_names: list[Annotated[str, Field(max_length=63)]] = Field(min_length=1, max_length=8)


class EnvInjection(Schema):
    """Further containers, such as init containers and sidecars, that get the `PET_` variables."""

    targets: Annotated[list[EnvInjectionTarget], ListMap("jobName"), Field(max_length=16)] = []


class TorchPolicy(Schema):
    """Present, even if empty, to give the pods what torchrun needs."""

    env_injection: EnvInjection | None = None


class JAXPolicy(Schema):
    """Present, even if empty, for JAX."""


class XGBoostPolicy(Schema):
    """Present, even if empty, to give the pods what XGBoost's tracker needs."""


class MPIPolicy(Schema):
    num_proc_per_node: Positive = 1
    mpi_implementation: Literal["OpenMPI", ""] = "OpenMPI"
    ssh_auth_mount_path: str = Field(default="/root/.ssh", max_length=4096)
    run_launcher_as_node: bool = False


class FluxPolicy(Schema):
    num_proc_per_node: Positive = 1


_FRAMEWORKS = ("torch", "mpi", "jax", "xgboost", "flux")
_ONE_FRAMEWORK = Rule(
    f"[{', '.join(f'has(self.{name})' for name in _FRAMEWORKS)}].filter(x, x).size() <= 1",
    message=f"set at most one of {', '.join(_FRAMEWORKS)}",
)


class MLPolicy(Schema, rules=[_ONE_FRAMEWORK]):
    """How many pods train, and for which framework they are set up."""

    num_nodes: Positive | None = None
    torch: TorchPolicy | None = None
    mpi: MPIPolicy | None = None
    jax: JAXPolicy | None = None
    xgboost: XGBoostPolicy | None = None
    flux: FluxPolicy | None = None

    @property
    def frameworks(self) -> list[str]:
        return [name for name in _FRAMEWORKS if getattr(self, name) is not None]

    @model_validator(mode="after")
    def _has_one_framework(self) -> Self:
        if len(self.frameworks) > 1:
            raise ValueError(_ONE_FRAMEWORK.message)
        return self


class CoschedulingPolicy(Schema):
    schedule_timeout_seconds: int = 60


class VolcanoPolicy(Schema):
    network_topology: NetworkTopology | None = None


class PodGroupPolicy(Schema):
    """The gang scheduler that starts all pods or none."""

    coscheduling: CoschedulingPolicy | None = None
    volcano: VolcanoPolicy | None = None


class JobSetTemplate(Schema):
    metadata: ObjectMeta = Field(default_factory=ObjectMeta)
    spec: JobSetSpec = Field(default_factory=JobSetSpec)


class TrainingRuntimeSpec(Schema):
    ml_policy: MLPolicy | None = None
    pod_group_policy: PodGroupPolicy | None = None
    template: JobSetTemplate = Field(default_factory=JobSetTemplate)


class TrainingRuntime(Resource, group=GROUP, version="v1alpha1"):
    """A template for the TrainJobs of one namespace."""

    spec: TrainingRuntimeSpec


class ClusterTrainingRuntime(Resource, group=GROUP, version="v1alpha1", namespaced=False):
    """A template for the TrainJobs of any namespace."""

    spec: TrainingRuntimeSpec


AnyRuntime: TypeAlias = TrainingRuntime | ClusterTrainingRuntime


class RuntimeRef(Schema):
    name: _Name
    api_group: str = Field(default=GROUP, max_length=253)
    kind: str = Field(default="ClusterTrainingRuntime", max_length=253)


class Trainer(Schema):
    """What replaces, or for `env` adds to, the runtime's container named `node`."""

    image: str | None = Field(default=None, max_length=500)
    command: _Words = []
    args: _Words = []
    env: _Env = []
    num_nodes: Positive | None = None
    num_proc_per_node: Positive | None = None
    resources_per_node: core.ResourceRequirements | None = None


URI = "^([A-Za-z][-A-Za-z0-9+.]*://.+)?$"
# A rule and not a pattern, because the models must still read jobs that were stored without it.
URI_RULE = Rule(f"self.matches('{URI}')", message="must be empty or a URI, such as hf://owner/name")


class InitializerSource(Schema):
    storage_uri: Annotated[str | None, Field(max_length=2048), URI_RULE] = None
    env: _Env = []
    secret_ref: core.LocalObjectReference | None = None


class Initializer(Schema):
    """Settings for the runtime's dataset and model initializers."""

    dataset: InitializerSource | None = None
    model: InitializerSource | None = None


class ContainerPatch(Schema):
    name: _Name
    env: _Env = []
    volume_mounts: Annotated[list[core.VolumeMount], _BY_NAME, Field(max_length=128)] = []
    security_context: core.SecurityContext | None = None


_ContainerPatches = Annotated[list[ContainerPatch], _BY_NAME, Field(max_length=64), FIXED]


class PodSpecPatch(Schema):
    node_selector: dict[str, str] = {}
    affinity: core.Affinity | None = None
    tolerations: list[core.Toleration] = Field(default=[], max_length=128)
    scheduling_gates: Annotated[list[core.PodSchedulingGate], _BY_NAME, Field(max_length=16)] = []
    service_account_name: Annotated[str | None, Field(max_length=253), FIXED] = None
    volumes: Annotated[list[core.Volume], _BY_NAME, Field(max_length=128), FIXED] = []
    image_pull_secrets: Annotated[list[core.LocalObjectReference], Field(max_length=64), FIXED] = []
    security_context: Annotated[core.PodSecurityContext | None, FIXED] = None
    termination_grace_period_seconds: Annotated[int | None, Field(ge=0), FIXED] = None
    containers: _ContainerPatches = []
    init_containers: _ContainerPatches = []


class PodTemplatePatch(Schema):
    metadata: ObjectMeta | None = None
    spec: PodSpecPatch | None = None


class JobSpecPatch(Schema):
    template: PodTemplatePatch | None = None


class JobTemplatePatch(Schema):
    metadata: ObjectMeta | None = None
    spec: JobSpecPatch | None = None


class ReplicatedJobPatch(Schema):
    name: _Name
    template: JobTemplatePatch | None = None


class JobSetSpecPatch(Schema):
    replicated_jobs: Annotated[list[ReplicatedJobPatch], _BY_NAME, Field(max_length=100)] = []


class JobSetTemplatePatch(Schema):
    metadata: ObjectMeta | None = None
    spec: JobSetSpecPatch | None = None


class TrainingRuntimeSpecPatch(Schema):
    template: JobSetTemplatePatch | None = None


class RuntimePatch(Schema):
    manager: _Name
    time: Time | None = None
    training_runtime_spec: TrainingRuntimeSpecPatch | None = None


class TrainJobSpec(Schema):
    runtime_ref: Annotated[RuntimeRef, FIXED]
    trainer: Annotated[Trainer | None, FIXED] = None
    initializer: Annotated[Initializer | None, FIXED] = None
    runtime_patches: Annotated[list[RuntimePatch], ListMap("manager"), Field(max_length=16)] = []
    suspend: bool = False
    active_deadline_seconds: Annotated[int | None, Field(ge=1), FIXED] = None
    managed_by: Annotated[_Manager, FIXED] = "trainer.kubeflow.org/trainjob-controller"


class JobStatus(Schema):
    """Counts of Jobs, not of pods."""

    name: _Name
    ready: int = Field(ge=0)
    succeeded: int = Field(ge=0)
    failed: int = Field(ge=0)
    active: int = Field(ge=0)
    suspended: int = Field(ge=0)


class Metric(Schema):
    name: str = Field(min_length=1, max_length=64)
    value: str = Field(min_length=1, max_length=64)


class TrainerStatus(Schema):
    last_updated_time: Time
    progress_percentage: int | None = Field(default=None, ge=0, le=100)
    estimated_remaining_seconds: int | None = Field(default=None, ge=0)
    metrics: list[Metric] = Field(default=[], max_length=256)


class TrainJobStatus(Schema):
    conditions: list[Condition] = Field(default=[], max_length=8)
    jobs_status: Annotated[list[JobStatus], _BY_NAME, Field(max_length=100)] = []
    trainer_status: TrainerStatus | None = None
    history: History | None = Field(default=None, description="By milliseconds since creation.")


_NAME_RULE = Rule(
    "size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
    message="metadata.name must be a DNS label: at most 63 of a-z, 0-9 and -, a letter first",
)
# The column shows the true condition, because the last one of a resumed job is a false `Suspended`.
_COLUMNS = [Column("State", '.status.conditions[?(@.status=="True")].type')]


class TrainJob(Resource, group=GROUP, version="v1alpha1", rules=[_NAME_RULE], columns=_COLUMNS):
    """One training run, made from a runtime."""

    spec: TrainJobSpec
    status: TrainJobStatus | None = None

    @property
    def end(self) -> Condition | None:
        """The condition `Complete` or `Failed`, once one is true."""
        # `has_condition` would forget the end if the spec changed afterwards.
        return first_true(self, "Complete", "Failed")
