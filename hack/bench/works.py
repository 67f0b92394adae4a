"""The works that are measured. Each prints its own lines, of medians over the rounds."""

import asyncio
import gc
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import aiohttp

from examples.operators.widgets import Widget, WidgetSpec, widgets
from hack.bench import features, world
from hack.bench.programs import Program, memory_mib
from hack.bench.world import Audit, new_namespace, widget_name
from trimtab.apis import ObjectMeta
from trimtab.apis.coordination.v1 import Lease
from trimtab.controller import Client
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.testing import ControlPlane, FakeCluster
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation
from trimtab.runtimes.stock import stock_runtimes

_LONGEST_SYNC = 120


@dataclass
class Bench:
    plane: ControlPlane
    client: Client
    peers: list[str]
    rounds: int
    scale: float

    def sized(self, count):
        return max(int(count * self.scale), 20)

    def among(self, *names):
        return [each for each in self.peers if each in names]

    async def start_up(self, name):
        """The CPU seconds and MiB that it takes with no objects."""
        with Program(self.plane, name, await new_namespace(self.client)) as program:
            await program.until_quiet()
            return program.cpu, program.peak_mib


class Figures:
    def __init__(self, title):
        self._title, self._values = title, defaultdict(lambda: defaultdict(list))

    def add(self, name, **values):
        for column, value in values.items():
            self._values[name][column].append(value)

    def ours(self, column):
        return median(self._values["trimtab"][column])

    def show(self):
        print(f"\n{self._title}")
        for name, columns in self._values.items():
            cells = (f"{column.replace('_', ' ')} {median(v):.4g}" for column, v in columns.items())
            print(f"  {name:<8} {', '.join(cells)}", flush=True)
        ours = self._values.get("trimtab", {})
        for name in [each for each in self._values if each != "trimtab"]:
            theirs = {k: median(v) for k, v in self._values[name].items() if median(v)}
            cells = [
                f"{k.replace('_', ' ')} {median(ours[k]) / theirs[k]:.2f}x"
                for k in ours
                if k in theirs
            ]
            if cells:
                print(f"  trimtab to {name}: {', '.join(cells)}", flush=True)


async def converge(bench, count=2000, names=None, rounds=None):
    count = bench.sized(count)
    first = Figures(f"Converge {count:,} objects, start-up aside")
    second = Figures("Restart with all converged")
    for _ in range(rounds or bench.rounds):
        for name in names or bench.peers:
            (idle_cpu, idle_mib), namespace = (
                await bench.start_up(name),
                await new_namespace(bench.client),
            )
            await world.add_widgets(bench.client, namespace, count)
            audit = Audit(bench.plane)
            with Program(bench.plane, name, namespace) as program:
                await world.until_converged(bench.client, namespace, count)
                await program.until_quiet()
                first.add(
                    name,
                    CPU_ms_each=(program.cpu - idle_cpu) * 1000 / count,
                    requests_each=audit.requests_for_objects(program.user) / count,
                    KiB_each=(program.peak_mib - idle_mib) * 1024 / count,
                    peak_MiB=program.peak_mib,
                )
            await world.check_children(bench.client, namespace, count)
            with Program(bench.plane, name, namespace) as program:
                await program.until_quiet()
                sent = audit.of(program.user)
                writes, gets = sum(e.is_write for e in sent), sum(e.verb == "get" for e in sent)
                second.add(
                    name,
                    CPU_s=program.cpu,
                    of_it_start_up=idle_cpu,
                    writes=writes,
                    reads_of_one=gets,
                )
    first.show()
    second.show()
    return first


