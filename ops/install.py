"""Puts trimtab's CRDs and stock runtimes into a cluster."""

import asyncio
from contextlib import suppress

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, RuntimeRef, TrainJob, TrainJobSpec
from trimtab.controller import Client, KindNotServed, ServerError
from trimtab.features import Feature, load_features
from trimtab.features.ownership import is_ours, signed_definition
from trimtab.runtimes.stock import stock_runtimes

_PATIENCE_SECONDS, _POLL_SECONDS = 60, 0.05


def definitions(features: list[Feature]) -> list[CustomResourceDefinition]:
    return [signed_definition(kind) for feature in features for kind in feature.kinds]


async def install_definitions(client: Client) -> None:
    """Return once the kinds are served. Another's CRD stays as it is, and so does a runtime."""
    features = load_features()
    # At once, because the server takes most of a second over a schema with pods in it.
    await asyncio.gather(*(_install(client, each) for each in definitions(features)))
    for feature in features:
        for kind in feature.kinds:
            await _wait_until_served(client, kind)
    for runtime in stock_runtimes():
        if not await client.find(ClusterTrainingRuntime, runtime.name):
            await client.create(runtime)


async def wait_for_webhooks(client: Client) -> None:
    """Polled: nothing tells when the API server has come to reach and trust them."""
    runtime = stock_runtimes()[0]
    reference = RuntimeRef(name=runtime.name)
    job = TrainJob(
        metadata=ObjectMeta(generate_name="probe-"), spec=TrainJobSpec(runtime_ref=reference)
    )
    for tries_left in reversed(range(int(_PATIENCE_SECONDS / _POLL_SECONDS))):
        try:
            await client.create(job, dry_run=True)
        except ServerError:
            if not tries_left:
                raise
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return


async def _install(client: Client, definition: CustomResourceDefinition) -> None:
    live = await client.find(CustomResourceDefinition, definition.name)
    if live is None or is_ours(live):
        await client.apply(definition, force=True)


async def _wait_until_served(client: Client, kind: type[Resource]) -> None:
    """Polled: discovery lists a kind a moment after its CRD is `Established`, and has no watch."""
    for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
        with suppress(KindNotServed):
            await client.find(kind, "any")
            return
        await asyncio.sleep(_POLL_SECONDS)
    name = kind.resource_type.kind
    raise KindNotServed(f"the server does not serve {name}; see the status of its CRD")
