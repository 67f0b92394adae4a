"""The plainest MPIJob of v2beta1, whose sshd runs as root. The local cluster cannot run that."""

import pytest

from tests.cluster.images import MPI
from tests.cluster.support import log_of
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kubeflow.v2beta1 import MPIJob

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.usefixtures("installed")]


async def test_mpirun_reaches_workers_that_name_only_their_image(client):
    def pods(count, **container):
        containers = [{"name": "main", "image": MPI, **container}]
        return {"replicas": count, "template": {"spec": {"containers": containers}}}

    roles = {"Launcher": pods(1, command=["mpirun", "-n", "2", "hostname"]), "Worker": pods(2)}
    spec = {"slotsPerWorker": 1, "mpiReplicaSpecs": roles}
    await client.create(MPIJob.from_dict({"metadata": {"name": "ranks"}, "spec": spec}))
    job = await client.wait_for(MPIJob, "ranks", lambda job: job.end, timeout=240)
    assert job.end.type == "Succeeded", job.end.message
    [launcher] = await client.list(Pod, labels={"training.kubeflow.org/job-role": "launcher"})
    assert {"ranks-worker-0", "ranks-worker-1"} <= set(await log_of(client, launcher))
