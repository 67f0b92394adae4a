"""Runs Sedna's own library, from TRIMTAB_UPSTREAM, in pods of the local cluster.

The library learns its address by connecting a socket to a public one, so it runs only in pods,
which cannot reach the internet.
"""

import contextlib
import fcntl
import shlex
import subprocess
import sys

from tests.upstream import upstream_files
from trimtab.controller.controlplane.binaries import conda_environment
from trimtab.ops.cluster import running_cluster

# The versions that the library's requirements.txt names, and what scripts for it commonly import.
_PACKAGES = """
colorlog~=4.7.2 fastapi~=0.68.1 joblib~=1.1.0 minio~=7.0.3 tenacity~=8.0.1 uvicorn~=0.14.0
websockets~=9.1 pyyaml requests six watchdog numpy<1.24 pandas<2 scikit-learn<1.2 xgboost<1.3
pycocotools tensorflow-cpu<2.12
"""

_PYTHON = """#!/bin/sh
case "$1 $2" in "-m trimtab"*) exec {ours} "$@";; esac
export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{library} PYTHONDONTWRITEBYTECODE=1
exec {old} "$@"
"""


def old_python(name="sedna", packages=_PACKAGES):
    # Later releases of pip refuse the metadata of this uvicorn.
    prefix = conda_environment(name, ["python 3.8.*", "pip 24.0.*"])
    python = prefix / "bin/python"
    with (prefix / ".pip").open("a+") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)
        installed.seek(0)
        if packages not in installed.read():
            subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
            installed.write(packages)
    return python


@contextlib.contextmanager
def sedna_cluster(directory, python=None):
    """A cluster in whose pods `python` is as in an image with Sedna's library.

    `python -m trimtab…` is still ours, as is a container whose command is `sys.executable`.
    A pod's own PYTHONPATH comes before the library. With no library, the test is skipped.
    """
    [library] = upstream_files("sedna/lib")
    paths = {"ours": sys.executable, "library": library.absolute(), "old": python or old_python()}
    script = directory / "bin/python"
    script.parent.mkdir()
    script.write_text(_PYTHON.format_map({k: shlex.quote(str(v)) for k, v in paths.items()}))
    script.chmod(0o755)
    with running_cluster(directory / "cluster", path=[script.parent]) as cluster:
        yield cluster
