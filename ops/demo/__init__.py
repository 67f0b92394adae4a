"""Runs the jobs in this folder on a local cluster that lasts only as long as they do."""

import asyncio
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.local import LocalCluster


def run_demo(report: Callable[[str, str], None]) -> dict[str, str]:
    """Return each job's result. `report` gets each line of progress, after who says it."""
    # On use, because the pods import this package for its scripts.
    from trimtab.controller.errors import ConfigError
    from trimtab.ops.cluster import running_cluster

    if not all(map(find_spec, ("xgboost", "sklearn", "safetensors", "optuna", "re2"))):
        needs = "XGBoost, scikit-learn, safetensors, Optuna and RE2"
        raise ConfigError(f"the demo needs {needs}: install trimtab's `all` extra")
    report("cluster", "starting etcd, Kubernetes, three nodes, trimtab's manager and its agents")
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-demo-") as directory,
        running_cluster(directory) as cluster,
    ):
        results = asyncio.run(_run_all(cluster, report))
    report("cluster", "stopped")
    return results


async def _run_all(cluster: "LocalCluster", report: Callable[[str, str], None]) -> dict[str, str]:
    from trimtab.controller import Client, TrimtabError
    from trimtab.controller.tasks import cancel
    from trimtab.ops.demo import federated, incremental, joint_inference, training, tuning
    from trimtab.ops.demo.scene import Scene

    async with Client(cluster.kubeconfig) as client:
        scene = Scene(cluster, client, report)
        jobs = (training, incremental, federated, joint_inference, tuning)
        runs = {job.NAME: asyncio.create_task(job.run(scene)) for job in jobs}
        try:
            # Polled, because no watch tells that a part of the cluster has died.
            while not all(run.done() for run in runs.values()):
                cluster.check()
                done, _ = await asyncio.wait(runs.values(), timeout=0.2)
                for run in done:
                    run.result()
        except TimeoutError as error:
            raise TrimtabError(str(error)) from None
        finally:
            await cancel(*(run for run in runs.values() if not run.done()))
    return {name: run.result() for name, run in runs.items()}
