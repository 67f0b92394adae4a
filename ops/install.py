"""Applies an installation to a cluster, or removes it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from trimtab.apis import ObjectMeta, PartialObjectMetadata, Resource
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
    RuntimeRef,
    TrainingRuntime,
    TrainJob,
    TrainJobSpec,
)
from trimtab.controller import (
    Client,
    Conflict,
    Forbidden,
    KindNotServed,
    NotFound,
    ServerError,
    TrimtabError,
)
from trimtab.controller.shards import is_lease_of_shards
from trimtab.features.edge.observing import is_rolled_out
from trimtab.features.edge.settings import GATEWAY
from trimtab.features.finalizers import set_finalizer
from trimtab.features.ownership import is_ours
from trimtab.features.registry import load_features
from trimtab.features.shared import MANAGER
from trimtab.features.task import in_cluster
from trimtab.features.trainjob.runtime_finalizer import FINALIZER
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.installation import INSTALLED, PODS, Installation
from trimtab.ops.polling import until_done
from trimtab.plugins.pod_problems import pod_problems
from trimtab.plugins.tasks import states
from trimtab.runtimes.stock import stock_runtimes

Tell: TypeAlias = Callable[[str], None]

# In the order of removal. A webhook must not outlive its server, nor a pod its rights.
_WEBHOOKS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
_WORKLOADS = (DaemonSet, Deployment)
_OTHERS = (PodDisruptionBudget, Service, ConfigMap, ServiceAccount)
_RIGHTS = (RoleBinding, Role, ClusterRoleBinding, ClusterRole)


async def install(client: Client, installation: Installation, timeout: float, tell: Tell) -> None:
    """Return once the manager serves. What an earlier installation had beyond this one goes."""
    await _refuse_local(client)
    homes = await _homes(client)
    for name in await apply_definitions(client, installation.definitions()):
        tell(f"left the CRD {name} to the operator that installed it")
    await _stop_rivals(client, installation, timeout, tell)
    applied = [await _apply(client, each) for each in installation.objects()]
    tell(f"applied {len(applied)} objects; waiting for the manager in {installation.namespace}")
    await _wait_for_manager(client, installation.namespace, timeout)
    had_trainjobs = await _has_trainjobs(client)
    kept = {each.metadata.uid for each in applied}
    for kind in (*_WEBHOOKS, *_WORKLOADS, *_OTHERS, *_RIGHTS):
        await _remove(
            client, [e for e in await _parts(client, kind) if e.metadata.uid not in kept], tell
        )
    for namespace in homes - {installation.namespace}:
        await _remove(client, await _made_by_manager(client, namespace), tell)
    if installation.has_trainjobs and installation.stock_runtimes:
        for runtime in stock_runtimes():
            await client.wait_for(ClusterTrainingRuntime, runtime.name, timeout=timeout)
    if installation.has_trainjobs:
        await wait_for_webhooks(client, next(iter(installation.serves), installation.namespace))
    elif had_trainjobs:
        await _release_runtimes(client)
    if "task" not in installation.chosen:
        await _release_tasks(client)


async def uninstall(client: Client, *, crds: bool, timeout: float, tell: Tell) -> None:
    """With `crds`, also trimtab's own CRDs, and so every object of their kinds."""
    await _refuse_local(client)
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


async def wait_for_webhooks(client: Client, namespace: str) -> None:
    """Nothing tells when the API server has come to reach and trust them, but a refusal."""
    metadata = ObjectMeta(generate_name="probe-", namespace=namespace)
    job = TrainJob(metadata=metadata, spec=TrainJobSpec(runtime_ref=RuntimeRef(name="probe")))
    with suppress(Forbidden):
        await until_done(lambda: client.create(job, dry_run=True), ServerError)


async def _refuse_local(client: Client) -> None:
    """A Service of ours with no selector leads to a manager that is in no pod."""
    if any(not each.spec.selector for each in await _parts(client, Service)):
        raise TrimtabError("this cluster's manager runs outside it: `trimtab up` started both")


async def _stop_rivals(
    client: Client, installation: Installation, timeout: float, tell: Tell
) -> None:
    """Those whose Leases the new replicas would not heed, and so would work beside."""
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


async def _wait_for_manager(client: Client, namespace: str, timeout: float) -> None:
    try:
        await client.wait_for(
            Deployment, MANAGER, is_rolled_out, namespace=namespace, timeout=timeout
        )
    except TimeoutError:
        pods = await client.list(Pod, namespace=namespace, labels=PODS)
        whys = [f"pod {pod.name} {why}" for pod in pods for why in pod_problems(pod)]
        why = "; ".join(whys) or f"see `kubectl -n {namespace} describe deployment {MANAGER}`"
        raise TrimtabError(f"the manager is not ready after {timeout:g} s: {why}") from None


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
