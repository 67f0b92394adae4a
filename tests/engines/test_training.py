import re
from contextlib import aclosing

import pytest

from tests.engines.support import assert_one_model, example, finish, pods_when, run
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import node, pod_patch, replicated, runtime, train_job
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

# It ends once it is alone.
ELASTIC = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
print("world of", dist.get_world_size(), flush=True)
while dist.get_world_size() == 2:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.2)
"""


async def as_pytorchjob(client, job):
    stock = await client.get(ClusterTrainingRuntime, job.spec.runtime_ref.name)
    metadata = {"name": stock.name, "annotations": {"trimtab.dev/target": "PyTorchJob"}}
    await client.create(TrainingRuntime.from_dict({"metadata": metadata, "spec": stock.spec}))
    job.spec.runtime_ref.kind = "TrainingRuntime"


@pytest.mark.parametrize("target", ["JobSet", "PyTorchJob"])
async def test_torchrun_trains_one_model_by_trainjob(client, use, target):
    use("pytorch")
    job = example(TrainJob, "torch-ddp")
    if target == "PyTorchJob":
        await as_pytorchjob(client, job)
    assert_one_model(await run(client, job, pods=2))
    assert len(await client.list(PyTorchJob)) == (target == "PyTorchJob")


@pytest.mark.parametrize("launcher", ["torchrun", "none"])
async def test_a_pytorchjob_trains_one_model(client, use, launcher):
    use("pytorch")
    command = example(TrainJob, "torch-ddp").spec.trainer.command[2 * (launcher == "none") :]
    pods = role(container={"command": command})
    job = kubeflow_job(PyTorchJob, {"Master": pods, "Worker": pods}, nprocPerNode="1")
    assert_one_model(await run(client, job, pods=2))


@pytest.mark.parametrize("kind", [TrainJob, PyTorchJob])
async def test_an_elastic_job_goes_on_without_a_lost_pod(client, use, kind):
    use("pytorch")
    # No pod that replaces the lost one gets to join.
    once = 'mkdir "/once/$HOSTNAME" || exec sleep infinity; exec "$@"'
    command = ["sh", "-c", once, "sh", "torchrun", "--rdzv-conf=last_call_timeout=20"]
    command += ["--no-python", "python", "-c", ELASTIC]
    mounts = {"volumeMounts": [{"name": "once", "mountPath": "/once"}]}
    host = {"path": f"/{client.namespace}", "type": "DirectoryOrCreate"}
    pod = {"nodeSelector": {"kubernetes.io/hostname": "cloud-0"}}
    pod["volumes"] = [{"name": "once", "hostPath": host}]
    if kind is TrainJob:
        job = train_job(
            annotations={"trimtab.dev/min-nodes": "1", "trimtab.dev/max-nodes": "2"},
            runtimeRef={"name": "torch-distributed"},
            trainer={"command": command},
            runtimePatches=[pod_patch(pod | {"containers": [{"name": "node", **mounts}]})],
        )
    else:
        workers = {"Worker": role(2, container={"command": command, **mounts}, pod=pod)}
        elastic = {"minReplicas": 1, "maxReplicas": 2, "maxRestarts": 3, "nProcPerNode": 1}
        job = kubeflow_job(PyTorchJob, workers, elasticPolicy=elastic)
    await client.create(job)
    _, second = await pods_when(client, lambda pod: pod.status.phase == "Running", 2)
    async with aclosing(client.logs(second.name, follow=True)) as lines:
        while await anext(lines) != "world of 2":
            pass
    await client.delete(second, grace_seconds=1)
    [log] = await finish(client, job)
    assert re.findall(r"^world of (\d)", log, re.MULTILINE) == ["2", "1"]


async def test_open_mpi_reaches_the_other_pod_over_ssh(client, use):
    use("mpi")
    [log] = await run(client, example(TrainJob, "mpi-allreduce"))
    hosts = ["mpi-allreduce-launcher-0-0"] * 2 + ["mpi-allreduce-node-0-0"] * 2
    assert f"pi is 3.14159265, by ranks on {' '.join(hosts)}" in log


async def test_open_mpi_works_with_an_image_that_starts_sshd_itself(client, use):
    """As upstream's runtimes do: the plugin gives only the key, the hostfile and the variables."""
    use("mpi")
    common = "-o StrictModes=no -o AuthorizedKeysFile=/keys/authorized_keys -o PidFile=none"
    sshd = f'exec "$(command -v sshd)" -De -f /dev/null -p 2222 -h /keys/id_ecdsa {common}'
    ssh = "Port 2222\nIdentityFile /keys/id_ecdsa\n"
    ssh += "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null"
    user = {"securityContext": {"runAsUser": 1000}}
    ready = {"readinessProbe": {"tcpSocket": {"port": 2222}, "periodSeconds": 1}}
    launcher = node(container=user, dependsOn=[{"name": "node", "status": "Ready"}])
    await client.create(
        runtime(
            replicated("node", container={"command": ["sh", "-c", sshd], **user, **ready}),
            launcher | {"name": "launcher"},
            policy={"mpi": {"sshAuthMountPath": "/keys"}},
            successPolicy={"operator": "All", "targetReplicatedJobs": ["launcher"]},
        )
    )
    script = 'echo "$0" >/tmp/ssh; PRTE_MCA_plm_ssh_agent="ssh -F /tmp/ssh" exec mpirun hostname'
    trainer = {"numNodes": 2, "command": ["sh", "-c", script, ssh]}
    [log] = await run(client, train_job(trainer=trainer))
    assert sorted(re.findall(r"^job-node-0-\d$", log, re.MULTILINE)) == [
        "job-node-0-0",
        "job-node-0-1",
    ]


async def test_an_mpijob_runs_on_its_workers(client, use):
    use("mpi")
    user = {"securityContext": {"runAsUser": 1000}}
    command = example(TrainJob, "mpi-allreduce").spec.trainer.command
    command[-1] += "import os; print('in', os.getcwd(), 'with', os.environ['ONLY_IN_WORKERS'])"
    own = {"env": [{"name": "ONLY_IN_WORKERS", "value": 'it\'s "$x"'}]}
    roles = {
        "Launcher": role(name="mpi", container={"command": command}, pod=user),
        "Worker": role(2, name="mpi", container=own, pod=user),
    }
    [log] = await run(client, kubeflow_job(MPIJob, roles))
    assert "pi is 3.14159265, by ranks on job-worker-0 job-worker-1" in log
    assert log.count('with it\'s "$x"') == 2


async def test_jax_averages_gradients_over_two_pods(client, use):
    use("jax")
    for rank, log in enumerate(await run(client, example(TrainJob, "jax-regression"), pods=2)):
        assert f"process {rank} of 2 learned 3.00 and -2.00" in log


async def test_a_tfjob_averages_gradients_over_two_pods(client, use):
    use("tensorflow")
    for rank, log in enumerate(await run(client, example(TFJob, "tfjob"), pods=2)):
        assert f"worker {rank} of 2 learned 3.00 and -2.00" in log
