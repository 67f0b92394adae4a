"""Applies an installation to a cluster, or removes it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from trimtab.apis import PartialObjectMetadata, Resource
from trimtab.apis.admissionregistration.v1 import (
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
)
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import DaemonSet, Deployment
from trimtab.apis.coordination.v1 import Lease
from trimtab.apis.core.v1 import ConfigMap, Pod, Secret, Service, ServiceAccount
from trimtab.apis.kinds import R
from trimtab.apis.policy.v1 import PodDisruptionBudget
from trimtab.apis.rbac.v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import (
    ClusterTrainingRuntime,
    TrainingRuntime,
)
from trimtab.controller import (
    Client,
    Conflict,
    KindNotServed,
    NotFound,
    TrimtabError,
)
from trimtab.controller.leaderelection.shards import is_lease_of_shards
from trimtab.features.edge.settings import GATEWAY
from trimtab.features.finalizers import set_finalizer
from trimtab.features.ownership import is_ours
from trimtab.features.registry import load_features
from trimtab.features.report import REPORT, Lack, wait_for_lacks
from trimtab.features.shared import MANAGER
from trimtab.features.task import in_cluster
from trimtab.features.trainjob.runtime_finalizer import FINALIZER
from trimtab.ops import rollout
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import INSTALLED, PODS, Installation
from trimtab.ops.polling import until_done
from trimtab.plugins.tasks import states
from trimtab.runtimes.stock import stock_runtimes

Tell: TypeAlias = Callable[[str], None]

# In the order of removal. A webhook must not outlive its server, nor a pod its rights.
_WEBHOOKS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
_WORKLOADS = (DaemonSet, Deployment)
_OTHERS = (PodDisruptionBudget, Service, ConfigMap, ServiceAccount)
_RIGHTS = (RoleBinding, Role, ClusterRoleBinding, ClusterRole)
PARTS = (*_WEBHOOKS, *_WORKLOADS, *_OTHERS, *_RIGHTS)


async def install(
    client: Client, installation: Installation, timeout: float, tell: Tell
) -> list[Lack]:
    """Return, once the manager and its agents serve, what its features lack.

    What an earlier installation had beyond this one goes.
    """
    homes, objects = await _homes(client), installation.objects()
    [manager] = [each for each in objects if isinstance(each, Deployment)]
    agents = next((each for each in objects if isinstance(each, DaemonSet)), None)
    await apply_definitions(client, installation.definitions())
    await _stop_rivals(client, installation, timeout, tell)
    await rollout.retry_stuck_pods(client, manager)
    applied = [await _apply(client, each) for each in objects if each is not agents]
    tell(f"applied {len(applied)} objects; waiting for the manager in {installation.namespace}")
    await rollout.wait_for_manager(client, manager, timeout)
    if agents:
        # Only now, so that an image that does not work stops no agent that does.
        await rollout.retry_stuck_pods(client, agents)
        applied.append(await _apply(client, agents))
    await _prune(client, installation, applied, homes, tell)
    if any(isinstance(each, _WEBHOOKS) for each in objects):
        await rollout.prove_webhooks(client, installation, timeout)
    if agents:
        tell("waiting for the agents")
        if away := await rollout.wait_for_agents(client, agents, timeout):
            tell(f"these nodes are not ready, and get their agents later: {', '.join(away)}")
    replicas = [pod.name for pod in await rollout.pods_of(client, manager)]
    lacks = await wait_for_lacks(client, installation.namespace, replicas, timeout)
    has_runtimes = not any(each.feature == "trainjob" for each in lacks)
    if installation.has_trainjobs and installation.stock_runtimes and has_runtimes:
        await _wait_for_runtimes(client, timeout)
    return lacks


async def uninstall(client: Client, *, crds: bool, timeout: float, tell: Tell) -> None:
    """With `crds`, also trimtab's own CRDs, and so every object of their kinds."""
    namespaces = await _homes(client)
    for kind in (*_WEBHOOKS, *_WORKLOADS):
        await _remove(client, await _parts(client, kind), tell)
    for namespace in namespaces:
        # A manager that still runs would put back what is removed next.
        await _wait_until_stopped(client, namespace, timeout)
        await _remove(client, await _made_by_manager(client, namespace), tell)
    if crds or await _has_trainjobs(client):
        await _release_runtimes(client)
    await _release_tasks(client)
    for other in (*_OTHERS, *_RIGHTS):
        await _remove(client, await _parts(client, other), tell)
    if crds:
        names = [kind.resource_type.crd_name for each in load_features() for kind in each.kinds]
        live = [await client.find(CustomResourceDefinition, name) for name in names]
        ours = [each for each in live if each and is_ours(each)]
        await _remove(client, ours, tell)
        await asyncio.gather(*(_wait_until_gone(client, each, timeout) for each in ours))


async def refuse_local(client: Client) -> None:
    """A Service of ours with no selector leads to a manager that is in no pod."""
    if any(not each.spec.selector for each in await _parts(client, Service)):
        raise TrimtabError("this cluster's manager runs outside it: `trimtab up` started both")


