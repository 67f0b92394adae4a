"""Plays the parts of Kubernetes that a bare API server lacks."""

import asyncio
import uuid
from contextlib import aclosing, asynccontextmanager
from functools import cache

from trimtab.apis import ObjectMeta, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, Namespace, Service, ServiceAccount
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.controller import Client, Controller
from trimtab.controller.testing import FakeCluster
from trimtab.features import Shared
from trimtab.features.ownership import by_definition, signed
from trimtab.features.registry import load_features
from trimtab.local.addresses import HOST_LOOPBACK
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import Installation
from trimtab.runtimes.stock import stock_runtimes

TRAINING = ["trainjob", "jobset", "kubeflow-jobs"]
MANAGER_USER = "system:serviceaccount:trimtab-system:trimtab"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
THEN = "2026-01-01T00:00:00Z"


async def install_definitions(client, features=()):
    """The CRDs of these features or of all, and the stock runtimes. Each CRD takes a second."""
    await apply_definitions(client, Installation(features=features).definitions())
    for runtime in stock_runtimes():
        if not await client.find(type(runtime), runtime.name):
            await client.create(runtime)


def install_features(kubeconfig, features=()):
    async def install():
        async with Client(kubeconfig) as client:
            await install_definitions(client, features)

    asyncio.run(install())


@cache
def light_definition(*versions):
    """Without the schema of pods, over which the fake would take most of a test's time."""

    def trimmed(schema):
        if not isinstance(schema, dict):
            return [trimmed(each) for each in schema] if isinstance(schema, list) else schema
        return {k: ANYTHING if k == "template" else trimmed(v) for k, v in schema.items()}

    return signed(CustomResourceDefinition.from_dict(trimmed(crd(*versions).to_dict())))


def training_definitions():
    features = load_features(TRAINING)
    kinds = [kind for feature in features for kind in feature.kinds]
    return [light_definition(*versions) for versions in by_definition(kinds)]


def fake_training(*features, webhooks=True, others=()):
    """A fake cluster with those features running, and the CRDs of all that train."""
    parts = [part for each in load_features(features) for part in each.factory(Shared())]
    chosen = [part for part in parts if webhooks or isinstance(part, Controller)]
    return FakeCluster(*chosen, *others, crds=training_definitions())


async def warnings_of(cluster):
    await cluster.settle()
    return [each.reason for each in await cluster.client.list(Event) if each.type == "Warning"]


async def set_job_status(client, name, **status):
    job = await client.wait_for(Job, name)
    await client.patch(job, {"status": {"startTime": THEN, **status}}, subresource="status")


async def succeed(client, name):
    conditions = _conditions(["SuccessCriteriaMet", "Complete"], "CompletionsReached", "")
    await set_job_status(
        client, name, conditions=conditions, completionTime=THEN, active=0, ready=0
    )


async def fail(client, name, reason="BackoffLimitExceeded", message="it crashed"):
    conditions = _conditions(["FailureTarget", "Failed"], reason, message)
    await set_job_status(client, name, conditions=conditions, active=0, ready=0)


def _conditions(types, reason, message):
    shared = {"status": "True", "reason": reason, "message": message, "lastTransitionTime": THEN}
    return [{"type": each, **shared} for each in types]


def is_going(obj):
    return obj.metadata.deletion_timestamp


async def collect(client, kind, name):
    """Wait for a deletion in the foreground, and finish it as the garbage collector would."""
    obj = await client.wait_for(kind, name, is_going)
    assert obj.metadata.finalizers == ["foregroundDeletion"]
    await client.patch(obj, {"metadata": {"finalizers": None}})


async def names(client, kind):
    return [each.name for each in await client.list(kind)]


async def event(client, reason):
    async with asyncio.timeout(60), aclosing(client.watch(Event)) as changes:
        async for change in changes:
            if change.object.reason == reason:
                return change.object
    return None


def writes(control_plane, client):
    """What the manager has written in the client's namespace, events aside."""
    return [
        f"{each.verb} {each.resource} {each.name}".strip()
        for each in control_plane.requests(MANAGER_USER)
        if each.is_write and each.namespace == client.namespace and each.resource != "events"
    ]


@asynccontextmanager
async def new_namespace(cluster):
    """A client in a namespace of the local cluster that is ready for pods."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    async with Client(cluster.kubeconfig, namespace=name) as client:
        namespace = await client.create(Namespace(metadata=ObjectMeta(name=name)))
        await client.wait_for(ServiceAccount, "default")
        yield client
        await client.delete(namespace)


async def service_to_host(client, name, port):
    """Lets the local cluster's pods reach a port on this machine's loopback, as `name`:80."""
    metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    routes = {"addressType": "IPv4", "endpoints": [{"addresses": [HOST_LOOPBACK]}]}
    await client.create(
        Service.from_dict({"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
    )
    await client.create(
        EndpointSlice.from_dict({"metadata": metadata, "ports": [{"port": port}], **routes})
    )
