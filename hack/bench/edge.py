"""Measures a real agent on a large dataset, and a federated round on a large model."""

import asyncio
import json
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np

from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import Dataset, FederatedLearningJob, Model
from trimtab.controller import Client
from trimtab.edge.worker.federated import Update, fedavg
from trimtab.edge.worker.federated.weights import Stored, store
from trimtab.local import LocalCluster
from trimtab.ops.cluster import running_cluster

LINES, MODEL_BYTES = 10_000_000, 200_000_000
PEAK = """
import resource
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
AGGREGATOR = f"""
from trimtab.edge.worker import federated
weights = federated.aggregate()
assert sum(each.nbytes for each in weights.values()) == {MODEL_BYTES}
assert all((each == 1.5).all() for each in weights.values())
{PEAK}"""
TRAINER = f"""
import sys
import numpy as np
from trimtab.edge.worker import federated
def fit(weights, dataset):
    return federated.Update({{name: each + int(sys.argv[1]) for name, each in weights.items()}}, 1)
layers = {{f"layer-{{n}}": np.zeros({MODEL_BYTES} // 4 // 20, np.float32) for n in range(20)}}
federated.train(fit, initial=layers)
{PEAK}"""


def agent_of(node: Path) -> Path:
    """The process, under /proc, that has the node's database open."""
    database = (node / "var/lib/trimtab/agent.db").stat()
    for file in Path("/proc").glob("[0-9]*/fd/*"):
        try:
            if os.path.samestat(file.stat(), database):
                return file.parents[1]
        except OSError:
            continue
    raise SystemExit("found no agent")


def figure(file: Path, name: str) -> int:
    found = re.search(rf"{name}:\s+(\d+)", file.read_text())
    assert found
    return int(found[1])


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def count(client: Client, node: Path) -> None:
    agent, file, total = agent_of(node), node / "large.txt", 0
    print(f"agent at rest: {figure(agent / 'status', 'VmHWM') // 1024} MiB")
    for lines in (LINES, LINES // 10, LINES // 100, LINES // 1000):
        text = "".join(f"images/{n:08}.jpg {n % 10}\n" for n in range(total, total + lines))
        read, cpu = figure(agent / "io", "rchar"), cpu_seconds(agent)
        with file.open("a") as dataset:
            dataset.write(text)
        if not total:
            spec = {"url": "/large.txt", "format": "txt", "nodeName": node.name}
            await client.create(Dataset.from_dict({"metadata": {"name": "large"}, "spec": spec}))
        total += lines
        await client.wait_for(
            Dataset,
            "large",
            lambda live, n=total: live.status and live.status.number_of_samples == n,
        )
        read, cpu = figure(agent / "io", "rchar") - read, cpu_seconds(agent) - cpu
        peak = figure(agent / "status", "VmHWM") // 1024
        cost = f"read {read / len(text):.2f} times their bytes, {cpu:.2f} s of CPU"
        print(f"{lines:>10,} new lines: {cost}, peak {peak} MiB")


async def federate(client: Client, nodes: Path) -> None:
    def worker(node: str, *script: str) -> dict[str, object]:
        container = {"name": "main", "image": "any", "command": ["python", "-c", *script]}
        container["env"] = [{"name": "exit_round", "value": "1"}]
        return {"nodeName": node, "template": {"spec": {"containers": [container]}}}

    trainers = []
    for number, node in enumerate(("edge-0", "edge-1"), 1):
        (nodes / node / "one.txt").write_text("sample\n")
        spec = {"url": "/one.txt", "format": "txt", "nodeName": node}
        await client.create(Dataset.from_dict({"metadata": {"name": node}, "spec": spec}))
        trainers.append(worker(node, TRAINER, str(number)) | {"dataset": {"name": node}})
    named, began = {"metadata": {"name": "large"}}, time.perf_counter()
    await client.create(
        Model.from_dict(named | {"spec": {"url": "/model", "format": "safetensors"}})
    )
    aggregator = worker("cloud-0", AGGREGATOR) | {"model": {"name": "large"}}
    job = named | {"spec": {"aggregationWorker": aggregator, "trainingWorkers": trainers}}
    await client.create(FederatedLearningJob.from_dict(job))
    ended = await client.wait_for(
        FederatedLearningJob, "large", lambda j: j.is_finished, timeout=600
    )
    assert ended.status and ended.status.succeeded == 3, json.dumps(ended.to_dict()["status"])
    print(f"a job of one round on {MODEL_BYTES // 10**6} MB: {time.perf_counter() - began:.1f} s")
    for pod in await client.list(Pod):
        peak = int([line async for line in client.logs(pod.name)][-1])
        print(f"  {pod.name}: peak {peak} MiB, {peak * 2**20 / MODEL_BYTES:.1f} times the model")


def average() -> None:
    """The time must grow with the number of tensors, and no faster."""
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        for count in (1000, 10_000):
            store({str(n): np.ones(100) for n in range(count)}, file := Path(directory, "weights"))
            began = time.process_time()
            fedavg([Update(Stored(file), 1) for _ in range(3)])
            seconds.append(time.process_time() - began)
    print(
        f"averaging 10,000 tensors: {seconds[1]:.2f} s, {seconds[1] / seconds[0]:.1f} times 1,000"
    )


async def main(cluster: LocalCluster) -> None:
    async with Client(cluster.kubeconfig) as client:
        await count(client, cluster.directory / "nodes/edge-0")
        await federate(client, cluster.directory / "nodes")


if __name__ == "__main__":
    average()
    with tempfile.TemporaryDirectory() as directory, running_cluster(directory) as cluster:
        asyncio.run(main(cluster))
