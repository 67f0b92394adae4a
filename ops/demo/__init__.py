"""Runs the jobs in this folder on a local cluster that lasts only as long as they do."""

import asyncio
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Client
from trimtab.controller.errors import ConfigError, NotFound, TrimtabError
from trimtab.local import LocalCluster
from trimtab.ops.cluster import running_cluster

Report = Callable[[str, str], None]

DIGITS = Path(__file__).with_name("digits.yaml")


def run_demo(report: Report) -> dict[str, str]:
    """Return each job's result. `report` gets each line of progress, after who says it."""
    if not (find_spec("xgboost") and find_spec("sklearn")):
        raise ConfigError("the demo needs XGBoost and scikit-learn: install trimtab's `all` extra")
    report("cluster", "starting etcd, Kubernetes, three nodes and trimtab's manager")
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-demo-") as directory,
        running_cluster(directory) as cluster,
    ):
        report("kubectl", f"apply -f {DIGITS}")
        report("kubectl", cluster.kubectl("apply", "-f", DIGITS).strip())
        result = asyncio.run(_follow(cluster, DIGITS.stem, report))
    report("cluster", "stopped")
    return {DIGITS.stem: result}


async def _follow(cluster: LocalCluster, name: str, report: Report) -> str:
    """Relay a TrainJob's logs until it ends. Its result is its pods' termination message."""
    relays: dict[str, asyncio.Task[None]] = {}
    async with Client(cluster.kubeconfig) as client:
        try:
            # Polled, because no watch tells that a part of the cluster has died.
            while True:
                cluster.check()
                end = (await client.get(TrainJob, name)).end
                pods = await client.list(Pod, labels={NAME_LABEL: name})
                for pod in pods:
                    if pod.status.phase != "Pending" and pod.name not in relays:
                        relays[pod.name] = asyncio.create_task(_relay(client, pod, report))
                if end:
                    break
                await asyncio.sleep(0.2)
            await asyncio.gather(*relays.values())
        finally:
            for relay in relays.values():
                relay.cancel()
    if end.type == "Failed":
        raise TrimtabError(f"TrainJob {name} failed: {end.message}")
    report(name, f"the TrainJob is {end.type}")
    ends = [each.state.terminated for pod in pods for each in pod.status.container_statuses]
    return "\n".join(each.message for each in ends if each and each.message)


async def _relay(client: Client, pod: Pod, report: Report) -> None:
    host = pod.spec.hostname or pod.name
    report(host, f"started on {pod.spec.node_name} at {pod.status.pod_ip}")
    try:
        async for line in client.logs(pod.name, follow=True):
            report(host, line)
    except NotFound:
        report(host, "was removed")
