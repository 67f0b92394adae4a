"""Connects a command that a person runs to the cluster that their kubectl would use."""

from pathlib import Path

from yarl import URL

from trimtab.controller import Client
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.client import client_over, connection_of
from trimtab.controller.rest.http.transport import HttpTransport
from trimtab.controller.rest.kubeconfig import find_target_as_kubectl


def connect(
    kubeconfig: Path | None,
    context: str | None,
    *,
    namespace: str = "",
    field_manager: str = "trimtab",
) -> Client:
    """Make a `Client` that prefers ~/.kube/config to the cluster of the pod that it runs in.

    A notebook or a CI runner is a pod, and its ~/.kube/config often names another cluster.
    """
    target = find_target_as_kubectl(kubeconfig, context)
    backend = Backend.to(target, field_manager)
    return client_over(backend, namespace or target.namespace, field_manager)


def cluster_name(client: Client) -> str:
    """Words such as `context kind-ml (https://127.0.0.1:6443)`, with no credentials."""
    transport = connection_of(client).transport
    assert isinstance(transport, HttpTransport)
    target = transport.target
    url = URL(target.server)
    # The path stays, because a gateway such as Rancher tells its clusters apart by path.
    address = f"{url.origin()}{url.raw_path.rstrip('/')}"
    source = f"context {target.context}" if target.context else "this pod's cluster"
    return f"{source} ({address})"