async def arrivals(bench):
    """Each object finds the program idle, so it shares no wake-up or system call with another."""
    count = bench.sized(500)
    figures = Figures(f"{count:,} objects that arrive one at a time, start-up aside")
    for _ in range(bench.rounds):
        for name in bench.peers:
            namespace, audit = await new_namespace(bench.client), Audit(bench.plane)
            with Program(bench.plane, name, namespace) as program:
                await program.until_quiet()
                idle_cpu = program.cpu
                await world.add_widgets_in_turn(bench.client, namespace, count)
                await program.until_quiet()
                figures.add(
                    name,
                    CPU_ms_each=(program.cpu - idle_cpu) * 1000 / count,
                    requests_each=audit.requests_for_objects(program.user) / count,
                )
            await world.check_children(bench.client, namespace, count)
    figures.show()


async def cache(bench, count=10_000, names=("trimtab", "go", "kopf"), rounds=None):
    count, namespace = bench.sized(count), await new_namespace(bench.client)
    size = await world.add_pods(bench.client, namespace, count)
    figures = Figures(f"Cache {count:,} Pods of {size / 1000:.1f} KB; CPU is with start-up aside")
    names = bench.among(*names)
    for _ in range(rounds or bench.rounds):
        for name in list(names):
            idle_cpu, idle_mib = await bench.start_up(f"{name}-pods")
            with Program(bench.plane, f"{name}-pods", namespace) as program:
                try:
                    async with asyncio.timeout(_LONGEST_SYNC):
                        await program.until_logged(
                            "controller runs" if name == "trimtab" else "synced"
                        )
                        await program.until_quiet()
                except TimeoutError:
                    used = f"{program.cpu:.0f} s of CPU and {program.peak_mib:.0f} MiB"
                    print(f"\n{name} has not cached {count:,} Pods after {_LONGEST_SYNC} s, {used}")
                    names.remove(name)
                    continue
                each = (program.peak_mib - idle_mib) * 1024 / count
                figures.add(
                    name, CPU_s=program.cpu - idle_cpu, peak_MiB=program.peak_mib, KiB_each=each
                )
    figures.show()
    return figures


