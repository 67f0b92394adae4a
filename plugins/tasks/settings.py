"""What a Task plugin is told about the cluster that it builds for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from yarl import URL

from trimtab.controller.errors import ConfigError
from trimtab.runtimes.containers import DEFAULT_IMAGE

DEVICES = {"efa": "vpc.amazonaws.com/efa", "infiniband": "rdma/ib", "roce": "rdma/roce"}
GPU_LABELS = {
    "device": "k8s.amazonaws.com/accelerator",
    "partition": "k8s.amazonaws.com/gpu-partition-size",
}


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    image: str = DEFAULT_IMAGE
    """An image that has trimtab installed. It runs the queries."""
    presto: Mapping[str, str] = field(default_factory=dict)
    """Presto's endpoints by routing group. The default endpoint is under the empty name."""
    hive: Mapping[str, str] = field(default_factory=dict)
    """Hive's endpoints by cluster label. The default endpoint is under the empty name."""
    databricks: Sequence[str] = ()
    """The workspaces that Tasks may use, as URLs. The first is the default."""
    devices: Mapping[str, str] = field(default_factory=DEVICES.copy)
    """The resource that a pod asks for, by interconnect."""
    gpu_labels: Mapping[str, str] = field(default_factory=GPU_LABELS.copy)
    """The node labels that tell a GPU's `device` and `partition`."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """For messages: the manager's flag behind each of these fields."""

    def needs(self, name: str) -> str:
        return f"it needs {self.flags.get(name) or f'the setting {name}'}"


def workspace(host: str) -> str:
    """The URL of a Databricks workspace, which may be given by its host name alone."""
    url = host if "://" in host else f"https://{host}"
    return str(checked_url(url, ("https", "http")).origin())


def checked_url(text: str, schemes: Sequence[str]) -> URL:
    """Raises `ConfigError`, which does not quote the URL, as the URL may hold a password."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in schemes or not url.host:
        raise ConfigError(f"a URL is SCHEME://HOST[:PORT], with one of {', '.join(schemes)}")
    if url.user or url.password:
        raise ConfigError("a URL must hold no credentials: those come from a Task's Secret")
    return url
