"""`trimtab up --resume`, and a plain `up` after it, as an ordinary user."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.local.support import (
    PATIENCE,
    SERVER,
    Namespace,
    eventually,
    is_ready,
    mount,
    processes_naming,
    python,
    shell,
    trimtab_command,
)
from tests.local.unprivileged import without_root
from trimtab.local.directory import ClusterDirectory
from trimtab.ops import lifetime

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MOUNTS = [mount("out", "/out")]
VOLUMES = [{"name": "out", "persistentVolumeClaim": {"claimName": "results"}}]
CALLS_THE_API = """
import ssl, urllib.request
account = "/var/run/secrets/kubernetes.io/serviceaccount"
headers = {"Authorization": "Bearer " + open(f"{account}/token").read()}
request = urllib.request.Request("https://kubernetes.default.svc/api", headers=headers)
tls = ssl.create_default_context(cafile=f"{account}/ca.crt")
print(patiently(lambda: urllib.request.urlopen(request, context=tls)).status)
"""


@pytest.fixture
def up(tmp_path):
    def up(*options):
        command = trimtab_command("up", "--detach", "--dir", tmp_path / "cluster", *options)
        done = subprocess.run(without_root(command, tmp_path), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    yield up
    lifetime.stop(tmp_path / "cluster")


def counting(name, then="true", **fields):
    """A container that notes each of its runs in the claim, and prints the run's number."""
    script = f"echo >> /out/{name}; echo run $(wc -l < /out/{name}); {then}"
    return shell(script, name, volumeMounts=MOUNTS, **fields)


def train(ns, name):
    spec = {"runtimeRef": {"name": "torch-distributed"}, "trainer": {"command": ["echo", name]}}
    ns.apply("TrainJob", name, "trainer.kubeflow.org/v1alpha1", spec=spec)
    ns.kubectl("wait", f"trainjob/{name}", "--for=condition=Complete", "--timeout=120s")


def read(ns, *what):
    return json.loads(ns.kubectl("get", *what, "-ojson"))


def test_a_killed_cluster_is_resumed_and_a_new_one_keeps_its_files(up, tmp_path):
    directory = ClusterDirectory(tmp_path / "cluster")
    assert up() == ""
    ns = Namespace(directory.kubeconfig, "lab")
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    ns.apply("PersistentVolumeClaim", "results", spec=claim)
    ns.apply("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    ns.kubectl("label", "node", "edge-0", "mine=yes")
    idle = "exec sleep 900"
    ns.start("done", counting("done"), volumes=VOLUMES)
    ns.start("never", counting("never", idle), volumes=VOLUMES)
    ns.start(
        "starting", counting("unborn"), initContainers=[counting("slow", idle)], volumes=VOLUMES
    )
    both = counting("quick"), counting("long", idle)
    ns.start("retried", *both, volumes=VOLUMES, restartPolicy="OnFailure")
    always = {"restartPolicy": "Always", "initContainers": [counting("init")], "volumes": VOLUMES}
    ns.start("web", python(SERVER), labels={"app": "web"}, **always)
    ns.start(
        "leaving", counting("leaving", f"trap '' TERM; {idle}"), **always | {"initContainers": []}
    )
    train(ns, "before")
    ns.output("done")
    for name in ("never", "leaving", "web"):
        ns.ready(name)
    ns.status("starting", lambda status: status["initContainerStatuses"][0]["state"]["running"])
    ns.status("retried", lambda status: any(e["ready"] for e in status["containerStatuses"]))
    ns.status("retried", lambda status: status["containerStatuses"][0]["state"]["terminated"])
    ns.kubectl("delete", "pod", "leaving", "--grace-period=900", "--wait=false")
    job = read(ns, "trainjob", "before")
    ended = {k: v for k, v in ns.pods().items() if v["status"]["phase"] == "Succeeded"}
    assert len(ended) == 2
    ns.kubectl("create", "configmap", "last-words")

    os.kill(directory.holder(), signal.SIGKILL)
    eventually(lambda: not processes_naming(directory.path))
    assert up("--resume") == ""
    ns.connect()

    agents = read(ns, "pods", "-n", "trimtab-system")["items"]
    assert [is_ready(each["status"]) for each in agents] == [True] * 3
    assert [each["status"]["containerStatuses"][0]["restartCount"] for each in agents] == [1] * 3
    assert read(ns, "configmap", "last-words")
    assert read(ns, "node", "edge-0")["metadata"]["labels"]["mine"] == "yes"

    never = ns.ended("never")
    assert (never["phase"], never["reason"]) == ("Failed", "NodeRestarted")
    assert never["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 255
    assert ns.ended("starting")["reason"] == "NodeRestarted"
    assert ns.logs("done") == ns.logs("never") == "run 1\n"
    assert ns.ready("web")["containerStatuses"][0]["restartCount"] == 1
    ns.status("retried", lambda status: any(e["ready"] for e in status["containerStatuses"]))
    eventually(lambda: ns.logs("retried", "-c", "long") == "run 2\n")
    assert ns.logs("retried", "-c", "long", "--previous") == "run 1\n"
    eventually(lambda: "leaving" not in ns.pods())

    ns.start("client", python(f"{PATIENCE}\nprint(get('web'))\n{CALLS_THE_API}"))
    assert ns.output("client") == "web\n200\n"
    wrong = {"apiVersion": job["apiVersion"], "kind": "TrainJob", "metadata": {"name": "wrong"}}
    wrong["spec"] = {"runtimeRef": {"name": "absent"}}
    assert "denied" in ns.kubectl("create", "-f", "-", stdin=json.dumps(wrong), fails=True)
    train(ns, "after")
    (directory.nodes / "edge-0/rows.txt").write_text("a\nb\n")
    rows = {"url": "/rows.txt", "format": "txt", "nodeName": "edge-0"}
    ns.apply("Dataset", "rows", "sedna.io/v1alpha1", spec=rows)
    eventually(
        lambda: read(ns, "datasets.sedna.io", "rows").get("status", {}).get("numberOfSamples")
    )

    assert read(ns, "trainjob", "before") == job
    assert {name: ns.pods()[name] for name in ended} == ended
    ns.kubectl("delete", "pod", "done")
    eventually(lambda: not (directory.pods / ended["done"]["metadata"]["uid"]).exists())

    lifetime.stop(directory.path)
    folder = Path(up().removeprefix("The files of the last run's claims are now in ").strip())
    runs = {each.name: len(each.read_text()) for each in (folder / "lab/results").iterdir()}
    once = dict.fromkeys(["done", "never", "slow", "quick", "leaving"], 1)
    assert runs == {**once, "long": 2, "init": 2}
    assert "not found" in ns.kubectl("get", "namespace", "lab", fails=True)
