"""Corrects what a resumed cluster's objects still say of the cluster before it."""

import contextlib

from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.controller import Client
from trimtab.controller.errors import ApiError
from trimtab.local.addresses import NODES

REASON = "NodeRestarted"

_AUTHORITY = {"metadata.name": "kube-root-ca.crt"}


async def correct_objects(client: Client, authority: str) -> None:
    """Call this before any pod starts. `authority` is the API server's new CA certificate.

    A refused write is left to the usual controllers, since the pod of a webhook has yet to start.
    """
    # kube-controller-manager does the same, but a pod might start sooner and read the old one.
    for stale in await client.list(ConfigMap, all_namespaces=True, fields=_AUTHORITY):
        with contextlib.suppress(ApiError):
            await client.patch(stale, {"data": {"ca.crt": authority}})
    # Nobody must take a pod for ready, or send to its old address, until it runs again.
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": REASON}]}}
    for pod in await client.list(Pod, all_namespaces=True, fields={"status.phase": "Running"}):
        if pod.spec.node_name in NODES:
            with contextlib.suppress(ApiError):
                await client.patch(pod, unready, type="strategic", subresource="status")
