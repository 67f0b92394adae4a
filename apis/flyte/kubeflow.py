"""The specs of `pytorch`, `tensorflow` and `mpi`. The `Flat` classes are type version 0."""

from collections.abc import Iterator
from typing import Annotated, Literal

from trimtab.apis.flyte.core import Resources
from trimtab.apis.flyte.message import Count, Message, or_number, within

RestartPolicy = Literal[
    "RESTART_POLICY_NEVER", "RESTART_POLICY_ON_FAILURE", "RESTART_POLICY_ALWAYS"
]
CleanPodPolicy = Literal["CLEANPOD_POLICY_NONE", "CLEANPOD_POLICY_RUNNING", "CLEANPOD_POLICY_ALL"]


class CommonReplicaSpec(Message):
    replicas: Count = 0
    image: str = ""
    resources: Resources | None = None
    restart_policy: Annotated[RestartPolicy, or_number(RestartPolicy)] = "RESTART_POLICY_NEVER"


class ReplicaSpec(CommonReplicaSpec):
    """The inherited fields are deprecated, and count only when `common` is not set."""

    common: CommonReplicaSpec | None = None


class MPIReplicaSpec(ReplicaSpec):
    command: list[str] = []


def in_effect(role: ReplicaSpec | None) -> CommonReplicaSpec:
    return (role.common or role) if role else CommonReplicaSpec()


def _count(field: str, role: ReplicaSpec | None, *bounds: int) -> Iterator[str]:
    path = f"{field}.common.replicas" if role and role.common else f"{field}.replicas"
    return within(path, in_effect(role).replicas, *bounds)


class RunPolicy(Message):
    clean_pod_policy: Annotated[CleanPodPolicy, or_number(CleanPodPolicy)] = "CLEANPOD_POLICY_NONE"
    ttl_seconds_after_finished: Count = 0
    active_deadline_seconds: Count = 0
    backoff_limit: Count = 0


class ElasticConfig(Message):
    rdzv_backend: str = ""
    min_replicas: Count = 0
    max_replicas: Count = 0
    nproc_per_node: Count = 0
    max_restarts: Count = 0

    def problems(self) -> Iterator[str]:
        if 0 < self.max_replicas < self.min_replicas:
            yield "minReplicas: must not be above maxReplicas"


def _enough_workers(elastic: ElasticConfig | None, workers: int) -> Iterator[str]:
    if elastic and 0 < workers < (elastic.min_replicas or elastic.max_replicas):
        yield f"elasticConfig.minReplicas: the job would wait for more than its {workers} workers"


class PyTorchTask(Message):
    worker_replicas: ReplicaSpec | None = None
    master_replicas: ReplicaSpec | None = None
    run_policy: RunPolicy | None = None
    elastic_config: ElasticConfig | None = None

    def problems(self) -> Iterator[str]:
        yield from _count("workerReplicas", self.worker_replicas, 1)
        yield from _enough_workers(self.elastic_config, in_effect(self.worker_replicas).replicas)


class TensorFlowTask(Message):
    worker_replicas: ReplicaSpec | None = None
    ps_replicas: ReplicaSpec | None = None
    chief_replicas: ReplicaSpec | None = None
    evaluator_replicas: ReplicaSpec | None = None
    run_policy: RunPolicy | None = None

    def problems(self) -> Iterator[str]:
        yield from _count("workerReplicas", self.worker_replicas, 1)
        yield from _count("chiefReplicas", self.chief_replicas, 0, 1)


class MPITask(Message):
    worker_replicas: MPIReplicaSpec | None = None
    launcher_replicas: MPIReplicaSpec | None = None
    run_policy: RunPolicy | None = None
    slots: Count = 0

    def problems(self) -> Iterator[str]:
        return _count("workerReplicas", self.worker_replicas, 1)


class FlatPyTorchTask(Message):
    workers: Count = 0
    elastic_config: ElasticConfig | None = None

    def problems(self) -> Iterator[str]:
        yield from within("workers", self.workers, 1)
        yield from _enough_workers(self.elastic_config, self.workers)

    def with_roles(self) -> PyTorchTask:
        workers = ReplicaSpec(replicas=self.workers)
        return PyTorchTask(worker_replicas=workers, elastic_config=self.elastic_config)


class FlatTensorFlowTask(Message):
    workers: Count = 0
    ps_replicas: Count = 0
    chief_replicas: Count = 0
    evaluator_replicas: Count = 0

    def problems(self) -> Iterator[str]:
        yield from within("workers", self.workers, 1)
        yield from within("chiefReplicas", self.chief_replicas, 0, 1)

    def with_roles(self) -> TensorFlowTask:
        return TensorFlowTask(
            worker_replicas=ReplicaSpec(replicas=self.workers),
            ps_replicas=ReplicaSpec(replicas=self.ps_replicas),
            chief_replicas=ReplicaSpec(replicas=self.chief_replicas),
            evaluator_replicas=ReplicaSpec(replicas=self.evaluator_replicas),
        )


class FlatMPITask(Message):
    num_workers: Count = 0
    num_launcher_replicas: Count = 0
    slots: Count = 0

    def problems(self) -> Iterator[str]:
        yield from within("numWorkers", self.num_workers, 1)
        yield from within("numLauncherReplicas", self.num_launcher_replicas, 0, 1)

    def with_roles(self) -> MPITask:
        return MPITask(worker_replicas=MPIReplicaSpec(replicas=self.num_workers), slots=self.slots)
