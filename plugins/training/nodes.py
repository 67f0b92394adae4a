"""What the ML policy plugins share: the trainer's pods, their resources and their environment."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import (
    Container,
    ContainerPort,
    EnvVar,
    EnvVarSource,
    ObjectFieldSelector,
    ResourceRequirements,
)
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.info import TRAINER

RENDEZVOUS_PORT = 29500
_COMPLETION_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def size_trainer(info: Info) -> PodSet | None:
    """Give the trainer the job's `numNodes` and `env`, and return it if the runtime has one."""
    nodes = info.pod_set(TRAINER)
    if nodes:
        nodes.count = info.trainer.num_nodes or nodes.count
        upsert_env(nodes.container, info.trainer.env)
    return nodes


def head_address(info: Info, nodes: PodSet) -> str:
    return info.jobset.pod_address(nodes.name, 0, 0)


def rank() -> EnvVarSource:
    return EnvVarSource(field_ref=ObjectFieldSelector(field_path=_COMPLETION_INDEX))


def set_env(container: Container, values: Mapping[str, str | int | EnvVarSource]) -> None:
    for name, value in values.items():
        if isinstance(value, EnvVarSource):
            upsert_env(container, [EnvVar(name=name, value_from=value)])
        else:
            upsert_env(container, [EnvVar(name=name, value=str(value))])


def upsert_env(container: Container, variables: Iterable[EnvVar]) -> None:
    """A replaced variable keeps its place, since `$(NAME)` sees only those before it."""
    for variable in variables:
        names = [each.name for each in container.env]
        if variable.name in names:
            container.env[names.index(variable.name)] = variable
        else:
            container.env.append(variable)


def open_rendezvous_port(container: Container) -> None:
    if all(port.container_port != RENDEZVOUS_PORT for port in container.ports):
        container.ports.append(ContainerPort(container_port=RENDEZVOUS_PORT))


def node_resources(info: Info, nodes: PodSet) -> ResourceRequirements:
    asked = info.trainer.resources_per_node
    if asked and (asked.requests or asked.limits):
        return asked
    return nodes.container.resources


def gpus(resources: ResourceRequirements) -> int:
    for amounts in (resources.requests, resources.limits):
        for name, amount in sorted(amounts.items()):
            # Schedulers that share GPUs also have resources such as `nvidia.com/gpumem`.
            if "gpu" in name.lower() and not any(part in name for part in ("mem", "core")):
                return int(Quantity(amount))
    return 0


def cpus(resources: ResourceRequirements) -> int:
    """Whole CPUs, rounded up. 0 if none are asked for."""
    return int(Quantity(resources.requests.get("cpu") or resources.limits.get("cpu") or 0))


def reserved_env_problems(info: Info, reserved: Collection[str]) -> Iterator[str]:
    for index, variable in enumerate(info.trainer.env):
        if variable.name in reserved:
            yield f"spec.trainer.env[{index}]: {variable.name} is reserved; the runtime sets it"
