"""Jobs for engines that are too big to fetch for every test run."""

import re
from pathlib import Path

import pytest

from trimtab.apis.core.v1 import Pod
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Client
from trimtab.controller.testing.binaries import conda_environment
from trimtab.ops.cluster import running_cluster

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

EXAMPLES = Path(__file__).parents[2] / "examples" / "training"


async def test_torchrun_trains_one_model_on_two_pods(tmp_path):
    torch = conda_environment("pytorch", ["pytorch-cpu 2.*", "scikit-learn", "python 3.12.*"])
    with running_cluster(tmp_path, path=[torch / "bin"]) as cluster:
        cluster.kubectl("apply", "-f", EXAMPLES / "torch-ddp.yaml")
        async with Client(cluster.kubeconfig) as client:
            job = await client.wait_for(TrainJob, "torch-ddp", lambda job: job.end, timeout=600)
            logs = [cluster.kubectl("logs", pod.name) for pod in await client.list(Pod)]
    print(*logs, sep="\n")
    assert job.end.type == "Complete"
    assert "rank 0 of 2 holds 719 of 1437" in logs[0]
    assert "rank 1 of 2 holds 718 of 1437" in logs[1]
    # The ranks began with other seeds and saw other rows, so only DDP makes their weights equal.
    [(accuracy, _)] = {re.search(r"accuracy (\S+), sum of weights (\S+)", e).groups() for e in logs}
    assert float(accuracy) > 0.93
