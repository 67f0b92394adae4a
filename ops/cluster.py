"""A local cluster with trimtab installed and its manager and agents running."""

import asyncio
import contextlib
import http.client
import json
import os
import site
import sys
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import Container, EnvVar, Namespace, Service
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.controller import Client, KindNotServed
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.flags import Given
from trimtab.local import LocalCluster
from trimtab.local.addresses import HOST_LOOPBACK
from trimtab.ops import rollout
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import METRICS, WEBHOOKS, WORKLOADS, Installation, port_of_manager

_TRIMTAB = [sys.executable, "-P", "-m", "trimtab.cli"]
_PATIENCE_SECONDS = 120


@contextlib.contextmanager
def running_cluster(
    directory: str | Path,
    *,
    path: Sequence[str | Path] = (),
    settings: Given | None = None,
    network: bool = False,
    resume: bool = False,
) -> Iterator[LocalCluster]:
    """Yield a cluster that is ready for jobs.

    `settings` are flags of the manager's features. The other options are those of `LocalCluster`.
    """
    with LocalCluster(directory, path=path, network=network, resume=resume) as cluster:
        health, webhooks = free_ports(2)
        installation = Installation(settings=settings or {}, is_local=True)
        further = installation.further_objects(*installation.included)
        _run(_install(cluster.kubeconfig, installation, further, webhooks))
        cluster.control_plane.discover_kinds()
        _start_manager(cluster, installation, health, webhooks)
        _run(_wait_until_served(cluster.kubeconfig, installation, further))
        yield cluster


def _run(work: Coroutine[Any, Any, None]) -> None:
    # The work gets a thread of its own, because the caller's thread may run an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, work).result()


async def _install(
    kubeconfig: Path, installation: Installation, further: list[Resource], webhooks: int
) -> None:
    objects: list[Resource] = [Namespace(metadata=ObjectMeta(name=installation.namespace))]
    for each in installation.manager_objects():
        if isinstance(each, Service) and each.name != METRICS:
            objects += _to_host(each, webhooks)
        elif isinstance(each, WEBHOOKS):
            objects.append(each)
    for each in further:
        if isinstance(each, WORKLOADS):
            _run_this_trimtab(each.spec.template.spec.containers[0])
        port = port_of_manager(each)
        objects += _to_host(each, port) if port and isinstance(each, Service) else [each]
    async with Client(kubeconfig, field_manager="trimtab-install") as client:
        await apply_definitions(client, installation.definitions())
        for each in objects:
            # If a feature's object is of a kind that is not served, the feature reports the lack.
            with contextlib.suppress(KindNotServed):
                await client.apply(each, force=True)
                if isinstance(each, WORKLOADS):
                    # In a cluster resumed from an earlier release, an apply keeps that release's
                    # variables, which may lead to another copy of trimtab.
                    whole = {"op": "replace", "path": "/spec/template", "value": each.spec.template}
                    await client.patch(each, [whole], type="json")


def _to_host(service: Service, port: int) -> list[Resource]:
    """The Service and an EndpointSlice that lead to the manager, which runs on the host."""
    service.spec.selector = {}
    metadata = {"name": service.name, "namespace": service.namespace}
    routes = {
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": service.name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [HOST_LOOPBACK]}],
        "ports": [{"name": service.spec.ports[0].name or "", "port": port}],
    }
    return [service, EndpointSlice.from_dict(routes)]


def _run_this_trimtab(container: Container) -> None:
    """Point a container at this copy of trimtab, which a pod's own PATH and HOME may miss."""
    if container.command[:1] != ["trimtab"]:
        return
    container.command[:1] = _TRIMTAB
    places = {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.environ.get("PYTHONPATH")}
    container.env += [EnvVar(name=name, value=value) for name, value in places.items() if value]


async def _wait_until_served(
    kubeconfig: Path, installation: Installation, further: list[Resource]
) -> None:
    async with Client(kubeconfig) as client:
        await rollout.prove_webhooks(client, installation, _PATIENCE_SECONDS)
        await rollout.wait_for_kept(client, installation, _PATIENCE_SECONDS)
        for each in (each for each in further if isinstance(each, WORKLOADS)):
            await rollout.wait_for_workload(client, each, _PATIENCE_SECONDS)


def _start_manager(
    cluster: LocalCluster, installation: Installation, health: int, webhooks: int
) -> None:
    # As in a pod, the manager's namespace is where its certificate and its Service are.
    config = json.loads(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = installation.namespace
    kubeconfig = cluster.directory / "state" / "manager-kubeconfig"
    kubeconfig.touch(mode=0o600)
    kubeconfig.write_text(json.dumps(config))
    command: list[str | Path] = [*_TRIMTAB, "manager", "--kubeconfig", kubeconfig]
    command += [flag for name in installation.included for flag in installation.feature_flags(name)]
    command += [f"--webhook-bind-address=127.0.0.1:{webhooks}"]
    command += [f"--health-probe-bind-address=127.0.0.1:{health}"]
    cluster.launch("manager", command).wait_until(lambda: _is_ready(health))


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
