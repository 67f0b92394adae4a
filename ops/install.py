"""Applies an installation to a cluster."""

from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.controller import Client, KindNotServed
from trimtab.features.report import Lack, wait_for_lacks
from trimtab.features.shared import MANAGER
from trimtab.ops import rollout
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import WEBHOOKS, WORKLOADS, Installation
from trimtab.ops.uninstall import Removal, Tell


async def install(
    client: Client, installation: Installation, timeout: float, tell: Tell
) -> list[Lack]:
    """Return what the features lack, once the manager and their other workloads serve.

    The parts of an earlier installation that the new installation lacks are removed.
    """
    earlier, objects = await Removal.of(client, timeout, tell), installation.objects()
    manager = next(e for e in objects if isinstance(e, Deployment) and e.name == MANAGER)
    later = [each for each in objects if isinstance(each, WORKLOADS) and each is not manager]
    earlier.remember_kinds(objects)
    await apply_definitions(client, installation.definitions())
    await earlier.stop_rivals(installation)
    await rollout.retry_stuck_pods(client, manager)
    applied = []
    for each in (each for each in objects if each not in later):
        # If a feature's object is of a kind that is not served, the feature reports the lack.
        with suppress(KindNotServed):
            applied.append(await _apply(client, each))
    tell(f"applied {len(applied)} objects; waiting for the manager in {installation.namespace}")
    await rollout.wait_for_manager(client, manager, timeout)
    # Other workloads change only once the manager runs, so that a broken image stops none of them.
    for workload in later:
        await rollout.retry_stuck_pods(client, workload)
        applied.append(await _apply(client, workload))
    await earlier.prune(installation, applied)
    if any(isinstance(each, WEBHOOKS) for each in objects):
        await rollout.prove_webhooks(client, installation, timeout)
    for workload in later:
        tell(f"waiting for the {workload.kind} {workload.name}")
        if away := await rollout.wait_for_workload(client, workload, timeout):
            tell(f"these nodes are not ready, and get their pods later: {', '.join(away)}")
    replicas = [pod.name for pod in await rollout.pods_of(client, manager)]
    lacks = await wait_for_lacks(client, installation.namespace, replicas, timeout)
    await rollout.wait_for_kept(client, installation, timeout)
    return lacks


async def _apply(client: Client, obj: Resource) -> Resource:
    live = await client.apply(obj, force=True)
    if isinstance(obj, WEBHOOKS) and isinstance(live, WEBHOOKS):
        # Webhooks that kubectl applied would stay, and refuse requests that nothing serves now.
        wanted = [hook.name for hook in obj.webhooks]
        kept = [hook for hook in live.webhooks if hook.name in wanted]
        if len(kept) < len(live.webhooks):
            await client.patch(live, {"webhooks": kept})
    return live
