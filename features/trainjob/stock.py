"""Keeps the stock runtimes in the cluster: kubectl cannot apply them along with their CRD."""

from collections.abc import AsyncIterator
from typing import Any

from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.apis.trainer.v1alpha1 import GROUP, ClusterTrainingRuntime
from trimtab.controller import Conflict, Context, Controller, Key
from trimtab.features.template_hash import template_hash
from trimtab.runtimes.stock import stock_runtimes

# A runtime that has a stock name but lacks this annotation is somebody else's, and is left alone.
_HASH = "trimtab.dev/stock-hash"


def controller(image: str) -> Controller[Any]:
    stock = {each.name: each for each in stock_runtimes(image)}

    async def reconcile(key: Key, ctx: Context) -> None:
        if key.name not in stock:
            return
        wanted = stock[key.name].model_copy(deep=True)
        if await _is_openshift(ctx):
            _leave_ids_open(wanted)
        digest = wanted.metadata.annotations[_HASH] = template_hash(wanted.to_dict())
        live = await ctx.client.find(type(wanted), key.name)
        if live and live.metadata.annotations.get(_HASH) in (None, digest):
            return
        try:
            await ctx.client.apply(wanted)
        except Conflict:
            ctx.event("Edited", "it was edited, and so is not upgraded", warning=True)

    async def names() -> AsyncIterator[Key]:
        for name in stock:
            yield Key("", name)

    create = PolicyRule(
        api_groups=[GROUP],
        resources=[ClusterTrainingRuntime.resource_type.plural],
        resource_names=list(stock),
        verbs=["create"],
    )
    return Controller.by_key(
        ClusterTrainingRuntime, reconcile, name="stock-runtimes", sources=[names], rules=[create]
    )


async def _is_openshift(ctx: Context) -> bool:
    groups = (await ctx.client.request("GET", "/apis"))["groups"]
    return any(each["name"] == "security.openshift.io" for each in groups)


def _leave_ids_open(runtime: ClusterTrainingRuntime) -> None:
    """OpenShift assigns the user and the volumes' group, and refuses a pod that names others."""
    for replicated in runtime.spec.template.spec.replicated_jobs:
        pod = replicated.template.spec.template.spec
        if pod.security_context:
            pod.security_context.fs_group = None
        for container in pod.containers:
            if container.security_context:
                container.security_context.run_as_user = None
