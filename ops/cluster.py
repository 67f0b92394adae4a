"""A local cluster with trimtab installed and its manager running."""

import asyncio
import contextlib
import http.client
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.controller import Client
from trimtab.controller.testing.processes import free_ports
from trimtab.local import LocalCluster
from trimtab.ops.install import install_definitions


@contextlib.contextmanager
def running_cluster(
    directory: str | Path, *, path: Sequence[str | Path] = ()
) -> Iterator[LocalCluster]:
    """Yield a cluster that is ready for jobs. `path` is as for `LocalCluster`."""
    with LocalCluster(directory, path=path) as cluster:
        # In a thread of its own, because the caller's may already run an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(cluster.kubeconfig)).result()
        cluster.control_plane.discover_kinds()
        _start_manager(cluster)
        yield cluster


async def _install(kubeconfig: Path) -> None:
    async with Client(kubeconfig) as client:
        await install_definitions(client)


def _start_manager(cluster: LocalCluster) -> None:
    [port] = free_ports(1)
    command: list[str | Path] = [sys.executable, "-P", "-m", "trimtab.cli", "manager"]
    command += ["--kubeconfig", cluster.kubeconfig]
    command += ["--health-probe-bind-address", f"127.0.0.1:{port}", "--metrics-bind-address", "0"]
    cluster.launch("manager", command).wait_until(lambda: _is_ready(port))


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
