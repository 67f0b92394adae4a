"""How a cluster's administrator sets up Tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from yarl import URL

from trimtab.controller.errors import ConfigError
from trimtab.runtimes.containers import DEFAULT_IMAGE

PRESTO_SCHEMES = ("http", "https", "presto+http", "presto+https")
HIVE_SCHEMES = ("hive", "hive+tls", "hive+nosasl")
DEVICES = {"efa": "vpc.amazonaws.com/efa", "infiniband": "rdma/ib", "roce": "rdma/roce"}
GPU_LABELS = {
    "device": "k8s.amazonaws.com/accelerator",
    "partition": "k8s.amazonaws.com/gpu-partition-size",
}


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    image: str = DEFAULT_IMAGE
    """One that has trimtab installed. It runs the queries."""
    presto: Mapping[str, str] = field(default_factory=dict)
    """Endpoints by routing group. The default's is under the empty name."""
    hive: Mapping[str, str] = field(default_factory=dict)
    """Likewise, by cluster label."""
    databricks: Sequence[str] = ()
    """The workspaces that Tasks may use, as URLs. The first is the default."""
    devices: Mapping[str, str] = field(default_factory=DEVICES.copy)
    """The resource that a pod asks for, by interconnect."""
    gpu_labels: Mapping[str, str] = field(default_factory=GPU_LABELS.copy)
    """The node labels that tell a GPU's `device` and `partition`."""


def endpoints(entries: Sequence[str], schemes: Sequence[str]) -> dict[str, str]:
    """From `[NAME=]URL`."""
    found: dict[str, str] = {}
    for entry in entries:
        name, _, url = entry.partition("=") if "=" in entry.partition("://")[0] else ("", "", entry)
        if name in found:
            raise ConfigError(
                f"there are two endpoints {f'named {name!r}' if name else 'with no name'}"
            )
        found[name] = str(_checked(url, schemes))
    return found


def workspace(host: str) -> str:
    """The URL of a Databricks workspace, which may be given by its host name alone."""
    return str(_checked(host if "://" in host else f"https://{host}", ("https", "http")).origin())


def names(entries: Sequence[str], defaults: Mapping[str, str]) -> dict[str, str]:
    """From `KEY=NAME`, over `defaults`."""
    given = dict(entry.partition("=")[::2] for entry in entries)
    for key, name in given.items():
        if key not in defaults or not name:
            raise ConfigError(f"{key!r} is not one of {', '.join(f'{k}=NAME' for k in defaults)}")
    return {**defaults, **given}


def _checked(text: str, schemes: Sequence[str]) -> URL:
    """The errors do not quote it, as it may hold a password."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in schemes or not url.host:
        raise ConfigError(f"a URL is SCHEME://HOST[:PORT], with one of {', '.join(schemes)}")
    if url.user or url.password:
        raise ConfigError("a URL must hold no credentials: those come from a Task's Secret")
    return url
