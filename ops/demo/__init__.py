"""Runs the jobs in this folder, on a throwaway local cluster or on a cluster of the user's.

The functions import on use, because the pods import this package for its scripts.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.controller import Client
    from trimtab.local import LocalCluster


@contextmanager
def demo_cluster(report: Callable[[str, str], None]) -> Iterator["LocalCluster"]:
    """A cluster for `jobs.run_locally`. `report` is given the source and text of each line."""
    modules = ["xgboost", "sklearn", "safetensors", "optuna", "re2"]
    _require("XGBoost, scikit-learn, safetensors, Optuna and RE2", modules)
    from trimtab.ops.cluster import running_cluster

    report("cluster", "starting etcd, Kubernetes, three nodes, trimtab's manager and its agents")
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-demo-") as directory,
        running_cluster(directory) as cluster,
    ):
        yield cluster
    report("cluster", "stopped")


async def run_demo_on(
    client: "Client", report: Callable[[str, str], None], *, image: str | None, directory: str
) -> dict[str, str | Exception]:
    """Return each job's result on a cluster with the manager. One failure stops no other job."""
    _require("scikit-learn and safetensors", ["sklearn", "safetensors"])
    from trimtab.ops.demo.jobs import run_remotely

    return await run_remotely(client, report, image=image, directory=directory)


def _require(names: str, modules: list[str]) -> None:
    from trimtab.controller.errors import ConfigError

    if not all(map(find_spec, modules)):
        raise ConfigError(f"the demo needs {names}: install trimtab's `all` extra")
