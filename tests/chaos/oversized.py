"""`python -m tests.chaos.oversized`: one namespace does its worst, and another must not notice."""

import argparse
import asyncio
import contextlib
import re
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import aiohttp
import msgspec

from tests.chaos import odd_objects
from tests.chaos.world import HOME, pid_of, until
from tests.local.support import trimtab_command
from tests.training import jobset, replicated, train_job
from trimtab.apis import ObjectMeta, crd
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Namespace, ServiceAccount
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.controller import ApiError, Client, ModelMismatch
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.testing import ControlPlane
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation

MOST_MIB, MOST_SECONDS = 500, 2
STOCK = {"name": "torch-distributed"}
AT_ONCE = 6
# A process of its own, or the time that ours takes to make large objects would count as a wait.
PROBE = """
import pathlib, sys, time, urllib.request
url, pid = sys.argv[1:]
def cpu():
    return int(pathlib.Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
while True:
    began, used = time.monotonic(), cpu()
    urllib.request.urlopen(url, timeout=60).close()
    print(time.monotonic() - began, cpu() - used)
    time.sleep(0.05)
"""


class Siege:
    """The manager with all its features and webhooks, as a process of its own."""

    def __init__(self, plane, client, directory):
        self._plane, self.client, self.log = plane, client, directory / "manager.log"
        self._webhooks, self._health = free_ports(2)
        self._url = f"https://127.0.0.1:{self._webhooks}"
        self.valid = odd_objects.valid_objects()
        self.kinds = list(dict.fromkeys(map(type, self.valid)))
        self.answers, self._quiet_jobs = Counter(), 0
        # The longest wait for /healthz, by the clock and by the manager's CPU time. Only the second
        # is the same whatever else the machine does.
        self.slowest = self.busiest = 0.0

    @contextlib.asynccontextmanager
    async def running(self):
        installation = Installation(webhook_url=self._url)
        ours = installation.definitions()
        others = [crd(k) for k in self.kinds if not k.resource_type.built_in]
        for each in others:
            each.metadata.annotations["api-approved.kubernetes.io"] = "unapproved"
        await apply_definitions(self.client, list({e.name: e for e in (*others, *ours)}.values()))
        for name in ("odd", "quiet", "flood"):
            await self.client.create(Namespace(metadata=ObjectMeta(name=name)))
            await self.client.create(
                ServiceAccount(metadata=ObjectMeta(name="default", namespace=name))
            )
        for each in installation.objects():
            await self.client.apply(each)
        kubeconfig = self._plane.kubeconfig_for(f"system:serviceaccount:{HOME}:trimtab")
        flags = [f"--kubeconfig={kubeconfig}", f"--webhook-url={self._url}", "--stock-runtimes"]
        flags += [f"--webhook-bind-address=127.0.0.1:{self._webhooks}"]
        flags += [f"--health-probe-bind-address=127.0.0.1:{self._health}"]
        self._process = Process(trimtab_command("manager", *flags), self.log)
        try:
            await until(lambda: self._asks("readyz"), "the manager")
            # It counts the stacks of threads too, so this only keeps the machine safe.
            resource.prlimit(pid_of(self._process), resource.RLIMIT_DATA, (2**31, 2**31))
            await self.client.wait_for(ClusterTrainingRuntime, STOCK["name"])
            await until(self.serves_the_quiet, "the webhooks")
            async with asyncio.TaskGroup() as tasks:
                probing = tasks.create_task(self._probe())
                yield self
                probing.cancel()
        finally:
            self._process.kill()

    @property
    def mib(self):
        status = Path(f"/proc/{pid_of(self._process)}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024

    def check(self, doing):
        assert self.busiest < MOST_SECONDS, f"/healthz took {self.busiest:.1f} s with {doing}"
        assert self.mib < MOST_MIB, f"the manager took {self.mib} MiB with {doing}"
        tracebacks = [each for each in self.log.read_text().splitlines() if "Traceback" in each]
        assert not tracebacks, f"with {doing}: {tracebacks[0][-3000:]}"

    async def serves_the_quiet(self):
        self._quiet_jobs += 1
        job = train_job(f"job-{self._quiet_jobs}", runtimeRef=STOCK)
        job.metadata.namespace = "quiet"
        await self.client.create(job)
        return await self.client.wait_for(JobSet, job.name, namespace="quiet")

    async def send(self, kind, text, *, dry_run):
        path = _path(kind) + "?dryRun=All" * dry_run
        try:
            await self.client.request("POST", path, body=msgspec.Raw(text.encode()))
            self.answers["accepted"] += 1
        except ModelMismatch:
            self.answers["accepted, and too deep to read"] += 1
        except ApiError as error:
            is_ours = "admission webhook" in str(error)
            assert "failed calling webhook" not in str(error), str(error)[:500]
            self.answers["refused by a webhook" if is_ours else "refused by the server"] += 1

    async def clear(self):
        """There is no garbage collector here. Owners come first, so that nothing is made again."""
        owners = ["Experiment", "Trial", "Task", "TrainJob", "PyTorchJob", "TFJob", "MPIJob"]
        order = {name: index - len(owners) for index, name in enumerate(owners)}
        for kind in sorted(self.kinds, key=lambda each: order.get(each.resource_type.kind, 0)):
            if kind.resource_type.namespaced:
                query = "?labelSelector=!kept&propagationPolicy=Background"
                await asyncio.to_thread(self._plane.kubectl, "delete", "--raw", _path(kind) + query)

    async def _asks(self, route):
        self._process.check()
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._health}/{route}") as reply:
            return reply.ok

    async def _probe(self):
        url, pid = f"http://127.0.0.1:{self._health}/healthz", str(pid_of(self._process))
        probe = await asyncio.create_subprocess_exec(
            sys.executable, "-uc", PROBE, url, pid, stdout=asyncio.subprocess.PIPE
        )
        try:
            async for line in probe.stdout:
                waited, used = map(float, line.split())
                self.slowest, self.busiest = max(self.slowest, waited), max(self.busiest, used)
            raise AssertionError(f"/healthz did not answer:\n{self._process.last_lines()}")
        finally:
            with contextlib.suppress(ProcessLookupError):
                probe.kill()
            await probe.wait()


