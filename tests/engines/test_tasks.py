import asyncio
import json
import re
from contextlib import aclosing

import pytest

from tests.engines.support import (
    EXAMPLES,
    assert_one_model,
    example,
    finish,
    install,
    pods_when,
    run,
)
from tests.tasks import task
from trimtab.apis.core.v1 import EnvVar, Pod
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.kubeflow.v1 import TFJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import TrainJob

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

C10D = {"runtime": {"torchrun": {"rdzvBackend": "C10D"}}}
# In the set's first two runs, it goes on until it is stopped. In the first, rank 1 is killed.
INTERRUPTED = """
import os, signal, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
run = os.environ["JOBSET_RESTART_ATTEMPT"]
print("run", run, "of", dist.get_world_size(), flush=True)
if run == "0" and dist.get_rank() == 1:
    os.kill(os.getpid(), signal.SIGKILL)
while run != "2":
    dist.all_reduce(torch.ones(1))
    time.sleep(0.2)
dist.barrier()
"""
TRICKY = ["it's", '"$HOME" `id`', "a;b", "*", "", "ü\n\\"]


@pytest.fixture(scope="module")
def flyte(tmp_path_factory):
    install(directory := tmp_path_factory.mktemp("flyte"), "flyte==2.12.1")
    return directory


def running(*command, **more):
    return {"command": list(command), "args": [], **more}


async def until_nothing_runs(client):
    async with asyncio.timeout(120):
        while busy := [p for p in await client.list(Pod) if p.status.phase == "Running"]:
            await client.wait_until_gone(Pod, busy[0].name, timeout=120)


async def pod_that_runs(client, role):
    def matches(pod):
        return pod.metadata.labels["trimtab.dev/role"] == role and pod.status.phase == "Running"

    return (await pods_when(client, matches, 1))[0]


async def until_logged(client, pod, line):
    async with asyncio.timeout(300), aclosing(client.logs(pod.name, follow=True)) as lines:
        while line not in await anext(lines):
            pass


@pytest.mark.parametrize("backend", [{}, C10D], ids=["static", "c10d"])
async def test_a_plain_torchrun_spans_a_clustered_task(client, use, backend):
    use("pytorch")
    job = example(Task, "clustered")
    job.spec.custom |= backend
    logs = await run(client, job, pods=2)
    assert "".join(logs).count("the ranks of 4 processes add up to 6") == 4


@pytest.mark.parametrize("backend", [{}, C10D], ids=["static", "c10d"])
async def test_flytes_own_launcher_spans_it_too(client, use, flyte, backend):
    use("pytorch")
    job = example(Task, "clustered")
    job.spec.custom |= backend
    main = job.spec.template.spec.containers[0]
    # The launcher has torchrun start Flyte's worker, which would want a Flyte to talk to.
    (flyte / "worker").mkdir(exist_ok=True)
    (flyte / "worker/a0").write_text(f"#!/usr/bin/env python\n{main.args[0]}")
    (flyte / "worker/a0").chmod(0o755)
    main.env = [EnvVar(name="PATH", value=f"{flyte}/worker:/usr/bin:/bin")]
    required = ("inputs", "outputs-path", "version", "run-base-dir", "run-name", "name")
    main.command, main.args = [f"{flyte}/bin/clustered"], [f"--{each}=a" for each in required]
    logs = await run(client, job, pods=2)
    assert "".join(logs).count("the ranks of 4 processes add up to 6") == 4


async def test_a_killed_rank_spends_a_restart_and_an_eviction_does_not(client, use):
    """Pitfalls 2 and 3."""
    use("pytorch")
    policy = {"failurePolicy": {"maxRestarts": 1, "restartOnHostMaintenance": True}}
    command = running("torchrun", "--no-python", "python", "-c", INTERRUPTED)
    job = await client.create(task(custom=policy, container=command))

    def is_of_second_run(pod):
        is_second = pod.metadata.labels[f"{LABEL_PREFIX}restart-attempt"] == "1"
        return is_second and pod.status.phase == "Running"

    _, victim = await pods_when(client, is_of_second_run, 2)
    await until_logged(client, victim, "run 1 of 2")
    assert (await client.get(Task, "task")).status.phase == "Running"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim.name}}
    path = f"/api/v1/namespaces/{client.namespace}/pods/{victim.name}/eviction"
    await client.request("POST", path, body=eviction)

    assert all("run 2 of 2" in log for log in await finish(client, job))
    status = (await client.get(JobSet, "task-0")).status
    assert (status.restarts, status.restarts_count_towards_max) == (2, 1)
    assert (await client.get(Task, "task")).status.attempts == 1


