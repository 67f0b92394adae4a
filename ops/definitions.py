"""Puts CRDs into a cluster."""

import asyncio
from collections.abc import Sequence
from functools import partial

from trimtab.apis import Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.controller import Client, KindNotServed
from trimtab.features.ownership import is_ours
from trimtab.ops.installation import Installation
from trimtab.ops.polling import until_done
from trimtab.runtimes.stock import stock_runtimes


async def apply_definitions(
    client: Client, definitions: Sequence[CustomResourceDefinition]
) -> None:
    """Return once the kinds are served. A CRD that another operator installed is left alone."""
    # At once, because the server takes most of a second over a schema with pods in it.
    applied = await asyncio.gather(*(_apply(client, each) for each in definitions))
    ours = [each for each, is_applied in zip(definitions, applied, strict=True) if is_applied]
    for each in ours:
        kind = Unstructured.of(
            f"{each.spec.group}/{each.spec.versions[0].name}", each.spec.names.kind
        )
        # Discovery lists a kind a moment after its CRD is `Established`.
        await until_done(partial(client.find, kind, "any"), KindNotServed)


async def install_definitions(client: Client) -> None:
    """Those of all features, and the stock runtimes that are missing."""
    await apply_definitions(client, Installation().definitions())
    for runtime in stock_runtimes():
        if not await client.find(ClusterTrainingRuntime, runtime.name):
            await client.create(runtime)


async def _apply(client: Client, definition: CustomResourceDefinition) -> bool:
    live = await client.find(CustomResourceDefinition, definition.name)
    if live and not is_ours(live):
        return False
    await client.apply(definition, force=True)
    return True
