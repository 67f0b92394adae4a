"""Puts trimtab's CRDs and stock runtimes into a cluster."""

from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.controller import Client
from trimtab.features import Feature, load_features
from trimtab.features.ownership import is_ours, signed_definition
from trimtab.runtimes.stock import stock_runtimes


def definitions(features: list[Feature]) -> list[CustomResourceDefinition]:
    return [signed_definition(kind) for feature in features for kind in feature.kinds]


async def install_definitions(client: Client) -> None:
    """Return once the kinds are served. Another's CRD stays as it is, and so does a runtime."""
    wanted = definitions(load_features())
    for definition in wanted:
        live = await client.find(CustomResourceDefinition, definition.name)
        if live is None or is_ours(live):
            await client.apply(definition, force=True)
    for definition in wanted:
        await client.wait_for(CustomResourceDefinition, definition.name, "Established")
    for runtime in stock_runtimes():
        if not await client.find(ClusterTrainingRuntime, runtime.name):
            await client.create(runtime)