def _path(kind):
    own = kind.resource_type
    root = f"/apis/{own.api_version}" if own.group else "/api/v1"
    return f"{root}{'/namespaces/odd' * own.namespaced}/{own.plural}"


@contextlib.asynccontextmanager
async def besieged(directory):
    with ControlPlane(directory / "plane") as plane:
        async with (
            Client(plane.kubeconfig, namespace="odd") as client,
            Siege(plane, client, directory).running() as siege,
        ):
            yield siege


async def odd_rounds(siege, *, rounds, seed):
    """Each round has one object for each valid one, by dry run and then by create."""
    for each in odd_objects.fixtures():
        each.metadata.labels["kept"] = "true"
        await siege.client.apply(each)
    for round in range(rounds):
        order = list(enumerate(siege.valid))
        Random(f"{seed} {round}").shuffle(order)
        for start in range(0, len(order), AT_ONCE):
            names = []
            for index, valid in order[start : start + AT_ONCE]:
                names.append(name := f"odd-{seed}-{round}-{index}")
                text = odd_objects.odd_text(valid, name, Random(name))
                for dry_run in (True, False):
                    await siege.send(type(valid), text, dry_run=dry_run)
            await siege.serves_the_quiet()
            siege.check(names)
        await siege.clear()


async def flood(siege, count):
    """Returns how many of the flood's Jobs were still to be made when the quiet job had its own."""
    for index in range(count // 500):
        made = jobset(replicated("a", replicas=500), name=f"flood-{index}")
        made.metadata.namespace = "flood"
        await siege.client.create(made)
    await siege.client.wait_for(Job, "flood-0-a-0", namespace="flood")
    quiet = await siege.serves_the_quiet()
    await siege.client.wait_for(Job, f"{quiet.name}-node-0", namespace="quiet")
    listed = await siege.client.request("GET", "/apis/batch/v1/namespaces/flood/jobs?limit=1")
    await siege.client.request("DELETE", "/apis/jobset.x-k8s.io/v1alpha2/namespaces/flood/jobsets")
    siege.check("a flood")
    return count - 1 - listed["metadata"].get("remainingItemCount", 0)


def summary(siege):
    answers = ", ".join(f"{count} {answer}" for answer, count in sorted(siege.answers.items()))
    waits = f"{siege.slowest:.2f} s ({siege.busiest:.2f} s of CPU)"
    return f"{answers}; /healthz within {waits}, at most {siege.mib} MiB"


async def main(arguments):
    with tempfile.TemporaryDirectory(prefix="trimtab-oversized-") as scratch:
        async with besieged(arguments.keep or Path(scratch)) as siege:
            await odd_rounds(siege, rounds=arguments.rounds, seed=arguments.seed)
            print(f"seed {arguments.seed}: {summary(siege)}")
            assert siege.slowest < MOST_SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.oversized")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new directory for the logs")
    asyncio.run(main(parser.parse_args()))
