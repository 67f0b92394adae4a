"""Applies what Flyte's specs say about a role to its pod. The primary container comes first."""

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import (
    Container,
    EmptyDirVolumeSource,
    PodSpec,
    PodTemplateSpec,
    ResourceRequirements,
    Toleration,
    Volume,
)
from trimtab.apis.flyte import core as flyte
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.runtimes.containers import mount, rename, use_cluster_dns
from trimtab.runtimes.merging import overlaid

_GPU = "nvidia.com/gpu"
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_RESOURCES = {
    "CPU": "cpu",
    "GPU": _GPU,
    "MEMORY": "memory",
    # A container can ask for no other storage.
    "STORAGE": "ephemeral-storage",
    "EPHEMERAL_STORAGE": "ephemeral-storage",
}
_ACCELERATORS = {
    "GOOGLE_TPU": "google.com/tpu",
    "AMAZON_NEURON": "aws.amazon.com/neuron",
    "AMD_GPU": "amd.com/gpu",
    "HABANA_GAUDI": "habana.ai/gaudi",
}
_TPU_LABELS = {
    "device": "cloud.google.com/gke-tpu-accelerator",
    "partition": "cloud.google.com/gke-tpu-topology",
}


def primary(pod: PodTemplateSpec) -> Container:
    return pod.spec.containers[0]


def requirements(resources: flyte.Resources | None) -> ResourceRequirements | None:
    def amounts(entries: list[flyte.ResourceEntry]) -> dict[str, Quantity]:
        return {_RESOURCES[each.name]: Quantity(each.value) for each in entries}

    if not (resources and (resources.requests or resources.limits)):
        return None
    made = ResourceRequirements()
    made.requests.update(amounts(resources.requests))
    # Kubernetes takes a request for devices only with an equal limit.
    devices = {name: amount for name, amount in made.requests.items() if name == _GPU}
    made.limits.update(devices | amounts(resources.limits))
    return made


def override(pod: PodTemplateSpec, image: str, resources: flyte.Resources | None) -> None:
    main = primary(pod)
    main.image, main.resources = image or main.image, requirements(resources) or main.resources


def repurpose(pod: PodTemplateSpec, name: str, command: list[str]) -> Container:
    """Make the primary container run another command, without the user's probes and hooks."""
    rename(pod, primary(pod), name)
    body = primary(pod).to_dict()
    for field in ("command", "args", *_PROBES, "lifecycle"):
        body.pop(field, None)
    pod.spec.containers[0] = Container.from_dict(body)
    primary(pod).command.extend(command)
    return primary(pod)


def lay_over(attempt: Attempt, pod: PodTemplateSpec, own: flyte.K8sPod | None, path: str) -> None:
    if own is None:
        return
    if own.data_config:
        attempt.warnings.append(f"{path}.dataConfig: a Task has no inputs or outputs to move")
    if own.metadata:
        # trimtab's own labels and annotations cannot be replaced, as it finds the pods by them.
        for held, given in (
            (pod.metadata.labels, own.metadata.labels),
            (pod.metadata.annotations, own.metadata.annotations),
        ):
            held.update({k: v for k, v in given.items() if not k.startswith("trimtab.dev/")})
    patch = PodSpec.from_dict(own.pod_spec or {})
    usual = [primary(pod).name, attempt.primary.name, "primary"]
    names = [own.primary_container_name] if own.primary_container_name else usual
    for container in patch.containers:
        if container.name in names:
            rename(PodTemplateSpec(spec=patch), container, primary(pod).name)
            break
    pod.spec = PodSpec.from_dict(overlaid(pod.spec.to_dict(), patch.to_dict()))
    use_cluster_dns(pod.spec)


def extend(
    attempt: Attempt, pod: PodTemplateSpec, more: flyte.ExtendedResources | None, path: str
) -> None:
    if more and (shared := more.shared_memory):
        limit = Quantity(shared.size_limit) if shared.size_limit else None
        memory = EmptyDirVolumeSource(medium="Memory", size_limit=limit)
        volume = Volume(name=shared.mount_name or "shared-memory", empty_dir=memory)
        mount(pod.spec, primary(pod), volume, shared.mount_path or "/dev/shm")
    if more and more.gpu_accelerator:
        _place(attempt, pod, more.gpu_accelerator, f"{path}.gpuAccelerator")


def _place(attempt: Attempt, pod: PodTemplateSpec, gpu: flyte.GPUAccelerator, path: str) -> None:
    resources = primary(pod).resources
    for amounts in (resources.requests, resources.limits):
        if _GPU in amounts:
            amounts[_ACCELERATORS.get(gpu.device_class, _GPU)] = amounts.pop(_GPU)
    labels = _TPU_LABELS if gpu.device_class == "GOOGLE_TPU" else attempt.settings.gpu_labels
    for key, value in ((labels["device"], gpu.device), (labels["partition"], gpu.partition_size)):
        if value:
            pod.spec.node_selector[key] = value
            pod.spec.tolerations.append(Toleration(key=key, value=value, effect="NoSchedule"))
    if gpu.unpartitioned:
        _keep_off(pod, labels["partition"])
    if gpu.accelerator_model not in (None, 0, "ACCELERATOR_MODEL_UNSPECIFIED") and not gpu.device:
        attempt.warnings.append(f"{path}.acceleratorModel: ignored; give the node label's `device`")
    if gpu.device_class == "APPLE_SILICON":
        attempt.warnings.append(f"{path}.deviceClass: Kubernetes has no resource for it")


def _keep_off(pod: PodTemplateSpec, label: str) -> None:
    body = pod.spec.to_dict()
    nodes = body.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = nodes.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    # A node need meet only one of the terms.
    for term in required["nodeSelectorTerms"]:
        term.setdefault("matchExpressions", []).append({"key": label, "operator": "DoesNotExist"})
    pod.spec = PodSpec.from_dict(body)
