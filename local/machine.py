"""What the nodes offer to every pod."""

import os
import platform
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import Node
from trimtab.local.addresses import NODE_PORT, NODES
from trimtab.local.directory import ClusterDirectory
from trimtab.local.network.bridge import Network

# Nothing is reserved or enforced, so requests meant for big machines need not keep a pod waiting.
CAPACITY = {
    "cpu": Quantity(256),
    "memory": Quantity("2Ti"),
    "ephemeral-storage": Quantity("16Ti"),
    "pods": Quantity(250),
}

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Machine:
    """`host_settings` are the variables of the host that containers get too."""

    directory: ClusterDirectory
    network: Network
    extra_path: Sequence[Path]
    host_settings: Mapping[str, str]

    def search_path(self, containers_own: str | None) -> str:
        first = [*map(str, self.extra_path), sysconfig.get_path("scripts")]
        return os.pathsep.join([*first, *([containers_own] if containers_own else _SYSTEM_PATH)])

    def environments(self) -> list[Path]:
        """The directories without which a container would have no Python."""
        # The third path holds trimtab's own folders, which in a checkout lie outside the prefixes.
        own = [Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parent.parent]
        return [*own, *(each.parent if each.name == "bin" else each for each in self.extra_path)]


def describe_node(name: str, kubernetes_version: str) -> Node:
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    role = name.partition("-")[0]
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
        f"node-role.kubernetes.io/{role}": "",
    }
    status = {
        "capacity": {resource: str(amount) for resource, amount in CAPACITY.items()},
        "addresses": [
            {"type": "InternalIP", "address": NODES[name]},
            {"type": "Hostname", "address": name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": NODE_PORT}},
        "nodeInfo": {
            "operatingSystem": "linux",
            "architecture": architecture,
            "kernelVersion": platform.release(),
            "kubeletVersion": kubernetes_version,
            "containerRuntimeVersion": "trimtab://bubblewrap",
        },
    }
    node = Node.from_dict({"metadata": {"name": name, "labels": labels}, "status": status})
    node.set_condition("Ready", True, "KubeletReady", "served by trimtab's local cluster")
    return node