async def latency(bench):
    """From the arrival of a change at the server to that of the first write that answers it."""
    count, changes = bench.sized(10_000), bench.sized(500)
    figures = Figures(
        f"A change during a cold start of {count:,}; then {changes} changes at 50 a second"
    )

    async def resize(namespace, number, size):
        named = Widget(
            metadata=ObjectMeta(name=widget_name(number), namespace=namespace),
            spec=WidgetSpec(size=1),
        )
        await bench.client.patch(named, {"spec": {"size": size}})

    def delays(audit, program, namespace):
        ours = [e for e in audit.of("admin") if e.verb == "patch" and e.namespace == namespace]
        asked = {e.name: e.at for e in ours}
        answers = [
            e for e in audit.of(program.user) if e.is_write and e.at > asked.get(e.name, 9e9)
        ]
        return [(asked[name], at) for name, at in {e.name: e.at for e in reversed(answers)}.items()]

    with ExitStack() as stack:
        running = {}
        for name in bench.among("trimtab", "go"):
            namespace = await new_namespace(bench.client)
            await world.add_widgets(bench.client, namespace, count)
            audit = Audit(bench.plane)
            program = stack.enter_context(Program(bench.plane, name, namespace))
            running[name] = program, namespace
            while sum(each.is_write for each in audit.of(program.user)) < count // 50:
                await asyncio.sleep(0.05)
            begun = {each.name for each in audit.of(program.user)}
            await resize(
                namespace,
                next(n for n in range(count // 2, count) if widget_name(n) not in begun),
                2,
            )
            await world.until_converged(bench.client, namespace, count)
            await program.until_quiet()
            [(asked, answered)] = delays(audit, program, namespace)
            ahead = {e.name for e in audit.of(program.user) if asked < e.at < answered}
            figures.add(name, objects_served_first=len(ahead))
        for size in range(3, 3 + bench.rounds):
            audit = Audit(bench.plane)
            # The tail is mostly the server's, which has slow spells. So they take turns by seconds.
            for first in range(0, changes, 50):
                for _, namespace in running.values():
                    for number in range(first, min(first + 50, changes)):
                        await asyncio.gather(resize(namespace, number, size), asyncio.sleep(0.02))
            for name, (program, namespace) in running.items():
                await program.until_quiet()
                waits = [(end - start) * 1000 for start, end in delays(audit, program, namespace)]
                figures.add(name, p50_ms=median(waits), p99_ms=quantiles(waits, n=100)[-1])
    figures.show()


async def trainjobs(bench, count=2000):
    count, namespace = bench.sized(count), await new_namespace(bench.client)
    await _install(bench.client)
    flags, audit = ["--features=trainjob"], Audit(bench.plane)
    with Program(bench.plane, "manager", namespace, *flags) as program:
        await program.until_quiet()
        idle_cpu, idle_mib = program.cpu, program.peak_mib
    job = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
    job["spec"] = {"runtimeRef": {"name": "torch-distributed"}, "trainer": {"numNodes": 2}}
    bodies = (job | {"metadata": {"name": f"job-{number}"}} for number in range(count))
    await world.create_all(
        bench.client, f"/apis/{job['apiVersion']}/namespaces/{namespace}/trainjobs", bodies
    )
    figures = Figures(f"{count:,} TrainJobs to JobSets, start-up aside")
    with Program(bench.plane, "manager", namespace, *flags) as program:
        while sum(e.is_write and e.resource == "jobsets" for e in audit.of(program.user)) < count:
            await asyncio.sleep(1)
        await program.until_quiet()
        writes = sum(each.is_write for each in audit.of(program.user)) / count
        cpu = (program.cpu - idle_cpu) * 1000 / count
        each = (program.peak_mib - idle_mib) * 1024 / count
        figures.add(
            "trimtab", CPU_ms_each=cpu, writes_each=writes, KiB_each=each, peak_MiB=program.peak_mib
        )
    figures.show()
    return figures


async def tenfold(bench):
    """Each usual size is run again just before, as the server slows with all that it holds."""
    for work, count, cpu, total in (
        (partial(converge, names=["trimtab"], rounds=1), 2000, "CPU_ms_each", 1),
        (trainjobs, 2000, "CPU_ms_each", 1),
        (partial(cache, names=["trimtab", "go"], rounds=1), 10_000, "CPU_s", 10),
    ):
        usual, large = await work(bench, count), await work(bench, count * 10)
        time_ratio = large.ours(cpu) / usual.ours(cpu) / total
        memory_ratio = large.ours("KiB_each") / usual.ours("KiB_each")
        print(
            f"  ten times as many, for each: CPU {time_ratio:.2f}x, memory {memory_ratio:.2f}x",
            flush=True,
        )


async def churn(bench):
    cycles, sizes = bench.sized(200_000), []
    async with FakeCluster(widgets) as cluster:
        for number in range(1, cycles + 1):
            made = Widget(metadata=ObjectMeta(name=widget_name(number)), spec=WidgetSpec(size=1))
            await cluster.client.delete(await cluster.client.create(made))
            if number % (cycles // 10) == 0:
                # Some of what is kept goes with time, which stands still there.
                await cluster.advance(900)
                gc.collect()
                sizes.append(f"{memory_mib(Path('/proc/self'), 'VmRSS'):.0f}")
    print(
        f"\n{cycles:,} creations and deletions on the fake\n  MiB at each tenth: {' '.join(sizes)}"
    )


async def idle(bench):
    await _install(bench.client)
    figures = Figures("An idle manager with every feature, leading and serving probes")
    for _ in range(bench.rounds):
        address = f"127.0.0.1:{free_ports(1)[0]}"
        flags = ["--leader-elect", f"--health-probe-bind-address={address}"]
        with Program(bench.plane, "manager", await new_namespace(bench.client), *flags) as program:
            while not await _is_ready(address):
                await asyncio.sleep(0.02)
            ready = time.monotonic() - program.began
            await program.until_logged("the controller runs")
            await asyncio.sleep(5)
            before, seconds = program.cpu, 30 * min(bench.scale, 1)
            await asyncio.sleep(seconds)
            share = (program.cpu - before) * 100 / seconds
            figures.add(
                "trimtab", ready_s=ready, peak_MiB=program.peak_mib, percent_of_a_core=share
            )
        await _forget_leases(bench.client)
    figures.show()


async def shards(bench):
    count, seconds = bench.sized(250), {1: [], 2: []}
    for _ in range(bench.rounds):
        for replicas, taken in seconds.items():
            namespace, flags = await new_namespace(bench.client), ["--shards=16"]
            programs = [Program(bench.plane, "busy", namespace, *flags) for _ in range(replicas)]
            try:
                while not await _is_spread(bench.client, 16, replicas):
                    await asyncio.sleep(0.2)
                began = time.monotonic()
                await world.add_widgets(bench.client, namespace, count)
                await world.until_converged(bench.client, namespace, count)
                taken.append(time.monotonic() - began)
            finally:
                for each in programs:
                    each.process.kill()
            await _forget_leases(bench.client)
    one, two = map(median, seconds.values())
    print(f"\n{count:,} objects that each take 100 ms of CPU, from their creation on")
    print(f"  one replica {one:.1f} s, two {two:.1f} s: {one / two:.2f}x", flush=True)


async def divided(bench):
    """The memory of one replica that has it all, and then of each of four that start together."""
    count, namespace = bench.sized(20_000), await new_namespace(bench.client)
    _, idle_mib = await bench.start_up("trimtab")
    await world.add_widgets(bench.client, namespace, count)
    with Program(bench.plane, "trimtab", namespace) as program:
        await world.until_converged(bench.client, namespace, count)
    # Like the four, it is measured after a start with all converged.
    with Program(bench.plane, "trimtab", namespace) as program:
        await program.until_logged("the controller runs")
        await program.until_quiet()
        whole, whole_cpu = program.mib - idle_mib, program.cpu
    with ExitStack() as stack:
        start = partial(Program, bench.plane, "trimtab", namespace, "--shards=16")
        replicas = [stack.enter_context(start()) for _ in range(4)]
        while not await _is_spread(bench.client, 16, len(replicas)):
            await asyncio.sleep(0.2)
        # An answer for each of these shows that every shard is at work.
        for name in map(widget_name, range(min(count, 200))):
            named = await bench.client.get(Widget, name, namespace=namespace)
            await bench.client.patch(named, {"spec": {"size": 2}})
            await bench.client.wait_for(
                Widget, name, lambda each: each.status.size == 2, namespace=namespace, timeout=900
            )
        await asyncio.gather(*(each.until_quiet(0.05) for each in replicas))
        print(f"\n{count:,} objects with a child each; MiB above an idle replica's {idle_mib:.0f}")
        print(f"  one replica {whole:.0f}, with {whole_cpu:.1f} s of CPU")
        for each in replicas:
            now, peak = each.mib - idle_mib, each.peak_mib - idle_mib
            shares = f"{now:.0f} ({now / whole:.2f}x), at its peak {peak / whole:.2f}x"
            print(f"  one of four {shares}, with {each.cpu:.1f} s of CPU", flush=True)
    await _forget_leases(bench.client)


async def _is_spread(client, count, replicas):
    holders = [
        each.spec.holder_identity for each in await client.list(Lease) if "-shard-" in each.name
    ]
    return all(holders) and [holders.count(each) for each in holders] == [count // replicas] * count


async def _forget_leases(client):
    for each in await client.list(Lease):
        await client.delete(each)


async def _is_ready(address):
    try:
        async with aiohttp.request("GET", f"http://{address}/readyz") as reply:
            return reply.ok
    except aiohttp.ClientError:
        return False


# The largest come last, as they leave the server slower.
_IN_ORDER = (churn, idle, arrivals, converge, cache, shards, trainjobs, latency, divided, tenfold)
WORKS = {each.__name__: each for each in (*_IN_ORDER, *features.WORKS)}


async def _install(client: Client) -> None:
    await apply_definitions(client, Installation().definitions())
    for runtime in stock_runtimes():
        await client.apply(runtime, force=True)
