"""Training jobs, Tasks and Experiments on real nodes, and how our programs stop there."""

import asyncio
import json
import os
import random
import time

import pytest

from tests.cli.support import output_of, trimtab
from tests.cluster.cluster import ADDRESS, WORK
from tests.cluster.images import FULL, SLIM
from tests.cluster.support import HOME, ON_CLUSTER, EdgeJobs, log_of
from tests.controller.support import eventually
from tests.edge.support import numbered
from tests.features.restricted import EXAMPLES, ends_well, enforce, run_the_examples
from tests.jobtools.hub import serving_hub
from tests.kubeflow_jobs import kubeflow_job, role
from tests.ops.test_copying import claim
from tests.training import train_job
from trimtab.apis import Unstructured
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.controller.documents import read_documents

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("installed")]

# The image has no PyTorch, so this meets at the address where its ranks would.
MEETING = """
import os, socket, time
rank, address = os.environ["RANK"], (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if rank == "0":
    print("met rank", socket.create_server(("", address[1])).accept()[0].recv(9).decode())
while rank != "0":
    try:
        socket.create_connection(address).send(rank.encode())
        break
    except OSError:
        time.sleep(0.2)
"""


def test_the_slim_image_takes_at_most_400_mb(record_measurement):
    sizes = json.loads((WORK / "sizes.json").read_text())
    record_measurement(", ".join(f"{name}: {size / 1e6:.0f} MB" for name, size in sizes.items()))
    assert sizes[SLIM] <= 400e6


async def test_a_trainjob_a_task_and_a_file_collector_run_in_a_restricted_namespace(client):
    await run_the_examples(client, FULL)


async def test_a_pytorchjobs_ranks_meet_across_nodes(cluster, client):
    container = {"image": FULL, "command": ["python", "-c", MEETING]}
    roles = {
        name: role(1, container=container, pod={"nodeName": node.name})
        for name, node in zip(("Master", "Worker"), cluster.nodes, strict=True)
    }
    await ends_well(client, await client.create(kubeflow_job(PyTorchJob, roles)))
    [master] = [each for each in await client.list(Pod) if "master" in each.name]
    assert await log_of(client, master) == ["met rank 1"]


async def add_volume(client, node, folder, size):
    """It belongs to root, as a new volume does."""
    node.path(folder).mkdir()
    host = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]}
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": folder},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
    }
    volume = Unstructured.of("v1", "PersistentVolume")
    await client.create(
        volume.from_dict({"metadata": {"name": folder.removeprefix("/var/")}, "spec": spec})
    )


async def test_initializers_fill_a_volume_from_xet_and_cp_uses_it_in_a_restricted_namespace(
    cluster, client, tmp_path, record_measurement
):
    await enforce(client, "restricted")
    node, folder = cluster.nodes[0], f"/var/{client.namespace}"
    await add_volume(client, node, folder, "20Gi")
    repositories = {
        "models/lab/tiny": {"model.safetensors": b"weights"},
        "datasets/lab/rows": {"rows.csv": b"1,2"},
    }
    [example] = read_documents([EXAMPLES / "trainjob.yaml"])
    async with serving_hub(repositories, host=ADDRESS) as port:
        env = [{"name": "HF_ENDPOINT", "value": f"http://{ADDRESS}:{port}"}]
        env.append({"name": "HF_HUB_DISABLE_TELEMETRY", "value": "1"})
        # As in an image that sets none.
        env.append({"name": "HOME", "value": "/"})
        files = ["/workspace/model/model.safetensors", "/workspace/dataset/rows.csv"]
        job = train_job(
            runtimeRef={"name": "torch-initialized"},
            initializer={
                "model": {"storageUri": "hf://lab/tiny", "env": env},
                "dataset": {"storageUri": "hf://lab/rows", "env": env},
            },
            trainer={"image": FULL, "command": ["cat", *files]},
            runtimePatches=example.body["spec"]["runtimePatches"],
        )
        await ends_well(client, await client.create(job))
    [trainer] = [each for each in await client.list(Pod) if "-node-" in each.name]
    assert await log_of(client, trainer) == ["weights1,2"]
    began = time.monotonic()
    await copy_out_and_in(client, node, folder, tmp_path)
    record_measurement(f"three copies, in five pods: {time.monotonic() - began:.0f} s")