async def test_torchrun_restarts_its_processes_inside_the_pod(client, use):
    use("pytorch")
    script = "import os, sys; n = os.environ['TORCHELASTIC_RESTART_COUNT']\n"
    script += "print('try', n); sys.exit(n != '2')"
    custom = {"replicas": 1, "runtime": {"torchrun": {"maxRestarts": 2}}}
    command = running("torchrun", "--no-python", "python", "-c", script)
    [log] = await run(client, task(custom=custom, container=command))
    assert re.findall(r"^try (\d)", log, re.MULTILINE) == ["0", "1", "2"]


async def test_the_others_wait_for_a_rank_0_that_is_over_a_minute_late(client, use):
    """Pitfall 9."""
    use("pytorch")
    job = example(Task, "clustered")
    job.spec.custom = {"replicas": 2, "nprocPerNode": 1} | C10D
    late = '[ "$JOB_COMPLETION_INDEX" != 0 ] || sleep 150; exec "$@"'
    job.spec.template.spec.containers[0].command[:0] = ["sh", "-c", late, "sh"]
    assert all("add up to 1" in log for log in await run(client, job, pods=2))


@pytest.mark.parametrize("is_elastic", [False, True], ids=["flat", "elastic"])
async def test_a_pytorch_task_trains_one_model(client, use, is_elastic):
    use("pytorch")
    command = example(TrainJob, "torch-ddp").spec.trainer.command
    if is_elastic:
        elastic = {"rdzvBackend": "c10d", "minReplicas": 2, "maxReplicas": 2, "nprocPerNode": 1}
        custom = {"workerReplicas": {"replicas": 2}, "elasticConfig": elastic}
        job = task("pytorch", custom, container=running(*command), typeVersion=1)
    else:
        job = task("pytorch", container=running(*command[2:]))
    assert_one_model(await run(client, job, pods=2))


async def test_a_tensorflow_task_averages_gradients_over_two_pods(client, use):
    use("tensorflow")
    [main] = example(TFJob, "tfjob").spec.replica_specs["Worker"].template.spec.containers
    job = task("tensorflow", {"workers": 2}, container=running(*main.command))
    for rank, log in enumerate(await run(client, job, pods=2)):
        assert f"worker {rank} of 2 learned 3.00 and -2.00" in log


async def test_an_mpi_task_fills_its_workers_slots_and_then_frees_them(client, use):
    use("mpi")
    command = running(*example(TrainJob, "mpi-allreduce").spec.trainer.command)
    custom = {"workerReplicas": {"common": {"replicas": 2}}, "slots": 2}
    user = {"securityContext": {"runAsUser": 1000}}
    [log] = await run(client, task("mpi", custom, container=command, pod=user, typeVersion=1))
    hosts = " ".join(f"task-0-worker-{index}" for index in "0011")
    assert f"pi is 3.14159265, by ranks on {hosts}" in log
    await until_nothing_runs(client)


async def test_ray_spreads_a_job_over_its_workers_and_is_torn_down(client, use):
    use("ray")
    job = example(Task, "ray")
    main = job.spec.template.spec.containers[0]
    main.args = [main.args[0] + "import sys, json; print(json.dumps(sys.argv[1:]))", *TRICKY]
    [log] = await run(client, job)
    assert "2 workers found 328350" in log
    assert json.dumps(TRICKY) in log
    await until_nothing_runs(client)


async def test_a_lost_ray_head_fails_the_attempt_as_the_systems_fault(client, use):
    """Pitfall 7. The second attempt fails by itself, and that is the user's."""
    use("ray")
    script = "print('begun', flush=True); import os, time\n"
    script += "time.sleep(600) if '-0-head' in os.uname().nodename else 1 / 0"
    job = await client.create(task("ray", container=running("python", "-c", script)))
    await until_logged(client, await pod_that_runs(client, "submit"), "begun")
    await client.delete(await pod_that_runs(client, "head"), grace_seconds=1)
    status = (await client.wait_for(Task, job.name, "Failed", timeout=600)).status
    assert (status.attempts, status.system_failures, status.user_failures) == (2, 1, 1)
    assert "ZeroDivisionError" in status.failure.message
    await until_nothing_runs(client)


async def test_dask_computes_on_workers_of_the_size_asked_for(client, use):
    use("dask")
    [log] = await run(client, example(Task, "dask"))
    assert "2 threads found 328350" in log
    await until_nothing_runs(client)


async def test_spark_runs_on_its_executor(cluster, client, use):
    use("spark")
    cluster.kubectl("apply", "-n", client.namespace, "-f", EXAMPLES / "tasks/spark.yaml")
    [log] = await finish(client, await client.get(Task, "spark"))
    assert "spark-0-worker-0-0 found 328350" in log
    await until_nothing_runs(client)
