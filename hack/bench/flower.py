"""Runs one Flower app with FedAvg under Flower's deployment runtime, and under trimtab, in turns.

Both have two sites as processes on loopback. trimtab has TLS and stores each round on disk. Flower
has plain HTTP and keeps its state in memory, which is the quickest way to run it.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from hack.bench.flower_environment import VARIABLES, VERSION, flower_python
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.webhooks import pki
from trimtab.edge.tokens import token_hash
from trimtab.edge.worker import http, peers
from trimtab.ops.demo.digits import Digits

HERE, SITES, PATIENCE_SECONDS = Path(__file__).parent, 2, 1800
CONNECTION = """
[superlink]
default = "here"
[superlink.here]
address = "{address}"
insecure = true
"""
PROJECT = """
[project]
name = "bench"
version = "1.0.0"
[tool.flwr.app]
publisher = "trimtab"
[tool.flwr.app.components]
serverapp = "flower_app:server"
clientapp = "flower_app:client"
[tool.flwr.app.config]
local-steps = 10
rounds = {rounds}
result = "{result}"
"""


class Figures(NamedTuple):
    seconds: float
    """The median time of a round with its evaluation, without the first round."""
    largest: float
    """The peak resident MiB of the aggregating side's largest process."""
    together: float
    """The most that all of that side's processes held at once, in samples 0.2 s apart."""
    accuracy: float
    digest: str


class Run:
    def __init__(self, directory: Path, rounds: int) -> None:
        self.directory, self.rounds, self.processes = directory, rounds, list[Any]()
        self.app, self.result, self.digits = directory / "app", directory / "result", Digits(Path)
        self.app.mkdir()
        shutil.copy(HERE / "flower_app.py", self.app)
        shutil.copy(HERE.parents[1] / "examples/federated/digits_app.py", self.app)
        (self.app / "pyproject.toml").write_text(PROJECT.format(rounds=rounds, result=self.result))
        images, digits = self.digits.images, self.digits.digits
        for site in range(SITES):
            own = digits * SITES // 10 == site
            self.digits.append(directory / f"{site}.txt", images[own], digits[own])

    def start(self, *command: object, **variables: object) -> Any:
        own = {"PATH": f"{flower_python().parent}:{os.environ['PATH']}", "TMPDIR": self.directory}
        own |= {"FLWR_HOME": self.directory / "home", **VARIABLES, **variables}
        with (self.directory / "log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env={name: str(value) for name, value in own.items()},
                cwd=self.app,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def under_flower(self) -> Any:
        port, *ports = free_ports(1 + SITES)
        address, plain = f"127.0.0.1:{port}", ("--insecure", "--host", "127.0.0.1", "--port")
        link = self.start(
            "flower-superlink", "--disable-runtime-dependency-installation", *plain, port
        )
        while link.poll() is None and not is_listening(port):
            time.sleep(0.2)
        for site, own in enumerate(ports):
            config = f'partition-id={site} data-path="{self.directory}/{site}.txt"'
            arguments = "--superlink", address, "--node-config", config
            self.start(
                "flower-supernode", *arguments, *plain, own, FLWR_HOME=self.directory / str(site)
            )
        (home := self.directory / "cli").mkdir()
        (home / "config.toml").write_text(CONNECTION.format(address=address))
        self.start("flwr", "run", ".", "here", "--stream", FLWR_HOME=home)
        return link

    def under_trimtab(self) -> Any:
        [port], authority = free_ports(1), pki.new_authority("bench")
        (self.directory / peers.AUTHORITY).write_bytes(authority.certificate)
        for name in (peers.SERVER, peers.CLIENT):
            issued = pki.issue(
                authority, name, hosts=[http.SERVER_NAME] if name == peers.SERVER else []
            )
            (self.directory / name).write_bytes(issued.certificate + issued.key)
        tls = {"TLS_DIRECTORY": self.directory, "REQUIRE_TLS": "true"}
        script = "import flower_app; from trimtab.edge.worker import federated; "
        for site in range(SITES):
            own = {"TRAIN_DATASET_URL": self.directory / f"{site}.txt", "WORKER_TOKEN": site}
            train = script + "federated.train(flower_app.client)"
            self.start("python", "-c", train, AGG_IP="127.0.0.1", AGG_PORT=port, **own, **tls)
        return self.start(
            *("python", "-c", script + f"flower_app.under_trimtab({str(self.result)!r})"),
            AGG_BIND_IP="127.0.0.1",
            AGG_BIND_PORT=port,
            TRAINERS=json.dumps({token_hash(str(n)): f"trainer-{n}" for n in range(SITES)}),
            MODEL_URL=self.directory / "model",
            STRATEGY='{"name": "FedAvg"}',
            exit_round=self.rounds,
            **tls,
        )

    def measure(self, leader: Any) -> Figures:
        largest, together, end = 0.0, 0.0, time.monotonic() + PATIENCE_SECONDS
        while True:
            has_failed = any(each.poll() for each in self.processes) or time.monotonic() > end
            sizes = [mebibytes(each) for each in family(leader.pid)]
            largest = max(largest, *(peak for _, peak in sizes))
            together = max(together, sum(now for now, _ in sizes))
            if self.result.exists():
                break
            if has_failed:
                raise SystemExit((self.directory / "log").read_text()[-5000:])
            time.sleep(0.2)
        told = json.loads(self.result.read_text())
        answers = (self.digits.test_images @ told["weight"] + told["bias"]).argmax(axis=1)
        seconds = float(np.median(np.diff(told["ends"])))
        return Figures(
            seconds, largest, together, self.digits.accuracy(answers), told["digest"][:8]
        )

    def stop(self) -> None:
        for process in self.processes:
            for each in list(family(process.pid)) if process.poll() is None else ():
                with suppress(ProcessLookupError):
                    os.kill(each, signal.SIGKILL)
            process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def family(process: int) -> Iterator[int]:
    yield process
    with suppress(OSError):
        for thread in Path(f"/proc/{process}/task").iterdir():
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from family(int(child))


def mebibytes(process: int) -> tuple[float, float]:
    """What a process holds now, and the most that it has held."""
    with suppress(OSError, KeyError):
        sizes = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path(f"/proc/{process}/status").read_text()))
        return int(sizes["VmRSS"]) / 1024, int(sizes["VmHWM"]) / 1024
    return 0, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sides = {f"Flower {VERSION}": Run.under_flower, "trimtab": Run.under_trimtab}
    figures: dict[str, list[Figures]] = {name: [] for name in sides}
    for name, start in [*sides.items()] * options.repeats:
        with tempfile.TemporaryDirectory() as directory:
            run = Run(Path(directory), options.rounds)
            try:
                figures[name].append(last := run.measure(start(run)))
            finally:
                run.stop()
        memory = f"largest process {last.largest:.0f} MiB, all {last.together:.0f} MiB"
        result = f"accuracy {last.accuracy:.4f}, weights {last.digest}"
        print(f"{name}: {last.seconds:.1f} s a round, {memory}, {result}", flush=True)
    for field in ("seconds", "largest", "together"):
        theirs, ours = (median(getattr(e, field) for e in runs) for runs in figures.values())
        print(f"{field}: median {ours:.1f} against {theirs:.1f}, or {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
