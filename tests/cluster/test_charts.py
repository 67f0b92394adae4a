"""Helm charts and a renamed kustomize base on real nodes. Each test removes what it installs."""

import json
import subprocess
import sys
from functools import partial

import aiohttp
import pytest

from examples.backups.monitoring import PrometheusRule
from hack.generate_config import CONFIG
from tests.cli.support import output_of
from tests.cluster.cluster import Cluster
from tests.cluster.images import BACKUPS, PROJECT, SLIM
from tests.cluster.support import HOME, ON_CLUSTER, running_pod
from tests.controller.support import eventually, install
from tests.helm import helm, kustomized
from tests.ops.test_deployed import leftovers
from tests.training import train_job
from trimtab.apis import ObjectMeta, Unstructured
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Pod, Secret
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainJob
from trimtab.controller import ApiError

pytestmark = pytest.mark.cluster

Backup = Unstructured.of("example.com/v1", "Backup")
release = partial(helm, kubeconfig=Cluster.kubeconfig)

STORE = """
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        print(self.headers["Authorization"], self.path, body.decode(), flush=True)
        self.send_response(201)
        self.end_headers()
server = HTTPServer(("", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
"""


@pytest.fixture
def uninstalled(cluster):
    """Other tests leave an installation behind."""
    output_of("uninstall", "--crds", *ON_CLUSTER)


async def is_refused(client, obj, text):
    """For webhooks, which the API server reaches a moment after their pods are ready."""
    try:
        await client.create(obj, dry_run=True)
    except ApiError as error:
        return "denied the request" in str(error) and text in str(error)


async def test_the_example_operator_from_its_chart(cluster, client, tmp_path):
    def backup(every):
        return Backup.from_dict(
            {"metadata": {"name": "shop"}, "spec": {"pod": "db", "every": every}}
        )

    async def rules_in(namespace):
        return await client.list(PrometheusRule, namespace=namespace)

    async def stored():
        return [line async for line in client.logs("store") if line.startswith("Bearer")]

    home, program = client.namespace, PROJECT / "examples/backups/backups.py"
    subprocess.check_call([sys.executable, program, "manifests", "--helm", tmp_path])
    helm("lint", "--strict", tmp_path)
    await install(client, PrometheusRule)
    store = await running_pod(client, "store", "python", "-c", STORE, says="listening")
    annotations = {"example.com/dump-command": json.dumps(["echo", "-n", "all rows"])}
    await running_pod(client, "db", annotations=annotations)
    await client.create(
        Secret(metadata=ObjectMeta(name="store"), data={"BACKUPS_STORE_TOKEN": b"key"})
    )
    settings = {"store-url": f"http://{store.status.pod_ip}:8000/d", "alerts-namespace": "default"}
    values = {"image": BACKUPS, "settings": settings, "envFrom": [{"secretRef": {"name": "store"}}]}
    values["replicas"] = 1
    release("install", "backups", tmp_path, "-n", home, "--wait", values=values)

    await eventually(partial(is_refused, client, backup("1m"), "at least 0:05:00"))
    made = await client.create(backup("1h"))
    live = await client.wait_for(Backup, "shop", "Ready", timeout=120)
    assert await stored() == [f"Bearer key /d/{live['status']['lastDump']} all rows"]
    assert len(await rules_in("default")) == 1

    [pod] = await client.list(Pod, labels="app.kubernetes.io/name=backup-operator")
    cluster.kubectl(
        "create", "clusterrolebinding", home, "--clusterrole=backup-operator-metrics-reader",
        f"--serviceaccount={home}:default",
    )  # fmt: skip
    headers = {"Authorization": f"Bearer {(await client.create_token('default')).token}"}
    async with client.port_forward(pod.name, 8080) as port, aiohttp.ClientSession() as session:
        scrape = partial(session.get, f"https://127.0.0.1:{port}/metrics", ssl=False)
        assert (await scrape()).status == 401
        assert "backup_stored_seconds{" in await (await scrape(headers=headers)).text()

    settings["alerts-namespace"] = "kube-public"
    release("upgrade", "backups", tmp_path, "-n", home, "--wait", values=values)
    [old] = await eventually(lambda: rules_in("kube-public"))
    await client.wait_until_gone(PrometheusRule, old.name, namespace="default")
    assert len(await stored()) == 1
    await eventually(partial(is_refused, client, backup("1m"), "at least 0:05:00"))
    await client.delete(made)
    await client.wait_until_gone(PrometheusRule, old.name, namespace="kube-public")

    await client.create(backup("1h"))
    await eventually(lambda: rules_in("kube-public"))
    release("uninstall", "backups", "-n", home)
    assert await client.get(Backup, "shop")
    assert "backup-operator" not in cluster.kubectl(
        "get", "deployments,clusterroles,validatingwebhookconfigurations", "-A", "-oname"
    )
    cluster.kubectl("delete", "crd", "backups.example.com", PrometheusRule.resource_type.crd_name)


