"""Writes what a pod's containers are doing into its status."""

from trimtab.apis.core.v1 import ContainerStatus, HostIP, Pod, PodIP
from trimtab.local.kubelet.container_runner import waiting_state
from trimtab.local.kubelet.pod_runner import PodRunner

UNSUPPORTED = "Unsupported"


def set_addresses(pod: Pod, runner: PodRunner) -> None:
    node, own = runner.scope.node.address, runner.scope.host.address
    pod.status.host_ip, pod.status.host_ips = node, [HostIP(ip=node)]
    pod.status.pod_ip, pod.status.pod_ips = own, [PodIP(ip=own)]


def set_progress(pod: Pod, runner: PodRunner) -> None:
    status = pod.status
    status.phase = _phase(runner)
    status.start_time = runner.start_time
    status.observed_generation = pod.metadata.generation
    if runner.failure:
        status.reason, status.message = runner.failure
    status.container_statuses = [each.status() for each in runner.containers]
    status.init_container_statuses = [each.status() for each in runner.init_containers]
    entries = zip(runner.init_containers, status.init_container_statuses, strict=True)
    for container, entry in entries:
        if container not in runner.sidecars:
            entry.ready = container.succeeded

    containers_ready = all(each.ready for each in [*runner.containers, *runner.sidecars])
    gates = [pod.condition(gate.condition_type) for gate in pod.spec.readiness_gates]
    gates_open = all(gate and gate.status == "True" for gate in gates)
    ends = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}
    unready = ends.get(status.phase, "ContainersNotReady")
    _set(pod, "PodReadyToStartContainers", not runner.finished, "")
    _set(pod, "Initialized", runner.initialized, "ContainersNotInitialized")
    _set(pod, "ContainersReady", containers_ready, unready)
    why_not_ready = "ReadinessGatesNotReady" if containers_ready else unready
    _set(pod, "Ready", containers_ready and gates_open, why_not_ready)


def set_refused(pod: Pod, message: str) -> None:
    pod.status.reason, pod.status.message = UNSUPPORTED, message
    # A ReplicaSet or DaemonSet would replace a failed pod at once, and go on doing so for ever.
    replaced = pod.spec.restart_policy == "Always" and pod.metadata.owner_references
    if not replaced or pod.metadata.deletion_timestamp:
        pod.status.phase = "Failed"
    state = waiting_state(UNSUPPORTED, message)
    pod.status.container_statuses = [
        ContainerStatus(name=each.name, image=each.image or "", state=state)
        for each in pod.spec.containers
    ]


def _phase(runner: PodRunner) -> str:
    if runner.finished:
        succeeded = not runner.failure and all(each.succeeded for each in runner.containers)
        return "Succeeded" if succeeded else "Failed"
    return "Running" if all(each.has_run for each in runner.containers) else "Pending"


def _set(pod: Pod, condition: str, holds: bool, otherwise: str) -> None:
    pod.set_condition(condition, holds, "" if holds else otherwise)
