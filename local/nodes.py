"""Puts the nodes together: network, names, their server and the controllers behind them."""

import asyncio
import logging
import os
import resource
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import structlog
from pyroute2 import NetlinkError

from trimtab.apis import Resource
from trimtab.apis.core.v1 import (
    ConfigMap,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Secret,
    Service,
    ServiceAccount,
)
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.storage.v1 import StorageClass
from trimtab.controller import Client, Controller, Manager
from trimtab.local.addresses import NODES
from trimtab.local.claims import Provisioner, default_storage_class
from trimtab.local.directory import ClusterDirectory
from trimtab.local.filesystem import build_root
from trimtab.local.kubelet.pods import Pods
from trimtab.local.kubelet.reboot import correct_objects
from trimtab.local.kubelet.server.routes import NodeServer
from trimtab.local.machine import Machine, describe_node
from trimtab.local.network.bridge import Network
from trimtab.local.network.name_server import NameServer
from trimtab.local.network.outside import HostResolver, host_settings
from trimtab.local.network.proxy import Endpoint, serve_tunnel
from trimtab.local.network.services import Services
from trimtab.local.requirements import unavailable
from trimtab.local.sandbox import Sandbox, StartError

_POD_WORKERS = 8


async def serve_nodes(
    directory: ClusterDirectory, server_url: str, path: Sequence[Path], *, reach_outside: bool
) -> None:
    """Run for ever. The process must have called `isolate`."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.INFO))
    # Each pod and connection holds descriptors, and containers expect a high limit too.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    network = _make_network()
    await _try_a_container(network, directory)
    pasta = network.connect_outside(directory.state) if reach_outside else None
    machine = Machine(directory, network, path, host_settings(os.environ) if pasta else {})
    names = NameServer(HostResolver() if pasta else None)
    await names.start(network.hub)
    with directory.tunnel_socket() as socket_name:
        tunnel = await serve_tunnel(socket_name, network.hub)
    api_server = Endpoint(None, "127.0.0.1", urlsplit(server_url).port or 443)

    async with Client(directory.kubeconfig) as client:
        await correct_objects(client, (directory.pki / "ca.crt").read_text())

    async with tunnel, asyncio.TaskGroup() as tasks:
        pods = Pods(machine, tasks)
        await NodeServer(pods.runners).start(network.nodes.values(), directory)
        services = Services(network, names, api_server)
        controllers = _controllers(pods, services, Provisioner(directory.claims))
        tasks.create_task(Manager(*controllers, kubeconfig=directory.kubeconfig).run())
        async with Client(directory.kubeconfig) as client:
            await _register(client, directory)
        directory.nodes_ready.touch()
        while pasta:
            pasta.check()
            await asyncio.sleep(1)


def _controllers(pods: Pods, services: Services, provisioner: Provisioner) -> list[Controller]:
    inputs: list[type[Resource]] = [ConfigMap, Secret, PersistentVolumeClaim, PersistentVolume]
    return [
        Controller.by_key(
            Pod, pods.reconcile, reads=inputs, sources=[pods.changes], workers=_POD_WORKERS
        ),
        Controller.by_key(Service, services.reconcile, reads=[EndpointSlice]),
        Controller(
            PersistentVolumeClaim, provisioner.provision, reads=[PersistentVolume, StorageClass]
        ),
        Controller(PersistentVolume, provisioner.reclaim),
    ]


async def _register(client: Client, directory: ClusterDirectory) -> None:
    version = await client.request("GET", "/version")
    for name in NODES:
        (directory.nodes / name).mkdir(parents=True, exist_ok=True)
    nodes = [describe_node(name, version["gitVersion"]) for name in NODES]
    for each in [default_storage_class(), *nodes]:
        # A resumed cluster has them already, with any labels and taints that its user gave them.
        if not await client.find(type(each), each.name):
            await client.create(each)
    # The API server refuses pods until kube-controller-manager has made their account.
    await client.wait_for(ServiceAccount, "default", bool, namespace="default", timeout=120)


def _make_network() -> Network:
    try:
        return Network()
    except (OSError, NetlinkError) as error:
        raise unavailable(
            f"it needs network namespaces and the kernel modules bridge and veth ({error})"
        ) from None


async def _try_a_container(network: Network, directory: ClusterDirectory) -> None:
    with tempfile.TemporaryDirectory(dir=directory.state) as scratch:
        filesystem = build_root(
            Path(scratch, "root"), mounts=[], etc={}, working_directory=Path("/"), keep_visible=[]
        )
        try:
            await Sandbox(network.hub, "trial", filesystem, {}).run(["true"], lambda _: None)
        except StartError as error:
            raise unavailable(f"bubblewrap cannot make a container ({error})") from None