def job_without_a_runtime():
    return train_job(runtimeRef={"name": "absent"})


async def agents_are_connected(client, name):
    """An agent is ready only while it is connected to the manager."""

    def are_ready(agents):
        is_current = agents.status.observed_generation == agents.metadata.generation
        return (
            is_current and agents.status.updated_number_scheduled == agents.status.number_ready == 2
        )

    return await client.wait_for(DaemonSet, name, are_ready, namespace=HOME, timeout=180)


async def test_trimtab_from_its_chart(cluster, client, uninstalled):
    chart, values = (CONFIG / "chart", "-n", HOME, "--wait"), {"image": SLIM}
    release("install", "trimtab", *chart, "--create-namespace", values=values)
    await agents_are_connected(client, "trimtab-agent")
    await client.wait_for(ClusterTrainingRuntime, "torch-distributed")
    await eventually(partial(is_refused, client, job_without_a_runtime(), "absent"))
    trainer = {"image": SLIM, "command": ["true"]}
    job = await client.create(train_job(runtimeRef={"name": "torch-distributed"}, trainer=trainer))
    await client.wait_for(TrainJob, job.name, "Complete", timeout=120)

    definitions = cluster.kubectl("get", "crds", "-oname")
    values |= {"features": {"task": False}, "settings": {"allowed-root": ["/var/data"]}}
    release("upgrade", "trimtab", *chart, values=values)
    agents = await agents_are_connected(client, "trimtab-agent")
    assert agents.spec.template.spec.containers[0].args[-1] == "--allowed-root=/var/data"
    assert "trimtab-task" not in cluster.kubectl("get", "clusterroles", "-oname")
    await eventually(partial(is_refused, client, job_without_a_runtime(), "absent"))

    output_of("uninstall", *ON_CLUSTER)
    release("uninstall", "trimtab", "-n", HOME)
    assert leftovers(cluster) == []
    assert cluster.kubectl("get", "crds", "-oname") == definitions
    assert (await client.get(TrainJob, job.name)).has_condition("Complete")
    assert "kubeflow-system" in cluster.kubectl("get", "namespaces", "-oname")
    output_of("uninstall", "--crds", *ON_CLUSTER)


async def test_trimtab_with_a_name_prefix(cluster, client, uninstalled, tmp_path):
    name, _, tag = SLIM.partition(":")
    images = [{"name": "trimtab", "newName": name, "newTag": tag}]
    text = kustomized(tmp_path, CONFIG / "default", namePrefix="team-", images=images)
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=text)
    await agents_are_connected(client, "team-trimtab-agent")
    await eventually(partial(is_refused, client, job_without_a_runtime(), "absent"))
    output_of("uninstall", "--crds", *ON_CLUSTER)
    assert leftovers(cluster) == []
    assert cluster.kubectl("get", "crds", "-oname") == ""