async def copy_out_and_in(client, node, folder, here):
    """The job's pods are gone, and its model is private to a user that no manifest names."""
    for pod in await client.list(Pod):
        await client.delete(pod)
    model = node.path(folder) / "model/model.safetensors"
    # The Hub's client leaves private files too, and a restricted pod reads only one user's.
    for each in model.parent.rglob("*"):
        os.chown(each, 1234, 1234)
    model.chmod(0o600)
    where = [*ON_CLUSTER, "-n", client.namespace]
    done = trimtab("cp", "trainjob/job:/workspace/model", here / "model", *where)
    assert (done.returncode, "it belongs to 1234:1234" in done.stderr) == (0, True), done.stderr
    assert (here / "model/model.safetensors").read_bytes() == b"weights"
    (here / "noise").write_bytes(noise := random.Random(0).randbytes(20_000_000))
    await add_volume(client, node, f"{folder}-new", "1Gi")
    await client.create(claim("new"))
    output_of("cp", here / "noise", "pvc/new:in/", *where)
    await enforce(client, "privileged")
    output_of("cp", f"node/{node.name}:{folder}-new/in/noise", here / "back", *where)
    assert (here / "back").read_bytes() == noise
    assert [each.name for each in await client.list(Job) if "-cp-" in each.name] == []


async def test_each_of_our_programs_ends_on_sigterm_and_is_not_killed(cluster, client):
    jobs = EdgeJobs(cluster, client)
    await jobs.start_incremental()
    await jobs.start_federated()
    jobs.file("set.txt", numbered(0, 10))
    callers = []
    # It answers nobody, so each of its callers is sure to be at work.
    async with await asyncio.start_server(lambda _, each: callers.append(each), ADDRESS) as server:
        endpoint = f"http://{ADDRESS}:{server.sockets[0].getsockname()[1]}"
        env = {"HF_ENDPOINT": endpoint, "STORAGE_URI": "hf://a/b", "SOURCE": f"{endpoint}/a"}
        env["HF_HUB_DISABLE_TELEMETRY"] = "1"
        for name, command in (
            ("download", "trimtab download model --to /tmp/a"),
            ("fetch", "python -m trimtab.edge.fetch model /tmp/a"),
        ):
            container = {"name": name, "image": FULL, "command": command.split()}
            container["env"] = [{"name": key, "value": value} for key, value in env.items()]
            body = {"metadata": {"name": name}, "spec": {"containers": [container]}}
            await client.create(Pod.from_dict(body))
        await eventually(lambda: len({e.get_extra_info("peername")[0] for e in callers}) == 2, 120)
        await eventually(lambda: {"job-train-1", "job-inference-0"} <= {*jobs.arrivals()}, 120)
        await jobs.federated_has_paused()
        ours = {e.spec.containers[0].name: e for e in await client.list(Pod, namespace=HOME)}
        pods = [*await client.list(Pod), *ours.values()]
        codes = await asyncio.gather(*(exit_code_on_deletion(client, each) for each in pods))
        for each in callers:
            each.close()
    assert len(pods) == 9
    assert [pod.name for pod, code in zip(pods, codes, strict=True) if code not in (0, 143)] == []


async def exit_code_on_deletion(client, pod):
    def end_of(pod):
        return next((each.state.terminated for each in pod.status.container_statuses), None)

    await client.patch(pod, {"metadata": {"finalizers": ["example.com/wait"]}}, type="strategic")
    await client.delete(pod)
    ended = await client.wait_for(Pod, pod.name, end_of, namespace=pod.namespace, timeout=90)
    await client.patch(pod, {"metadata": {"finalizers": None}})
    return end_of(ended).exit_code
