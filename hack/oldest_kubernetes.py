"""Prints the directory of the oldest supported Kubernetes, for `KUBEBUILDER_ASSETS`."""

from pathlib import Path

from trimtab.controller.controlplane.binaries import conda_environment
from trimtab.ops.preflight import OLDEST


def programs(major: int, minor: int) -> Path:
    return conda_environment("server", [f"kubernetes-server {major}.{minor}.*"]) / "bin"


if __name__ == "__main__":
    print(programs(*OLDEST))