async def _prune(
    client: Client, installation: Installation, kept: list[Resource], homes: set[str], tell: Tell
) -> None:
    had_trainjobs, uids = await _has_trainjobs(client), {each.metadata.uid for each in kept}
    for kind in PARTS:
        parts = await _parts(client, kind)
        await _remove(client, [each for each in parts if each.metadata.uid not in uids], tell)
    for namespace in homes - {installation.namespace}:
        await _remove(client, await _made_by_manager(client, namespace), tell)
    if had_trainjobs and not installation.has_trainjobs:
        await _release_runtimes(client)
    if "task" not in installation.chosen:
        await _release_tasks(client)


async def _wait_for_runtimes(client: Client, timeout: float) -> None:
    for runtime in stock_runtimes():
        try:
            await client.wait_for(ClusterTrainingRuntime, runtime.name, timeout=timeout)
        except TimeoutError:
            problem = f"the manager has not made the runtime {runtime.name} after {timeout:g} s"
            raise TrimtabError(f"{problem}; its log says why") from None


async def _stop_rivals(
    client: Client, installation: Installation, timeout: float, tell: Tell
) -> None:
    """Stop old replicas that use other Leases, so that old and new never write together."""
    for old in await _parts(client, Deployment):
        # Not its flags: a variable or a file of settings may have given it shards.
        had_shards = any(each.name != MANAGER for each in await _leases(client, old.namespace))
        if (had_shards and not installation.shards) or old.namespace != installation.namespace:
            await _remove(client, [old], tell)
            await _wait_until_stopped(client, old.namespace, timeout)
            await _remove(client, await _leases(client, old.namespace), tell)


async def _wait_until_stopped(client: Client, namespace: str, timeout: float) -> None:
    for pod in await client.list(Pod, namespace=namespace, labels=PODS):
        await _wait_until_gone(client, pod, timeout)


async def _homes(client: Client) -> set[str]:
    return {each.namespace for each in await _parts(client, ServiceAccount)}


async def _leases(client: Client, namespace: str) -> list[Resource]:
    leases = await client.list(Lease, namespace=namespace)
    return [e for e in leases if e.name == MANAGER or is_lease_of_shards(MANAGER, e.name)]


async def _made_by_manager(client: Client, namespace: str) -> list[Resource]:
    made = [(Secret, f"{MANAGER}-webhook-tls"), (Secret, GATEWAY), (ConfigMap, GATEWAY)]
    made.append((ConfigMap, REPORT))
    found = [await client.find(kind, name, namespace=namespace) for kind, name in made]
    return [*filter(None, found), *await _leases(client, namespace)]


async def _apply(client: Client, obj: Resource) -> Resource:
    live = await client.apply(obj, force=True)
    if isinstance(obj, _WEBHOOKS) and isinstance(live, _WEBHOOKS):
        # Those that kubectl applied would stay, and refuse requests that nothing serves any more.
        wanted = [hook.name for hook in obj.webhooks]
        if len(kept := [hook for hook in live.webhooks if hook.name in wanted]) < len(
            live.webhooks
        ):
            await client.patch(live, {"webhooks": kept})
    return live


async def _wait_until_gone(client: Client, obj: Resource, timeout: float) -> None:
    try:
        await client.wait_until_gone(type(obj), obj.name, namespace=obj.namespace, timeout=timeout)
    except TimeoutError:
        raise TrimtabError(f"{obj.kind} {obj.name} is still there after {timeout:g} s") from None


async def _parts(client: Client, kind: type[R]) -> list[R]:
    return await client.list(kind, all_namespaces=True, labels=INSTALLED)


async def _has_trainjobs(client: Client) -> bool:
    """If not, the runtimes' finalizers are those of Kubeflow's own manager."""
    return await client.find(ClusterRole, f"{MANAGER}-trainjob") is not None


async def _remove(client: Client, objects: Sequence[Resource], tell: Tell) -> None:
    for each in objects:
        await client.delete(each, missing_ok=True)
        tell(f"deleted {each.kind} {'/'.join(filter(None, (each.namespace, each.name)))}")


async def _release_runtimes(client: Client) -> None:
    await _release(client, FINALIZER, [ClusterTrainingRuntime, TrainingRuntime])


async def _release_tasks(client: Client) -> None:
    await _release(client, in_cluster.FINALIZER, [Task, *states.KINDS])


async def _release(client: Client, finalizer: str, kinds: list[type[Resource]]) -> None:
    """Nobody is left to take it off."""

    async def release(kind: type[Resource]) -> None:
        for each in await client.list(PartialObjectMetadata.of(kind), all_namespaces=True):
            with suppress(NotFound):
                await set_finalizer(client, each, finalizer, present=False)

    for kind in kinds:
        with suppress(KindNotServed):
            await until_done(partial(release, kind), Conflict)
