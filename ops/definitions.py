"""Puts CRDs into a cluster."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import compress

from trimtab.apis import Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.controller import Client, Conflict, KindNotServed, ServerError
from trimtab.controller.client.entry import ABSENT
from trimtab.controller.retrying import retry
from trimtab.features.ownership import is_ours


async def apply_definitions(
    client: Client, definitions: Sequence[CustomResourceDefinition]
) -> None:
    """Return once the kinds are served. A CRD that another operator installed is left alone."""
    # All are applied at once, as the server takes most of a second over a schema with pods in it.
    applied = await asyncio.gather(
        *(
            retry(partial(_apply, client, each), 0, on=_may_pass, tries=10, patience=120)
            for each in definitions
        )
    )
    for spec in (each.spec for each in compress(definitions, applied)):
        kind = Unstructured.of(f"{spec.group}/{spec.versions[0].name}", spec.names.kind)
        # Discovery lists a kind a moment after its CRD is `Established`.
        await retry(partial(client.find, kind, "any"), 0.05, on=KindNotServed, patience=60)


def _may_pass(error: BaseException) -> bool:
    # A busy server gives up on a write after 34 s, and a large schema can take it that long.
    return isinstance(error, Conflict | ServerError)


async def _apply(client: Client, definition: CustomResourceDefinition) -> bool:
    live = await client.find(CustomResourceDefinition, definition.name)
    if live and not is_ours(live):
        return False
    # The apply is conditional, as another installer may write between the look and the write.
    version = live.metadata.resource_version if live else ABSENT
    metadata = definition.metadata.model_copy(update={"resource_version": version})
    await client.apply(definition.model_copy(update={"metadata": metadata}), force=True)
    return True
