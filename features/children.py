"""How the training features keep the objects around a workload, and let things expire."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from trimtab.apis import Resource
from trimtab.controller import Context, Result, Watch

# So that the manager caches its own Secrets and ConfigMaps, and not all of the cluster's.
_LABEL = "trimtab.dev/component"


def component_watch(kind: type[Resource]) -> Watch[Any]:
    """For `owns=`. A kind that a CRD brings need not be installed until a job needs it."""
    return Watch(kind, labels=_LABEL, optional=not kind.resource_type.built_in)


async def apply_components(components: Iterable[Resource], ctx: Context) -> None:
    for each in components:
        each.metadata.labels[_LABEL] = "true"
        # One without the label is from the manager that began the job, and fits its pods.
        is_new = await ctx.client.find(type(each), each.name) is None
        await ctx.apply(each, create_only=is_new or bool(getattr(each, "immutable", False)))


def seconds_left(since: datetime | None, limit: int | None, ctx: Context) -> float | None:
    if since is None or limit is None:
        return None
    return limit - (ctx.now() - since).total_seconds()


async def expire(
    obj: Resource, ended: datetime | None, ttl: int | None, ctx: Context
) -> float | None:
    """Delete `obj` if `ttl` seconds have passed since it `ended`, or return those that remain."""
    left = seconds_left(ended, ttl, ctx)
    if left is None or left > 0:
        return left
    await ctx.save_status()
    await remove(obj, ctx)
    return None


async def remove(obj: Resource, ctx: Context) -> None:
    """In the foreground, so that no new pod meets an old one with its name and rank."""
    if not obj.metadata.deletion_timestamp:
        await ctx.client.delete(obj, propagation="Foreground", missing_ok=True)


def soonest(*waits: float | None) -> Result:
    return Result(requeue_after=min((each for each in waits if each is not None), default=None))
