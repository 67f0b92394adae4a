"""Puts CRDs into a cluster."""

import asyncio
from collections.abc import Sequence
from functools import partial

from trimtab.apis import Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.controller import Client, KindNotServed
from trimtab.controller.retrying import retry
from trimtab.features.ownership import is_ours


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
        await retry(partial(client.find, kind, "any"), 0.05, on=KindNotServed, patience=60)


async def _apply(client: Client, definition: CustomResourceDefinition) -> bool:
    live = await client.find(CustomResourceDefinition, definition.name)
    if live and not is_ours(live):
        return False
    await client.apply(definition, force=True)
    return True
