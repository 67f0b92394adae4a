import re
from contextlib import aclosing

import pytest

from tests.engines.support import assert_one_model, example, finish, pods_when, run
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import build, node, pod_of, pod_patch, replicated, runtime, train_job
from trimtab.apis.core.v1 import Pod, Service
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.jobset.v1alpha2 import JobSet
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
CRASHING = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 3:
    raise ValueError("no rows")
dist.all_reduce(torch.ones(1))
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


async def test_the_rank_that_failed_is_named_and_not_those_that_lost_it(client, use):
    use("pytorch")
    stock = await client.get(ClusterTrainingRuntime, "torch-distributed")
    stock.spec.template.spec.failure_policy.max_restarts = 0
    await client.create(TrainingRuntime(metadata=runtime().metadata, spec=stock.spec))
    command = ["torchrun", "--no-python", "python", "-c", CRASHING]
    await client.create(train_job(trainer={"numNodes": 2, "numProcPerNode": 2, "command": command}))
    job = await client.wait_for(TrainJob, "job", "Failed", timeout=600)
    headline, *lines = job.end.message.splitlines()
    assert re.search(r"pod job-node-0-1-\w+ exited with 1: rank 3: ValueError: no rows$", headline)
    assert lines[-1] == "> ValueError: no rows"


def elastic_jobset():
    """A JobSet of one elastic node, which gives up on the rendezvous after 10 seconds."""
    command = ["torchrun", "--rdzv-conf=read_timeout=10", "--no-python", "echo", "trained"]
    job = train_job(annotations={"trimtab.dev/max-nodes": "1"}, trainer={"command": command})
    built = build(job, runtime(node(pod={"restartPolicy": "Never"}), policy={"torch": {}}))
    built.spec.replicated_jobs[0].template.spec.backoff_limit = 0
    built.metadata.owner_references = []
    return built


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("record", ["missing", "stale"])
async def test_the_first_node_hosts_the_rendezvous_only_if_it_waits_for_dns(
    client, use, record, waits
):
    """The Service has no selector, so that the test says when pod 0 gets its name."""
    use("pytorch")
    await client.create(
        Service.from_dict({"metadata": {"name": "job"}, "spec": {"clusterIP": "None"}})
    )

    async def publish(address):
        body = {"metadata": {"name": "job", "labels": {"kubernetes.io/service-name": "job"}}}
        body["endpoints"] = [{"addresses": [address], "hostname": "job-node-0-0"}]
        await client.apply(EndpointSlice.from_dict(body | {"addressType": "IPv4"}))

    if record == "stale":
        # This pod stands for an earlier pod 0, at whose address nothing listens any more.
        idle = {"containers": [{"name": "a", "image": "any", "command": ["sleep", "infinity"]}]}
        await client.create(Pod.from_dict({"metadata": {"name": "earlier"}, "spec": idle}))
        earlier = await client.wait_for(Pod, "earlier", lambda pod: pod.status.pod_ip)
        await publish(earlier.status.pod_ip)
    built = elastic_jobset()
    [waiter] = pod_of(built).init_containers
    # Tracing shows each round of the wait.
    waiter.command.insert(1, "-x")
    pod_of(built).init_containers = [waiter] if waits else []
    await client.create(built)

    def has_begun(pod):
        first = [*pod.status.init_container_statuses, *pod.status.container_statuses][:1]
        return pod.name != "earlier" and any(each.state.running for each in first)

    [pod] = await pods_when(client, has_begun, 1)
    container, sign = (waiter.name, "+ sleep 1") if waits else ("node", "[c10d]")
    async with aclosing(client.logs(pod.name, container=container, follow=True)) as lines:
        while sign not in await anext(lines):
            pass
    await publish(pod.status.pod_ip)
    ended = await client.wait_for(JobSet, "job", lambda e: e.status.terminal_state, timeout=600)
    assert ended.status.terminal_state == ("Completed" if waits else "Failed")
    assert waits or "RendezvousConnectionError" in ended.condition("Failed").message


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
    script = 'echo "$0" >~/ssh; PRTE_MCA_plm_ssh_agent="ssh -F $HOME/ssh" exec mpirun hostname'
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
