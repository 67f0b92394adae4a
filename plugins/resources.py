"""What containers and pods ask of a node."""

import re
from collections.abc import Iterable, Mapping

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import PodSpec, ResourceRequirements

Amounts = Mapping[str, Quantity]

_ACCELERATOR = re.compile(r"gpu|/(mig-|tpu$|gaudi$|neuron|ascend|v?mlu|dcu$)", re.IGNORECASE)
# Schedulers that share a device also have resources for its parts, such as `nvidia.com/gpumem`.
_PART = re.compile(r"mem|(?<!neuron)core|tiles|percent|ratio", re.IGNORECASE)


def requests_of(resources: ResourceRequirements) -> dict[str, Quantity]:
    """Kubernetes takes a limit for a missing request."""
    return resources.limits | resources.requests


def gpu_name(resources: ResourceRequirements) -> str | None:
    """The resource that counts the container's GPUs, slices of GPUs or other accelerators."""
    asked = sorted(name for name, amount in requests_of(resources).items() if amount)
    return next((e for e in asked if _ACCELERATOR.search(e) and not _PART.search(e)), None)


def gpus(resources: ResourceRequirements) -> int:
    return int(requests_of(resources).get(gpu_name(resources) or "", 0))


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
        moments.append(total([*sidecars, requests_of(container.resources)]))
        if container.restart_policy == "Always":
            sidecars.append(requests_of(container.resources))
    moments.append(total([*sidecars, *(requests_of(each.resources) for each in pod.containers)]))
    names = {name for moment in moments for name in moment}
    most = {name: max(each[name] for each in moments if name in each) for name in sorted(names)}
    own = pod.resources or ResourceRequirements()
    return total([own.limits | most | own.requests, pod.overhead])
