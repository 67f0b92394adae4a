"""Finds the control plane's programs, and fetches them from conda-forge on first use."""

import asyncio
import fcntl
import hashlib
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.controller.errors import ConfigError

_PACKAGES = ["kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd"]
if sys.platform == "linux":
    _PACKAGES.append("bubblewrap")
# Few users need these programs, so each is fetched by itself, from the package named here.
_OPTIONAL = {"pasta": "passt"}


def binary(name: str) -> Path:
    """The path of `etcd`, `kube-apiserver`, `kubectl` and the like.

    A program in the directory named by `KUBEBUILDER_ASSETS` comes first.
    """
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (Path(assets) / name).is_file():
        return Path(assets).absolute() / name
    if package := _OPTIONAL.get(name):
        path = conda_environment(package, [package]) / "bin" / name
    else:
        path = conda_environment("control-plane", _PACKAGES) / "bin" / name
    if not path.is_file():
        raise ConfigError(f"{name} is in neither KUBEBUILDER_ASSETS nor {path.parent}")
    return path


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trimtab"


def conda_environment(name: str, packages: Sequence[str]) -> Path:
    """Install conda-forge packages into the user's cache, once, and return their prefix."""
    digest = hashlib.sha256("\n".join(packages).encode()).hexdigest()[:8]
    prefix = cache_directory() / f"{name}-{digest}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            # A new thread is needed, because the caller's may already run an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _install(packages, prefix)).result()
            complete.touch()
    return prefix


async def _install(packages: Sequence[str], prefix: Path) -> None:
    advice = "or set KUBEBUILDER_ASSETS to a directory that holds the programs"
    try:
        import rattler
    except ImportError:
        raise ConfigError(f"install trimtab's `local` extra, {advice}") from None
    names = ", ".join(packages)
    print(f"Fetching {names} into {prefix}", file=sys.stderr)
    try:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        message = f"cannot fetch {names} from conda-forge: {error}; try again, {advice}"
        raise ConfigError(message) from error
