"""Keeps the stock runtimes in the cluster: kubectl cannot apply them along with their CRD."""

from collections.abc import AsyncIterator
from typing import Any

from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.apis.trainer.v1alpha1 import GROUP, ClusterTrainingRuntime
from trimtab.controller import Conflict, Context, Controller, Key
from trimtab.features.template_hash import template_hash
from trimtab.runtimes.stock import stock_runtimes

# A runtime of the same name without it is somebody else's.
_HASH = "trimtab.dev/stock-hash"


def controller(image: str) -> Controller[Any]:
    stock = {each.name: each for each in stock_runtimes(image)}
    for each in stock.values():
        each.metadata.annotations[_HASH] = template_hash(each.to_dict())

    async def reconcile(key: Key, ctx: Context) -> None:
        if (wanted := stock.get(key.name)) is None:
            return
        live, digest = await ctx.client.find(type(wanted), key.name), wanted.metadata.annotations
        if live and live.metadata.annotations.get(_HASH) in (None, digest[_HASH]):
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
