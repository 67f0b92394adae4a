"""Our scripts stop on SIGTERM as a container's first process, which has no default handlers.

Each runs as PID 1 of a namespace. A stand-in for the program that it waits for sends the signal.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tasks import task, workload
from tests.training import build_all, pod_of, runtime, train_job
from trimtab.controller.controlplane.binaries import binary
from trimtab.runtimes.stock import stock_runtimes

HANGS = "#!/bin/sh\nkill -TERM 1; exec sleep 600"
STOPS_IN_ORDER = "#!/bin/sh\ntrap 'echo stopped; exit 7' TERM; kill -TERM 1; sleep 600 & wait"
SUCCEEDS, FAILS = "#!/bin/sh\n", "#!/bin/sh\nexit 3"


@pytest.fixture
def run(tmp_path):
    """Runs a container's command, with `files` and the paths of its volumes under `tmp_path`."""

    def moved(text):
        return re.sub(r"(?<![\w/])/(?=etc/(mpi|flux)|mnt/|opt/|curve/)", f"{tmp_path}/", text)

    def run(container, files, **variables):
        for name, text in files.items():
            (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(moved(text))
            file.chmod(0o755)
        sandbox = [binary("bwrap"), "--ro-bind", "/", "/", "--bind", tmp_path, tmp_path]
        sandbox += ["--dev", "/dev", "--unshare-pid", "--as-pid-1", "--die-with-parent"]
        # The kubelet makes `$` of `$$`.
        words = [moved(each).replace("$$", "$") for each in (*container.command, *container.args)]
        path = f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.defpath}"
        env = {"PATH": path, **variables}
        done = subprocess.run(
            [*sandbox, *words], env=env, stdout=subprocess.PIPE, text=True, timeout=20
        )
        return done.returncode, done.stdout

    return run


def mpi_job():
    [stock] = [each for each in stock_runtimes() if each.name == "openmpi-distributed"]
    return build_all(train_job(runtimeRef={"name": stock.name}, trainer={"numNodes": 2}), stock)


def flux_job():
    config, _, jobset = build_all(train_job(), runtime(policy={"flux": {}}))
    files = {f"etc/flux-config/{name}": text for name, text in config.data.items()}
    files |= {"curve/curve.cert": "", "mnt/flux/software/a": "", "opt/software/b": ""}
    return pod_of(jobset), files


@pytest.mark.parametrize(("getent", "code"), [(HANGS, 143), (SUCCEEDS, 0)])
def test_the_wait_for_a_host(run, getent, code):
    c10d = task(custom={"runtime": {"torchrun": {"rdzvBackend": "C10D"}}})
    [waiter] = pod_of(workload(c10d)).init_containers
    assert run(waiter, {"bin/getent": getent}) == (code, "")


@pytest.mark.parametrize(("ssh", "code"), [(HANGS, 143), (SUCCEEDS, 0)])
def test_the_wait_for_mpi_workers(run, ssh, code):
    [waiter] = pod_of(mpi_job()[-1]).init_containers
    assert run(waiter, {"etc/mpi/kubexec.sh": ssh}) == (code, "")


def test_an_mpi_worker_that_has_not_started_sshd_yet(run):
    _, config, jobset = mpi_job()
    files = {"etc/mpi/sshd.sh": config.data["sshd.sh"], "etc/mpi-ssh/id_rsa": ""}
    files |= {"bin/id": "#!/bin/sh\nkill -TERM 1; echo 1000", "bin/sshd": FAILS}
    assert run(pod_of(jobset, 1).containers[0], files) == (143, "")


@pytest.mark.parametrize(("cp", "code"), [(HANGS, 143), (FAILS, 3), (SUCCEEDS, 0)])
def test_the_flux_installer(run, cp, code):
    pod, files = flux_job()
    assert run(pod.init_containers[0], files | {"bin/cp": cp}) == (code, "")


@pytest.mark.parametrize(
    ("programs", "output"),
    [
        ({"bin/cp": HANGS}, ""),
        ({"bin/broker": STOPS_IN_ORDER}, "stopped\n"),
        ({"bin/broker": FAILS, "bin/sleep": "#!/bin/sh\nkill -TERM 1; exec /bin/sleep 600"}, ""),
    ],
    ids=["copying", "serving", "between tries"],
)
def test_a_flux_follower(run, programs, output):
    pod, files = flux_job()
    files["bin/flux"] = '#!/bin/sh\n[ "$1" = R ] || exec broker'
    assert run(pod.containers[0], files | programs, HOSTNAME="other") == (143, output)


def test_rays_submitter(run, tmp_path):
    slow_import = "import os, signal, time; os.kill(1, signal.SIGTERM); time.sleep(600)"
    submitter = pod_of(workload(task("ray")), -1).containers[0]
    assert run(submitter, {"ray/__init__.py": slow_import}, PYTHONPATH=str(tmp_path)) == (143, "")


@pytest.mark.parametrize(
    ("spark", "end"), [(HANGS, (143, "")), (STOPS_IN_ORDER, (7, "stopped\n")), (FAILS, (3, ""))]
)
def test_spark(run, spark, end):
    master = pod_of(workload(task("spark"))).containers[0]
    assert run(master, {"opt/spark/bin/spark-class": spark}) == end
