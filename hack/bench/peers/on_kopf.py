"""The Widget operator on kopf. It does not watch its children, as kopf has no way to own them."""

import asyncio

import kopf
from kubernetes_asyncio import client, config


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False
    await config.load_kube_config()
    # kopf's own limit would keep each worker idle for seconds after its object.
    memo.api, memo.workers = client.CoreV1Api(), asyncio.Semaphore(4)


@kopf.on.login()
def login(**options):
    return kopf.login_with_kubeconfig(**options)


@kopf.on.create("example.com", "v1", "widgets")
@kopf.on.update("example.com", "v1", "widgets")
async def reconcile(name, namespace, spec, patch, memo, **_):
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    child["data"] = {"size": str(spec["size"])}
    kopf.adopt(child)
    async with memo.workers:
        await memo.api.patch_namespaced_config_map(
            name,
            namespace,
            child,
            field_manager="kopf",
            _content_type="application/apply-patch+yaml",
        )
    patch.status["size"] = spec["size"]
