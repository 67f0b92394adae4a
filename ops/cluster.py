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
from typing import Any, NamedTuple

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Container, EnvVar, Namespace, Service
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.controller import Client, TrimtabError
from trimtab.controller.controlplane.ports import free_ports
from trimtab.features.edge.agents import agent_objects, gateway_service
from trimtab.features.edge.settings import AGENT, EdgeSettings
from trimtab.features.trainjob.trainer_version import version_objects
from trimtab.local import LocalCluster
from trimtab.local.addresses import HOST_LOOPBACK, NODES
from trimtab.ops.definitions import install_definitions
from trimtab.ops.installation import METRICS, Installation
from trimtab.ops.manager import edge_flags
from trimtab.ops.rollout import wait_for_webhooks

_TRIMTAB = [sys.executable, "-P", "-m", "trimtab.cli"]


class _Ports(NamedTuple):
    health: int
    agents: int
    webhooks: int


@contextlib.contextmanager
def running_cluster(
    directory: str | Path, *, path: Sequence[str | Path] = (), flags: Sequence[str] = ()
) -> Iterator[LocalCluster]:
    """Yield a cluster that is ready for jobs.

    `path` is as for `LocalCluster`, and `flags` are further ones for the manager.
    """
    with LocalCluster(directory, path=path) as cluster:
        ports = _Ports(*free_ports(3))
        # A node's `/` is a directory of the cluster's, so all of it may be used.
        edge = EdgeSettings(agent_address=f"127.0.0.1:{ports.agents}", roots=["/"])
        _run(_install(cluster.kubeconfig, edge, ports))
        cluster.control_plane.discover_kinds()
        _start_manager(cluster, ports, edge, flags)
        _run(_wait_until_served(cluster.kubeconfig, edge))
        yield cluster


def _run(work: Coroutine[Any, Any, None]) -> None:
    # In a thread of its own, because the caller's may already run an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, work).result()


async def _install(kubeconfig: Path, edge: EdgeSettings, ports: _Ports) -> None:
    namespace = edge.namespace
    objects = Installation(namespace=namespace).manager_objects()
    [to_webhooks] = [e for e in objects if isinstance(e, Service) and e.name != METRICS]
    account, agents = agent_objects(edge)
    [container] = agents.spec.template.spec.containers
    container.args.append("--same-user")
    _run_this_trimtab(container)
    async with Client(kubeconfig) as client:
        await install_definitions(client)
        for each in (
            Namespace(metadata=ObjectMeta(name=namespace)),
            *_to_host(gateway_service(namespace, {}), ports.agents),
            *_to_host(to_webhooks, ports.webhooks),
            *(each for each in objects if each.kind.endswith("WebhookConfiguration")),
            *version_objects(),
            account,
            agents,
        ):
            await client.create(each)


def _to_host(service: Service, port: int) -> list[Resource]:
    """The Service, leading to the manager, which runs in no pod."""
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
    """A pod has another PATH and HOME, so by itself it might find another, or none."""
    container.command[:1] = _TRIMTAB
    places = {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.environ.get("PYTHONPATH")}
    container.env = [EnvVar(name=name, value=value) for name, value in places.items() if value]


async def _wait_until_served(kubeconfig: Path, edge: EdgeSettings) -> None:
    def are_ready(agents: DaemonSet) -> bool:
        return agents.status.number_ready == len(NODES)

    async with Client(kubeconfig, namespace=edge.namespace) as client:
        try:
            await client.wait_for(DaemonSet, AGENT, are_ready, timeout=120)
        except TimeoutError as error:
            raise TrimtabError(f"the edge agents did not start: {error}") from None
        await wait_for_webhooks(client, edge.namespace)


def _start_manager(
    cluster: LocalCluster, ports: _Ports, edge: EdgeSettings, flags: Sequence[str]
) -> None:
    # As in a pod, its namespace is where its certificate lies and its Service is.
    config = json.loads(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = edge.namespace
    kubeconfig = cluster.directory / "state" / "manager-kubeconfig"
    kubeconfig.touch(mode=0o600)
    kubeconfig.write_text(json.dumps(config))
    command: list[str | Path] = [*_TRIMTAB, "manager", "--kubeconfig", kubeconfig]
    command += [*edge_flags(edge), "--trainjob-progress", *flags]
    command += [f"--webhook-bind-address=127.0.0.1:{ports.webhooks}"]
    command += [f"--health-probe-bind-address=127.0.0.1:{ports.health}"]
    cluster.launch("manager", command).wait_until(lambda: _is_ready(ports.health))


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
