"""What containers and pods ask of a node."""

from collections.abc import Iterable, Mapping

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import PodSpec, ResourceRequirements

Amounts = Mapping[str, Quantity]


def gpu_name(resources: ResourceRequirements) -> str | None:
    for name in (*sorted(resources.requests), *sorted(resources.limits)):
        # Schedulers that share GPUs also have resources such as `nvidia.com/gpumem`.
        if "gpu" in name.lower() and not any(part in name for part in ("mem", "core")):
            return name
    return None


def gpus(resources: ResourceRequirements) -> int:
    return int(Quantity((resources.limits | resources.requests).get(gpu_name(resources) or "", 0)))


def cpus(resources: ResourceRequirements) -> int:
    """Whole CPUs, rounded up. 0 if none are asked for."""
    return int(Quantity(resources.requests.get("cpu") or resources.limits.get("cpu") or 0))


def total(parts: Iterable[Amounts]) -> dict[str, Quantity]:
    summed: dict[str, Quantity] = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, Quantity(0)) + amount
    return summed


def pod_requests(pod: PodSpec) -> dict[str, Quantity]:
    """The most that a pod needs at once. An init container runs beside the sidecars before it."""
    sidecars: list[Amounts] = []
    moments = []
    for container in pod.init_containers:
        moments.append(total([*sidecars, container.resources.requests]))
        if container.restart_policy == "Always":
            sidecars.append(container.resources.requests)
    moments.append(total([*sidecars, *(each.resources.requests for each in pod.containers)]))
    names = {name for moment in moments for name in moment}
    most = {name: max(each[name] for each in moments if name in each) for name in sorted(names)}
    return total([most | (pod.resources.requests if pod.resources else {}), pod.overhead])
