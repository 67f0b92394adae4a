"""Finalizers on objects other than the one that a controller reconciles."""

from trimtab.apis import Resource
from trimtab.controller import Client


async def set_finalizer(client: Client, obj: Resource, name: str, *, present: bool) -> None:
    """Raises `Conflict` if `obj` is stale, since an old list could restore a removed finalizer."""
    finalizers = obj.metadata.finalizers
    if (name in finalizers) != present:
        wanted = [each for each in finalizers if each != name] + [name] * present
        metadata = {"finalizers": wanted, "resourceVersion": obj.metadata.resource_version}
        await client.patch(obj, {"metadata": metadata})
