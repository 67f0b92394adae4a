"""Runs the real Kueue beside a local cluster, and puts jobs in its queues."""

import asyncio
import base64
import json
import os
from contextlib import aclosing, closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

from trimtab.apis import Unstructured, yaml_text
from trimtab.apis.core.v1 import Service
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.kueue.v1beta2 import JOB_UID_LABEL, PRIORITY_LABEL, QUEUE_LABEL, Workload
from trimtab.controller.controlplane.ports import free_ports
from trimtab.controller.documents import parse_documents
from trimtab.local.addresses import HOST_LOOPBACK

API = Workload.resource_type.api_version
QUEUE = "team"
PRIORITIES = {"low": 10, "normal": 100, "high": 1000}
FRAMEWORKS = ["kubeflow.org/pytorchjob", "kubeflow.org/tfjob"]
_NAMESPACE = "kueue-system"


def kueue_directory():
    """Skips the test if there is no Kueue. Call it before a cluster is started."""
    if not (directory := os.environ.get("TRIMTAB_KUEUE")):
        pytest.skip("set TRIMTAB_KUEUE to a directory with Kueue's bin/manager and config/")
    return Path(directory)


def start_kueue(cluster, *, kubeconfig=None):
    """Install Kueue with its webhooks, and run it on the host until the cluster stops.

    It has the rights of its own service account, and logs to `state/kueue.log`.
    """
    source, state = kueue_directory(), cluster.directory / "state" / "kueue"
    state.mkdir()
    health, webhooks = free_ports(2)
    stock = cluster.kubectl("kustomize", source / "config/default").encode()
    objects = [each.body for each in parse_documents(stock, "Kueue's manifests")]
    [config] = next(each["data"].values() for each in objects if each["kind"] == "ConfigMap")
    (state / "config.json").write_text(json.dumps(_on_host(config, health, webhooks, state)))
    # The Deployment and the Services are for a Kueue in a pod.
    objects = [e for e in objects if e["kind"] not in ("Deployment", "Service", "APIService")]
    _apply(cluster, [*objects, *_service_to_host(webhooks)])
    account = f"system:serviceaccount:{_NAMESPACE}:kueue-controller-manager"
    kubeconfig = kubeconfig or cluster.control_plane.kubeconfig_for(account)
    flags = [f"--kubeconfig={kubeconfig}", f"--config={state / 'config.json'}"]
    kueue = cluster.launch("kueue", [source / "bin/manager", *flags])
    kueue.wait_until(lambda: _mount_certificates(cluster, state), timeout=300)
    kueue.wait_until(lambda: _is_ready(health), timeout=300)
    cluster.control_plane.discover_kinds()
    classes = [_object("WorkloadPriorityClass", k, value=v) for k, v in PRIORITIES.items()]
    _apply(cluster, classes)


async def make_queue(client, room, *, flavor=None, preempts=True, name=QUEUE):
    """A queue in the client's namespace. `flavor` is the spec of its one ResourceFlavor."""
    own = f"{client.namespace}-{name}"
    quotas = [{"name": key, "nominalQuota": str(amount)} for key, amount in room.items()]
    offered = [{"name": own, "resources": quotas}]
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority" if preempts else "Never"},
        "resourceGroups": [{"coveredResources": list(room), "flavors": offered}],
    }
    for each in (
        _object("ResourceFlavor", own, spec=flavor or {}),
        _object("ClusterQueue", own, spec=spec),
        _object("LocalQueue", name, spec={"clusterQueue": own}),
    ):
        await client.create(Unstructured.of(API, each["kind"]).from_dict(each))
    await client.wait_for(Unstructured.of(API, "LocalQueue"), name, "Active", timeout=300)


async def change_flavor(client, spec, queue=QUEUE):
    """The jobs that are admitted from now on get the new node labels and tolerations."""
    flavor = await client.get(Unstructured.of(API, "ResourceFlavor"), f"{client.namespace}-{queue}")
    await client.patch(flavor, [{"op": "replace", "path": "/spec", "value": spec}], type="json")


def queued(job, priority="normal", queue=QUEUE):
    job.metadata.labels |= {QUEUE_LABEL: queue, PRIORITY_LABEL: priority}
    return job


async def workload_of(client, job, condition=bool):
    """The Workload of a created job, once it meets `condition`: a test, or a condition's type."""
    test = (lambda each: each.has_condition(condition)) if isinstance(condition, str) else condition
    watch = client.watch(Workload, labels={JOB_UID_LABEL: job.metadata.uid})
    async with asyncio.timeout(300), aclosing(watch) as changes:
        async for change in changes:
            if test(change.object):
                return change.object
    return None


def _object(kind, name, **fields):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields}


def _apply(cluster, objects):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    # To validate a List, kubectl would have the server build all its OpenAPI, which takes long.
    cluster.kubectl("apply", "--server-side", "--validate=false", "-f", "-", stdin=listed)


def _service_to_host(port):
    name = "kueue-webhook-service"
    metadata = {"name": name, "namespace": _NAMESPACE}
    service = {"metadata": metadata, "spec": {"ports": [{"port": 443}]}}
    routes = {
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [HOST_LOOPBACK]}],
        "ports": [{"port": port}],
    }
    return [Service.from_dict(service).to_dict(), EndpointSlice.from_dict(routes).to_dict()]


def _on_host(stock, health, webhooks, certificates):
    """Kueue's own configuration, with each listener on loopback or switched off."""
    [(_, config)] = yaml_text.load(stock)
    config["integrations"]["frameworks"] += FRAMEWORKS
    return config | {
        "namespace": _NAMESPACE,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhooks, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
    }


def _mount_certificates(cluster, directory):
    """Kueue writes them into a Secret, and waits until a kubelet has made files of them."""
    secret = "secret/kueue-webhook-server-cert"
    data = json.loads(cluster.kubectl("get", secret, "-n", _NAMESPACE, "-o", "json")).get(
        "data", {}
    )
    for name, content in data.items():
        (directory / name).write_bytes(base64.b64decode(content))
    return bool(data)


def _is_ready(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
