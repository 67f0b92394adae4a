"""Connects a command that a person runs to the cluster that their kubectl would use."""

from pathlib import Path
from typing import Any

from yarl import URL

from trimtab.controller import Client
from trimtab.controller.rest.kubeconfig import find_target_as_kubectl


def connect(kubeconfig: Path | None, context: str | None, **options: Any) -> Client:
    """As `Client`, whose keywords `options` are, but a pod's own cluster comes last.

    A notebook or a CI runner is a pod, and its ~/.kube/config often names another cluster.
    """
    return Client._to(find_target_as_kubectl(kubeconfig, context), **options)


def cluster_name(client: Client) -> str:
    """Words such as `context kind-ml (https://127.0.0.1:6443)`, with no credentials."""
    target = client._target
    if target is None:
        return f"the cluster at {client._connection.transport.host}"
    url = URL(target.server)
    # The path stays, because a gateway such as Rancher tells its clusters apart by path.
    address = f"{url.origin()}{url.raw_path.rstrip('/')}"
    source = f"context {target.context}" if target.context else "this pod's cluster"
    return f"{source} ({address})"
