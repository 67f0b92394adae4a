import asyncio
import re
import subprocess
import venv
from contextlib import aclosing
from pathlib import Path

from trimtab.apis.core.v1 import Pod
from trimtab.controller.controlplane.binaries import conda_environment
from trimtab.controller.documents import read_documents

EXAMPLES = Path(__file__).parents[2] / "examples"
ENGINES = {
    "pytorch": ["pytorch-cpu 2.*", "scikit-learn", "python 3.12.*"],
    "transformers": ["pytorch-cpu 2.*", "transformers", "python 3.12.*"],
    "mpi": ["openmpi 5.*", "openssh", "mpi4py", "python 3.12.*"],
    "mpich": ["mpich 4.*", "openssh", "mpi4py", "python 3.12.*"],
    "jax": ["jax", "jaxlib * cpu*", "python 3.12.*"],
    "tensorflow": ["tensorflow-cpu 2.*"],
    "ray": ["ray-default 2.*", "python 3.12.*"],
    "dask": ["distributed", "python 3.12.*"],
    "spark": ["pyspark 4.*", "openjdk 17.*", "python 3.12.*"],
    "trino": ["trino-server"],
}


def environment(name):
    return conda_environment(name, ENGINES[name])


def install(directory, *packages):
    """Into a new virtual environment, from the package index."""
    venv.create(directory, with_pip=True)
    subprocess.run([directory / "bin/pip", "install", "-q", *packages], check=True)


def example(kind, name):
    [document] = read_documents(list(EXAMPLES.glob(f"*/{name}.yaml")))
    return kind.from_dict(document.body, strict=True)


async def log_of(client, pod):
    return "\n".join([line async for line in client.logs(pod.name)])


async def finish(client, job):
    """The logs of the pods that succeeded, in the order of their names."""
    job = await client.wait_for(type(job), job.name, lambda job: job.end, timeout=600)
    pods = [pod for pod in await client.list(Pod) if pod.status.phase in ("Succeeded", "Failed")]
    # Those that still ran at the end are being removed, and their logs with them.
    pods = [pod for pod in pods if not pod.metadata.deletion_timestamp]
    logs = [await log_of(client, pod) for pod in pods]
    assert job.end.type in ("Complete", "Succeeded"), (job.end, *logs)
    return [log for pod, log in zip(pods, logs, strict=True) if pod.status.phase == "Succeeded"]


async def pods_when(client, condition, count):
    found = {}
    async with asyncio.timeout(300), aclosing(client.watch(Pod)) as changes:
        async for change in changes:
            if condition(change.object):
                found[change.object.name] = change.object
            if len(found) == count:
                return [found[name] for name in sorted(found)]
    return None


def assert_one_model(logs):
    assert "rank 0 of 2 holds 719 of 1437" in logs[0]
    assert "rank 1 of 2 holds 718 of 1437" in logs[1]
    # The ranks began with other seeds and saw other rows, so only DDP makes their weights equal.
    [(accuracy, _)] = {re.search(r"accuracy (\S+), sum of weights (\S+)", e).groups() for e in logs}
    assert float(accuracy) > 0.93


async def run(client, job, pods=1):
    await finish(client, await client.create(job))
    await pods_when(client, lambda pod: pod.status.phase == "Succeeded", pods)
    return await finish(client, job)
