"""Applies the objects around a workload, and deletes objects now or once they expire."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from trimtab.apis import Resource
from trimtab.controller import Context, Result, Watch

# The manager caches only Secrets and ConfigMaps with this label, and not all of the cluster's.
_LABEL = "trimtab.dev/component"


def component_watch(kind: type[Resource]) -> Watch[Any]:
    """A watch for `owns=`. A kind from a CRD need not be installed until a job needs it."""
    return Watch(kind, labels=_LABEL, optional=not kind.resource_type.built_in)


async def apply_components(components: Iterable[Resource], ctx: Context) -> None:
    for each in components:
        each.metadata.labels[_LABEL] = "true"
        # An unlabelled component is kept: the manager that began the job made it to fit the pods.
        is_new = await ctx.client.find(type(each), each.name) is None
        await ctx.apply(each, create_only=is_new or bool(getattr(each, "immutable", False)))


def seconds_left(since: datetime | None, limit: int | None, ctx: Context) -> float | None:
    if since is None or limit is None:
        return None
    return limit - (ctx.now() - since).total_seconds()


async def expire(
    obj: Resource, ended: datetime | None, ttl: int | None, ctx: Context
) -> float | None:
    """Delete `obj` if `ttl` seconds have passed since it `ended`, or return the seconds left."""
    left = seconds_left(ended, ttl, ctx)
    if left is None or left > 0:
        return left
    await ctx.save_status()
    await remove(obj, ctx)
    return None


async def remove(obj: Resource, ctx: Context) -> None:
    """Delete in the foreground, so that no new pod meets an old pod of the same name and rank."""
    if not obj.metadata.deletion_timestamp:
        await ctx.client.delete(obj, propagation="Foreground", missing_ok=True)


async def remove_all(objects: Iterable[Resource], ctx: Context) -> None:
    for each in objects:
        await remove(each, ctx)


def soonest(*waits: float | None) -> Result:
    return Result(requeue_after=min((each for each in waits if each is not None), default=None))
