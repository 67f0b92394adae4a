"""The programs and root file systems of the tier, from Debian and conda-forge.

Each is made once and kept in the user's cache.
"""

import asyncio
import hashlib
import os
import shutil
from pathlib import Path

import rattler

from tests.cluster.machine import run
from trimtab.controller.controlplane.binaries import cache_directory, conda_environment

_SUITE = "bookworm"
_MIRROR = os.environ.get("DEBIAN_MIRROR", "http://deb.debian.org/debian")
_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_UNUSED = [
    "var/cache/apt",
    "var/lib/apt/lists",
    *(f"usr/share/{e}" for e in ("doc", "man", "locale")),
]
# catatonit is the pause container, and buildah does not start without netavark.
_ON_NODES = (
    "containerd runc containernetworking-plugins iptables iproute2 procps catatonit netavark"
)


def node_programs():
    """The directory of kubelet, kube-proxy and coredns."""
    return conda_environment("node", ["kubernetes-node 1.34.*", "coredns"]) / "bin"


def buildah():
    return conda_environment("builder", ["buildah"]) / "bin/buildah"


def unpack(work):
    """Make `work/node`, a node's root, and `work/python`, which stands in for python:3.11-slim."""
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    archive = cache_directory() / f"systems-{digest}.tar"
    if archive.exists():
        run("tar", "-C", work, "-xf", archive)
        return
    _bootstrap(work / "python", work / "bootstrap")
    run("cp", "-a", work / "python", work / "node")
    _add_node_packages(work / "node")
    asyncio.run(_add_python(work / "python/usr/local", work / "conda"))
    for system in ("node", "python"):
        for folder in _UNUSED:
            shutil.rmtree(work / system / folder)
    # Under one name, so that a run that is killed here leaves nothing that piles up.
    partial = archive.with_name("systems.partial")
    run("tar", "-C", work, "-cf", partial, "node", "python")
    partial.rename(archive)


def _bootstrap(root, tools):
    # With lists of its own, because the machine's may be missing and are not ours to update.
    for folder in ("lists/partial", "cache"):
        (tools / folder).mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={tools}/lists", "-o", f"Dir::Cache={tools}/cache"]
    apt += ["-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3"]
    # A source that does not answer matters only if the download fails.
    run("sh", "-c", '"$@" update || true', "sh", *apt)
    run(*apt, "download", "debootstrap", "debian-archive-keyring", cwd=tools)
    for package in tools.glob("*.deb"):
        run("dpkg", "-x", package, tools)
    run(
        tools / "usr/sbin/debootstrap",
        f"--keyring={tools / _KEYRING}",
        "--variant=minbase",
        "--include=ca-certificates,netbase,tzdata",
        *(_SUITE, root, _MIRROR),
        env=os.environ | {"DEBOOTSTRAP_DIR": str(tools / "usr/share/debootstrap")},
    )
    shutil.rmtree(tools)


def _add_node_packages(root):
    shutil.copy("/etc/hosts", root / "etc/hosts")
    # Or a package would start its service.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    apt = ["chroot", root, "apt-get", "-o", "Acquire::Retries=3"]
    variables = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "TMPDIR": "/tmp"}
    run(*apt, "update", env=variables)
    run(*apt, "install", "-y", "--no-install-recommends", *_ON_NODES.split(), env=variables)


async def _add_python(prefix, downloads):
    shutil.rmtree(prefix)
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], ["python 3.11.*", "pip"], virtual_packages=system
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads,
        alternative_target_prefix="/usr/local",
        show_progress=False,
    )
    shutil.rmtree(downloads)
