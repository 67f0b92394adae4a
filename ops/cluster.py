"""A local cluster with trimtab installed and its manager and agents running."""

import asyncio
import contextlib
import http.client
import os
import site
import sys
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Container, EnvVar, Namespace
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.controller import Client, TrimtabError
from trimtab.controller.testing.processes import free_ports
from trimtab.features.edge.settings import AGENT, GATEWAY, EdgeSettings
from trimtab.local import LocalCluster
from trimtab.local.addresses import HOST_LOOPBACK, NODES
from trimtab.ops.agents import agent_objects, gateway_service
from trimtab.ops.install import install_definitions
from trimtab.ops.manager import edge_flags

_TRIMTAB = [sys.executable, "-P", "-m", "trimtab.cli"]


@contextlib.contextmanager
def running_cluster(
    directory: str | Path, *, path: Sequence[str | Path] = ()
) -> Iterator[LocalCluster]:
    """Yield a cluster that is ready for jobs. `path` is as for `LocalCluster`."""
    with LocalCluster(directory, path=path) as cluster:
        health_port, agent_port = free_ports(2)
        # A node's `/` is a directory of the cluster's, so all of it may be used.
        edge = EdgeSettings(agent_address=f"127.0.0.1:{agent_port}", roots=["/"])
        _run(_install(cluster.kubeconfig, edge, agent_port))
        cluster.control_plane.discover_kinds()
        _start_manager(cluster, health_port, edge)
        _run(_wait_for_agents(cluster.kubeconfig, edge))
        yield cluster


def _run(work: Coroutine[Any, Any, None]) -> None:
    # In a thread of its own, because the caller's may already run an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, work).result()


async def _install(kubeconfig: Path, edge: EdgeSettings, agent_port: int) -> None:
    metadata = {"name": GATEWAY, "namespace": edge.namespace}
    to_host = {
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": GATEWAY}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [HOST_LOOPBACK]}],
        "ports": [{"name": "agents", "port": agent_port}],
    }
    async with Client(kubeconfig) as client:
        await install_definitions(client)
        await client.create(Namespace(metadata=ObjectMeta(name=edge.namespace)))
        await client.create(gateway_service(edge.namespace, {}))
        await client.create(EndpointSlice.from_dict(to_host))
        account, agents = agent_objects(edge)
        _run_this_trimtab(agents.spec.template.spec.containers[0])
        await client.create(account)
        await client.create(agents)


def _run_this_trimtab(container: Container) -> None:
    """A pod has another PATH and HOME, so by itself it might find another, or none."""
    container.command[:1] = _TRIMTAB
    places = {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.environ.get("PYTHONPATH")}
    container.env = [EnvVar(name=name, value=value) for name, value in places.items() if value]


async def _wait_for_agents(kubeconfig: Path, edge: EdgeSettings) -> None:
    def are_ready(agents: DaemonSet) -> bool:
        return agents.status.number_ready == len(NODES)

    async with Client(kubeconfig, namespace=edge.namespace) as client:
        try:
            await client.wait_for(DaemonSet, AGENT, are_ready, timeout=120)
        except TimeoutError as error:
            raise TrimtabError(f"the edge agents did not start: {error}") from None


def _start_manager(cluster: LocalCluster, port: int, edge: EdgeSettings) -> None:
    command: list[str | Path] = [*_TRIMTAB, "manager"]
    command += ["--kubeconfig", cluster.kubeconfig, *edge_flags(edge)]
    command += ["--health-probe-bind-address", f"127.0.0.1:{port}", "--metrics-bind-address", "0"]
    cluster.launch("manager", command).wait_until(lambda: _is_ready(port))


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
