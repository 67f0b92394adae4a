"""The programs that are compared, and what the kernel says that one has used."""

import asyncio
import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

from trimtab.controller.controlplane.binaries import cache_directory
from trimtab.controller.controlplane.processes import Process

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).with_name("peers")
_KOPF = ["kopf==1.*", "kubernetes-asyncio", "uvloop"]
_TOOLS = cache_directory() / "bench"
# These peers are trimtab on another HTTP client. `http2` is pyqwest too.
LIBRARIES = ("aiohttp", "pyqwest", "http2")


def available(wanted):
    """Builds or fetches the peers, and returns the names of those that can run."""
    names = list(wanted)
    for name, compiler in (("go", "go"), ("rust", "cargo")):
        if name in names and not shutil.which(compiler):
            print(f"{compiler} is not installed, so the peer {name} is left out.")
            names.remove(name)
    if "rust" in names:
        build = ["cargo", "build", "-q", "--release", "--locked", "--target-dir", _TOOLS / "rust"]
        subprocess.run(build, cwd=PEERS / "rust", check=True)
    if "go" in names:
        subprocess.run(["go", "build", "-o", _TOOLS / "go"], cwd=PEERS / "go", check=True)
    if "kopf" in names and not (_TOOLS / "kopf/bin/kopf").exists():
        venv.create(_TOOLS / "kopf", with_pip=True)
        subprocess.run([_TOOLS / "kopf/bin/pip", "install", "-q", *_KOPF], check=True)
    if {"pyqwest", "http2"} & {*names} and not (_TOOLS / "pyqwest").exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--target", _TOOLS / "pyqwest"]
        subprocess.run([*pip, "pyqwest==0.16.*"], check=True)
    return names


class Program:
    """Runs under a user of its own, so that the audit log tells its requests."""

    def __init__(self, plane, name, namespace, *flags):
        self.user = f"{name}-{secrets.token_hex(4)}"
        kubeconfig = plane.kubeconfig_for(self.user, groups=["system:masters"])
        own = plane.directory / self.user
        own.mkdir()
        user = json.loads(kubeconfig.read_text())["users"][0]["user"]
        pem = (base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        (own / "client.pem").write_bytes(b"".join(pem))
        shutil.copy(plane.directory / "pki/ca.crt", own)
        place, python = [f"--namespace={namespace}"] * bool(namespace), sys.executable
        kopf = [_TOOLS / "kopf/bin/kopf", "run", "-q", "--standalone"]
        commands = {
            "trimtab": [python, ROOT / "examples/operators/widgets.py", *place],
            "go": [_TOOLS / "go", *place],
            "rust": [_TOOLS / "rust/release/widgets", namespace],
            "kopf": [*kopf, PEERS / "on_kopf.py", *place],
            "floor": [python, PEERS / "floor.py", plane.url, own, namespace],
            "trimtab-pods": [python, PEERS / "pods.py", *place],
            "go-pods": [_TOOLS / "go", "--pods", *place],
            "kopf-pods": [*kopf, PEERS / "pods_on_kopf.py", *place],
            "busy": [python, PEERS / "busy.py", *place],
            "manager": [python, "-P", "-m", "trimtab.cli", "manager", *place],
        }
        for library in LIBRARIES:
            commands[library] = [python, PEERS / "on_library.py", library, own, *place]
        paths = [ROOT, *[_TOOLS / "pyqwest"] * (name in LIBRARIES)]
        variables = {"KUBECONFIG": str(kubeconfig), "PYTHONPATH": os.pathsep.join(map(str, paths))}
        self.began = time.monotonic()
        self.process = Process([*commands[name], *flags], own / "log", variables=variables)
        guard = self.process.guard.pid
        children = Path(f"/proc/{guard}/task/{guard}/children")
        self.process.wait_until(children.read_text)
        self._proc = Path("/proc", children.read_text().split()[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()

    @property
    def cpu(self):
        """In seconds, of all its threads."""
        self.process.check()
        return time.clock_gettime(~int(self._proc.name) << 3 | 2)

    @property
    def peak_mib(self):
        return memory_mib(self._proc, "VmHWM")

    @property
    def mib(self):
        return memory_mib(self._proc, "VmRSS")

    async def until_quiet(self, seconds=0.005, within=1):
        """For a program that may say nothing when it is done: a while with next to no work."""
        while True:
            before = self.cpu
            await asyncio.sleep(within)
            if self.cpu - before < seconds:
                return

    async def until_logged(self, text):
        while text not in self.process.log.read_text():
            self.process.check()
            await asyncio.sleep(0.05)


def memory_mib(proc, field):
    lines = (proc / "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def machine():
    models = [e for e in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in e]
    model = models[0].partition(":")[2].strip() if models else "an unknown CPU"
    return f"{os.cpu_count()} cores of {model}, Python {sys.version.split()[0]}"
