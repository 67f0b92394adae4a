"""Builds the Dockerfile with buildah, and the two images that a cluster needs of itself."""

import json
import os
import resource
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster import systems
from tests.cluster.machine import run
from tests.helm import helm_binary
from trimtab.controller.controlplane.binaries import binary

PROJECT = Path(__file__).parents[2]
RELEASE = "e0fe5c1"
# None is `latest`, which a kubelet would try to pull.
FULL, SLIM = "localhost/trimtab:full", "localhost/trimtab:slim"
BACKUPS, MPI = "localhost/backups:1", "localhost/mpi:1"
AS_ROOT, RELEASED = "localhost/trimtab:root", f"localhost/trimtab:{RELEASE}"
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


def build_all(work, say, *, released):
    """Leave an archive of each image in `work/images`, and their sizes in `work/sizes.json`."""
    say("fetching Debian, Kubernetes and buildah, unless the cache has them")
    with ThreadPoolExecutor() as threads:
        fetches = [threads.submit(each) for each in (systems.node_programs, systems.buildah)]
        fetches += [threads.submit(binary, "kubectl"), threads.submit(helm_binary)]
        systems.unpack(work)
        for each in fetches:
            each.result()
    builder = Builder(work)
    base = ["--cmd=python3", "--env=LANG=C.UTF-8", f"--env=PATH={_PATH}"]
    builder.pack(work / "python", "/", "docker.io/library/python:3.11-slim", *base)
    shutil.rmtree(work / "python")
    for name, program, arguments in (
        ("pause", work / "node/usr/bin/catatonit", ["-P"]),
        ("coredns", systems.node_programs() / "coredns", []),
    ):
        entrypoint = json.dumps([f"/{name}", *arguments])
        builder.pack(program, f"/{name}", f"localhost/{name}:local", f"--entrypoint={entrypoint}")
        builder.save(f"localhost/{name}:local")
    say("building the slim image")
    sizes = {SLIM: builder.build(PROJECT, SLIM, "--target=slim")}
    builder.build(PROJECT / "examples/backups", BACKUPS, f"--build-arg=BASE={SLIM}")
    say("building the full image")
    sizes[FULL] = builder.build(PROJECT, FULL)
    if released:
        say(f"building the image of {RELEASE}")
        source = work / "released/trimtab"
        source.mkdir(parents=True)
        run("git", "-C", PROJECT, "archive", "-o", work / "released.tar", RELEASE)
        run("tar", "-C", source, "-xf", work / "released.tar")
        builder.build(source, RELEASED)
        _declare_entry_points(source)
        (own := work / "own").mkdir()
        (own / "Dockerfile").write_text(f"FROM {SLIM}\nUSER root\n")
        builder.build(own, AS_ROOT)
        builder.build(Path(__file__).with_name("mpi"), MPI)
    (work / "sizes.json").write_text(json.dumps(sizes))


def _declare_entry_points(source):
    """Otherwise the release's command would load this checkout's features too."""
    groups = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := source.with_name("trimtab-0.1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: trimtab\nVersion: 0.1.0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)


class Builder:
    def __init__(self, work):
        self._archives, self._folder = work / "images", work / "builder"
        self._archives.mkdir(exist_ok=True)
        (self._folder / "tmp").mkdir(parents=True, exist_ok=True)
        policy = self._write("policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
        self._policy = f"--signature-policy={policy}"
        settings = f'[engine]\nhelper_binaries_dir = ["{work}/node/usr/lib/podman"]\n'
        settings += f'[network]\nnetwork_config_dir = "{self._folder}/networks"\n'
        self._variables = os.environ | {
            "CONTAINERS_CONF": str(self._write("containers.conf", settings)),
            "TMPDIR": str(self._folder / "tmp"),
        }

    def pack(self, source, destination, tag, *config):
        container = self._buildah("from", self._policy, "scratch").split()[-1]
        self._buildah("add", container, source, destination)
        self._buildah("config", *config, container)
        self._buildah("commit", "--rm", self._policy, container, tag)

    def build(self, source, tag, *options):
        """Return the size of the image, unpacked."""
        # buildah's own limits are above what a machine may allow.
        limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
        ulimits = [f"--ulimit={name}={resource.getrlimit(e)[1]}" for name, e in limits.items()]
        flags = [self._policy, "--isolation=chroot", "--pull=never", "--layers", *ulimits]
        self._buildah("build", *flags, *self._pip_mounts(), *options, "--tag", tag, source)
        return self.save(tag).stat().st_size

    def save(self, tag):
        archive = self._archives / f"{tag.removeprefix('localhost/').replace(':', '-')}.tar"
        archive.unlink(missing_ok=True)
        self._buildah("push", self._policy, tag, f"docker-archive:{archive}:{tag}")
        return archive

    def _pip_mounts(self):
        """The machine's index and authorities, for `RUN` alone: they stay out of the image."""
        listed = run(sys.executable, "-m", "pip", "config", "list").splitlines()
        pairs = (line.partition("=") for line in listed)
        given = {key.rpartition(".")[2]: value.strip("'") for key, _, value in pairs}
        kept = ("index-url", "extra-index-url", "trusted-host", "default-timeout")
        lines = [f"{key} = {given[key]}" for key in kept if key in given]
        mounts = []
        if "cert" in given:
            lines.append("cert = /etc/pip.crt")
            mounts.append(f"--volume={given['cert']}:/etc/pip.crt:ro")
        settings = self._write("pip.conf", "\n".join(["[global]", *lines]))
        return [*mounts, f"--volume={settings}:/etc/pip.conf:ro"]

    def _buildah(self, *arguments):
        # It writes to these whatever `--root` says.
        script = 'for each in /run/lock /var/lib /var/cache; do mount -t tmpfs x $each; done; "$@"'
        storage = [f"--root={self._folder}/store", f"--runroot={self._folder}/run"]
        command = [systems.buildah(), *storage, "--storage-driver=overlay", *arguments]
        return run("unshare", "--mount", "sh", "-ec", script, "sh", *command, env=self._variables)

    def _write(self, name, text):
        (self._folder / name).write_text(text)
        return self._folder / name
