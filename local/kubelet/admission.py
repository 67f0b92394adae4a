"""Finds what a pod asks for that these nodes cannot give."""

from collections.abc import Iterator

from trimtab.apis.core.v1 import Container, Pod
from trimtab.local.kubelet.inputs import all_containers
from trimtab.local.machine import CAPACITY
from trimtab.local.sandbox import CAPABILITIES

_VOLUMES = {
    *("configMap", "secret", "downwardAPI", "projected"),
    *("emptyDir", "hostPath", "persistentVolumeClaim", "ephemeral"),
}
# Training manifests add IPC_LOCK and SYS_PTRACE out of habit, and run without them.
_CAPABILITIES = {"IPC_LOCK", "SYS_PTRACE", "NET_BIND_SERVICE", *CAPABILITIES}


def refusal(pod: Pod) -> str | None:
    """Why the pod cannot run here, if it cannot."""
    features = ", ".join(_unsupported(pod))
    return f"the local cluster does not support {features}" if features else None


def _unsupported(pod: Pod) -> Iterator[str]:
    spec = pod.spec
    asked = {
        "hostPID": spec.host_pid,
        "hostIPC": spec.host_ipc,
        "shareProcessNamespace": spec.share_process_namespace,
        "resourceClaims": spec.resource_claims,
        "sysctls": spec.security_context and spec.security_context.sysctls,
    }
    yield from (feature for feature, wanted in asked.items() if wanted)
    for volume in spec.volumes:
        for kind in volume.to_dict().keys() - _VOLUMES - {"name"}:
            yield f'{kind} (volume "{volume.name}")'
    for container in all_containers(pod):
        for feature in _unsupported_in(container):
            yield f'{feature} (container "{container.name}")'


def _unsupported_in(container: Container) -> Iterator[str]:
    security = container.security_context
    probes = (container.startup_probe, container.liveness_probe, container.readiness_probe)
    asked = {
        "privileged": security and security.privileged,
        "stdin": container.stdin,
        "volumeDevices": container.volume_devices,
        "gRPC probes": any(probe and probe.grpc for probe in probes),
        "host ports other than TCP": any(
            port.host_port and port.protocol != "TCP" for port in container.ports
        ),
    }
    yield from (feature for feature, wanted in asked.items() if wanted)
    # The scheduler holds back a pod that needs an unknown resource, unless the pod names its node.
    for resource, amount in container.resources.limits.items():
        if amount and resource not in CAPACITY:
            yield f"the resource {resource}"
    for capability in security.capabilities.add if security and security.capabilities else ():
        if capability.removeprefix("CAP_") not in _CAPABILITIES:
            yield f"the capability {capability}"
