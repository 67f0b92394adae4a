"""The pods of a job, role by role, and what each kind of job says about them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from trimtab.apis import ObjectMeta, Resource, Schema
from trimtab.apis.core.v1 import (
    Container,
    PodSpec,
    PodTemplateSpec,
    Service,
    ServicePort,
    ServiceSpec,
)
from trimtab.apis.jobset.validation import LABEL_RULE, is_label
from trimtab.apis.kubeflow.v1 import (
    DEFAULT_CONTROLLER,
    LABEL_PREFIX,
    MULTIKUEUE,
    KubeflowJob,
    ReplicaSpec,
)
from trimtab.runtimes.containers import open_port
from trimtab.runtimes.sizes import ALL_CHILDREN

J = TypeVar("J", bound=KubeflowJob)
S = TypeVar("S", bound=Schema)

WORKER = "Worker"
ROLE_LABEL, INDEX_LABEL = f"{LABEL_PREFIX}job-role", f"{LABEL_PREFIX}replica-index"
_MOST_PODS = 1000


@dataclass
class Replica:
    """One pod. Its lists of variables, volumes and so on are its own; their items are shared."""

    role: str
    index: int
    host: str
    restart_policy: str
    template: PodTemplateSpec

    @property
    def name(self) -> str:
        return replica_name(self.role, self.index)

    @property
    def pod(self) -> PodSpec:
        return self.template.spec

    def container(self, name: str | None) -> Container:
        """The container with this name, or else the pod's first container."""
        return _container(self.pod, name)

    def named_port(self, container: str, name: str, default: int) -> int:
        """The number of the port `name`. If the container has no such port, `default` is opened."""
        main = self.container(container)
        if given := next((each for each in main.ports if each.name == name), None):
            return given.container_port
        open_port(main, default, name)
        return default


