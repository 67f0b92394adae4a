"""Flower in an environment of its own, because its pins conflict with the lock's."""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path

from trimtab.controller.controlplane.binaries import cache_directory

VERSION = "1.42.0"
# These let that environment import this checkout, and keep Flower from calling home.
VARIABLES = {
    "PYTHONPATH": str(Path(sys.prefix, "src")),
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
}


def flower_python() -> Path:
    """It is installed from the package index on the first call."""
    prefix = cache_directory() / f"flower-{VERSION}-{sys.implementation.cache_tag}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            venv.create(prefix, with_pip=True, symlinks=True)
            packages = [f"flwr=={VERSION}", "safetensors", "ml-dtypes"]
            subprocess.run([prefix / "bin/pip", "install", "-q", *packages], check=True)
            (prefix / ".complete").touch()
    return prefix / "bin/python"