class Roles(Generic[J]):
    """The base class for what differs between PyTorchJob, TFJob and MPIJob."""

    field: ClassVar[str]
    """The field of `spec` that holds the roles."""
    names: ClassVar[Sequence[str]]
    leaders: ClassVar[Sequence[str]]
    """The roles that have a single pod, and whose end is the end of the job."""
    container: ClassVar[str | None]
    """The container that each pod must have."""
    restart_policy: ClassVar[str] = "Never"
    default_workers: ClassVar[int] = 1
    controller: ClassVar[str] = DEFAULT_CONTROLLER
    """How `runPolicy.managedBy` names the operator that trimtab stands in for."""

    def __init__(self, job: J) -> None:
        self.job = job
        # As for training-operator, the case of a role's name does not matter.
        spelled = {name.lower(): name for name in self.names}
        given = job.spec.replica_specs
        self.specs = {spelled.get(role.lower(), role): spec for role, spec in given.items()}
        self.counts = {r: self._count(r, self.specs[r]) for r in self.names if r in self.specs}

    @property
    def leader(self) -> str | None:
        return next((role for role in self.leaders if self.counts.get(role)), None)

    @property
    def operator(self) -> str:
        return f"{self.job.kind.lower()}-controller"

    def host(self, role: str, index: int) -> str:
        return f"{self.job.name}-{replica_name(role, index)}"

    def job_labels(self) -> dict[str, str]:
        return {
            f"{LABEL_PREFIX}job-name": self.job.name,
            f"{LABEL_PREFIX}operator-name": self.operator,
        }

    def role_labels(self, role: str) -> dict[str, str]:
        return self.job_labels() | {f"{LABEL_PREFIX}replica-type": role.lower()}

    def pod_labels(self, replica: Replica) -> dict[str, str]:
        labels = self.role_labels(replica.role) | {INDEX_LABEL: str(replica.index)}
        if (replica.role, replica.index) == (self.leader or WORKER, 0):
            labels[ROLE_LABEL] = "master"
        return labels

    def restart_policy_of(self, role: str) -> str:
        return self.specs[role].restart_policy or self.restart_policy

    def retries(self, replica: Replica) -> int | None:
        """How often the pod may fail before the job does. `None` sets no limit."""
        return 0 if replica.restart_policy == "Never" else self.job.spec.run_policy.backoff_limit

    def replicas(self) -> list[Replica]:
        made = []
        for role, count in self.counts.items():
            restart_policy = self.restart_policy_of(role)
            for index in range(count):
                template = _own_copy(self.specs[role].template)
                made.append(Replica(role, index, self.host(role, index), restart_policy, template))
        return made

    def problems(self) -> Iterator[str]:
        """Why the job cannot run. Each problem starts with the path of a field."""
        yield from name_problems(self.job)
        if self.job.spec.run_policy.managed_by not in (None, self.controller, MULTIKUEUE):
            yield f"spec.runPolicy.managedBy: must be {self.controller} or {MULTIKUEUE}"
        if len(self.specs) < len(self.job.spec.replica_specs):
            yield f"spec.{self.field}: names a role twice"
        if not any(self.counts.values()):
            yield f"spec.{self.field}: needs at least one pod"
        if sum(self.counts.values()) > _MOST_PODS:
            operator = self.controller.rpartition("/")[2]
            yield f"spec.{self.field}: more than {_MOST_PODS} pods need {operator}"
        else:
            what = f"spec.{self.field}: all pods together"
            yield from ALL_CHILDREN.problems(what, self.copies())
        for role, spec in self.specs.items():
            for problem in self._role_problems(role, spec):
                yield f"spec.{self.field}.{role}{problem}"

    def conflicts(self) -> Iterator[str]:
        """What a container sets, that cannot stand beside what the job gives its pods.

        Call this only for a job that has no `problems`.
        """
        return iter(())

    def ignored(self) -> Iterator[str]:
        """The settings that have no effect, although they are valid."""
        if self.job.spec.run_policy.scheduling_policy:
            yield (
                "spec.runPolicy.schedulingPolicy: no PodGroup is made, so a gang scheduler will "
                "not see it; only a queue such as Kueue reads it"
            )
        for role in self.counts:
            own, used = self.specs[role].template.spec.restart_policy, self.restart_policy_of(role)
            if own not in (None, used):
                path = f"spec.{self.field}.{role}"
                yield f"{path}.template.spec.restartPolicy: {path}.restartPolicy, {used}, decides"

    def main(self, role: str) -> tuple[str, Container]:
        """The path and the template of the container that does the role's work."""
        pod = self.specs[role].template.spec
        main = _container(pod, self.container)
        index = [each.name for each in pod.containers].index(main.name)
        return f"spec.{self.field}.{role}.template.spec.containers[{index}]", main

    @cached_property
    def has_conflicts(self) -> bool:
        return any(self.conflicts())

    def copies(self) -> Iterator[tuple[Any, int]]:
        """Each value that is copied into many pods or containers, and the number of its copies."""
        return ((self.specs[role].template, count) for role, count in self.counts.items())

    def set_up(self, replicas: Sequence[Replica]) -> list[Resource]:
        """Give the pods what their framework needs. Returns any further objects to create."""
        raise NotImplementedError

    def services(self, replicas: Sequence[Replica]) -> list[Service]:
        """The Services that give the pods their names."""
        return [self._service(each) for each in replicas]

    def held_back(self, ready: Collection[str]) -> Collection[str]:
        """The names of the replicas that must not be made yet, given those that are ready."""
        return ()

    def runs(self, up: Collection[str]) -> bool:
        """Whether the job runs, given the replicas that are ready or have succeeded."""
        return replica_name(self.leader, 0) in up if self.leader else bool(up)

    def has_succeeded(self, succeeded: Collection[str]) -> bool:
        """Whether the job has succeeded, given the names of the replicas that have succeeded."""
        if self.leader:
            return replica_name(self.leader, 0) in succeeded
        workers = range(self.counts.get(WORKER, 0))
        return bool(workers) and all(replica_name(WORKER, i) in succeeded for i in workers)

    def _service(self, replica: Replica) -> Service:
        job, labels = self.job, self.pod_labels(replica)
        labels.pop(ROLE_LABEL, None)
        ports = [
            ServicePort(name=port.name, port=port.container_port)
            for container in replica.pod.containers
            for port in container.ports
            if port.name == f"{job.kind.lower()}-port"
        ]
        # A pod must find itself and its peers before any of them is ready.
        spec = ServiceSpec(
            cluster_ip="None", selector=labels, ports=ports[:1], publish_not_ready_addresses=True
        )
        metadata = ObjectMeta(name=replica.host, namespace=job.metadata.namespace, labels=labels)
        return Service(metadata=metadata, spec=spec)

    def _count(self, role: str, spec: ReplicaSpec) -> int:
        default = self.default_workers if role == WORKER else 1
        return default if spec.replicas is None else spec.replicas

    def _role_problems(self, role: str, spec: ReplicaSpec) -> Iterator[str]:
        containers = spec.template.spec.containers
        if role not in self.names:
            yield f": the roles are {', '.join(self.names)}"
        elif role in self.leaders and self.counts[role] != 1:
            yield ".replicas: must be 1"
        if not containers:
            yield ".template.spec.containers: must not be empty"
        elif self.container and self.container not in [each.name for each in containers]:
            yield f".template.spec.containers: one must be named {self.container!r}"
        for index, container in enumerate(containers):
            if not container.image:
                yield f".template.spec.containers[{index}].image: must be set"


def _container(pod: PodSpec, name: str | None) -> Container:
    return next((each for each in pod.containers if each.name == name), pod.containers[0])


def _own_copy(template: PodTemplateSpec) -> PodTemplateSpec:
    """Copy only the parts of the template that are changed for each pod."""
    own = template.model_copy()
    own.metadata, own.spec = _shell(template.metadata), _shell(template.spec)
    own.spec.containers = list(map(_shell, own.spec.containers))
    if own.spec.security_context:
        own.spec.security_context = _shell(own.spec.security_context)
    return own


def _shell(model: S) -> S:
    copy = model.model_copy()
    # Assigning the fields would mark them as set, and empty lists and maps would then be sent.
    vars(copy).update({k: v.copy() for k, v in vars(model).items() if isinstance(v, list | dict)})
    return copy


def replica_name(role: str, index: int) -> str:
    return f"{role.lower()}-{index}"


def name_problems(job: KubeflowJob) -> Iterator[str]:
    counts = {role: spec.replicas or 1 for role, spec in job.spec.replica_specs.items()}
    names = [f"{job.name}-{replica_name(role, count - 1)}-0" for role, count in counts.items()]
    longest = max(names, key=len, default="")
    if not is_label(job.name):
        yield f"metadata.name: {LABEL_RULE}"
    elif (excess := len(longest) - 63) > 0:
        yield f"metadata.name: is {excess} too long, as {longest} must fit 63 characters"
