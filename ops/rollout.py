"""Waits until the parts of an installation work, and says why one does not."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from trimtab.apis import ObjectMeta, Resource, Unstructured
from trimtab.apis.apps.v1 import DaemonSet, Deployment
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Event, Node, Pod
from trimtab.controller import Client, KindNotServed, Mutator, NotFound, TrimtabError
from trimtab.controller.errors import BadRequest, Forbidden, Invalid, ServerError, lacks_a_role
from trimtab.controller.retrying import poll, retry
from trimtab.edge.protocol import WORKER_ID
from trimtab.features.report import read_lacks
from trimtab.features.shared import MANAGER
from trimtab.ops.installation import Installation
from trimtab.plugins.pod_problems import container_statuses, first_problem, is_rolled_out

_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_POLL_SECONDS, _QUICK_SECONDS, _PROXY_SECONDS, _WEBHOOK_SECONDS = 0.5, 0.05, 10, 60
# A new namespace refuses pods until controllers have given it an account and, on OpenShift, uids.
_REFUSAL_SECONDS = 10


@dataclass
class _Unready:
    pods: Sequence[Pod]
    """The pods of the present template that are not ready."""
    refusal: str | None = None


async def wait_for_manager(client: Client, manager: Deployment, timeout: float) -> None:
    async def look() -> _Unready | None:
        unready = await _look_at_deployment(client, manager)
        security = manager.spec.template.spec.security_context
        needs_user = unready and "runAsNonRoot" in (first_problem(unready.pods) or "")
        if needs_user and security and not security.run_as_user:
            # The user's own image names root or no uid, so the pod has to name one.
            security.run_as_user = WORKER_ID
            await client.apply(manager, force=True)
        return unready

    await _wait("the manager", manager, look, timeout)


async def wait_for_workload(
    client: Client, workload: Deployment | DaemonSet, timeout: float
) -> list[str]:
    """Return the nodes that are not ready. A DaemonSet's pods start there when they are back."""
    away: list[str] = []

    async def look() -> _Unready | None:
        if isinstance(workload, Deployment):
            return await _look_at_deployment(client, workload)
        live = await client.get(DaemonSet, workload.name, namespace=workload.namespace)
        nodes = await client.list(Node, labels=live.spec.template.spec.node_selector)
        away[:] = [each.name for each in nodes if not each.has_condition("Ready")]
        pods = [e for e in await pods_of(client, workload) if e.spec.node_name not in away]
        is_everywhere = any(not e.key and not e.effect for e in live.spec.template.spec.tolerations)
        ready = sum(each.has_condition("Ready") for each in pods)
        # A node that is away counts as desired only if the pods tolerate every taint.
        wanted = live.status.desired_number_scheduled - len(away) * is_everywhere
        if live.status.observed_generation == live.metadata.generation and ready >= wanted:
            return None
        unready = [each for each in pods if not each.has_condition("Ready")]
        return _Unready(unready, None if pods else await _last_refusal(client, live))

    await _wait(f"the {workload.kind} {workload.name}", workload, look, timeout)
    return away


async def wait_for_kept(client: Client, installation: Installation, timeout: float) -> None:
    """Wait for the objects that the features make for themselves, unless they stand aside."""

    async def is_settled(name: str, obj: Resource) -> bool:
        with suppress(KindNotServed):
            if await client.find(type(obj), obj.name, namespace=obj.namespace):
                return True
        return any(each.feature == name for each in await read_lacks(client))

    for name, feature in installation.included.items():
        for obj in feature.keeps(installation.shared) if installation.parts[name] else ():
            if not await poll(partial(is_settled, name, obj), _QUICK_SECONDS, patience=timeout):
                problem = f"the manager has not made the {obj.kind} {obj.name} after {timeout:g} s"
                raise TrimtabError(f"{problem}; its log says why")


async def retry_stuck_pods(client: Client, workload: Deployment | DaemonSet) -> None:
    """Delete stuck pods: the cause may be mended by now, and a kubelet waits minutes to retry."""
    for pod in await pods_of(client, workload):
        if is_stuck(pod):
            with suppress(Forbidden):
                await client.delete(pod, missing_ok=True)


async def pods_of(client: Client, workload: Deployment | DaemonSet) -> list[Pod]:
    """The workload's pods that have its present image and arguments and are not being deleted."""
    labels, wanted = workload.spec.selector, workload.spec.template.spec.containers[0]
    return [
        pod
        for pod in await client.list(Pod, namespace=workload.namespace, labels=labels)
        if not pod.metadata.deletion_timestamp
        # An admission webhook may have put a mirror in the place of the image's registry.
        and any(
            each.args == wanted.args and _last_part(each.image) == _last_part(wanted.image)
            for each in pod.spec.containers
        )
    ]


async def prove_webhooks(client: Client, installation: Installation, timeout: float) -> None:
    """Have the API server call the manager, which a firewall between them may prevent."""
    namespace, patience = installation.namespace, min(timeout, _WEBHOOK_SECONDS)
    try:
        if not await _try_a_mutator(client, installation, patience):
            call = partial(_proxy, client, namespace)
            await retry(call, _QUICK_SECONDS, on=ServerError, patience=patience)
    except ServerError as error:
        port = installation.webhook_port
        raise TrimtabError(
            f"the manager runs, but the API server cannot call its webhooks on port {port} of its "
            "pods. Open that port to the control plane, or choose an open one with --webhook-port: "
            f"a private GKE cluster has 10250. The API server said: {error}"
        ) from None


async def _try_a_mutator(client: Client, installation: Installation, patience: float) -> bool:
    """Create an empty object as a dry run, until the API server reaches and trusts its mutator.

    Return whether the mutator answered. The proof needs a mutator that does not fail open, and the
    right to create its kind. A validator is not called for an object that breaks the schema.
    """
    for hook in (each for each in installation.hooks if isinstance(each, Mutator)):
        own = hook.kind.resource_type
        sees_every_create = "CREATE" in hook.operations and not hook.labels.match_expressions
        if hook.fail_open or own.built_in or not sees_every_create:
            continue
        where = next(iter(installation.serves), installation.namespace)
        metadata = ObjectMeta(generate_name="probe-", namespace=where if own.namespaced else None)
        probe = Unstructured.of(own.api_version, own.kind)(metadata=metadata)
        create = partial(client.create, probe, dry_run=True)
        try:
            await retry(create, _QUICK_SECONDS, on=ServerError, patience=patience)
        except KindNotServed:
            continue
        except (Forbidden, Invalid, BadRequest) as error:
            # Except for RBAC, whoever refuses the object does so after the mutator has answered.
            return not lacks_a_role(error)
        return True
    return False


async def _proxy(client: Client, namespace: str) -> None:
    """Call the webhooks through the API server's proxy, as one that fails open shows no error."""
    path = f"/api/v1/namespaces/{namespace}/services/https:{MANAGER}-webhooks:443/proxy/"
    try:
        with suppress(NotFound, Forbidden):
            await asyncio.wait_for(client.request("GET", path), _PROXY_SECONDS)
    except TimeoutError:
        raise ServerError(f"nothing, for {_PROXY_SECONDS} s") from None


async def _wait(
    subject: str,
    workload: Deployment | DaemonSet,
    look: Callable[[], Awaitable[_Unready | None]],
    timeout: float,
) -> None:
    accepted = time.monotonic()

    async def look_and_judge() -> _Unready | None:
        nonlocal accepted
        if (unready := await look()) is None:
            return None
        if stuck := next(filter(is_stuck, unready.pods), None):
            image = workload.spec.template.spec.containers[0].image
            where = f"from the image {image} on {stuck.spec.node_name}"
            raise TrimtabError(f"{subject} cannot run {where}: {first_problem([stuck])}")
        if not unready.refusal:
            accepted = time.monotonic()
        elif time.monotonic() - accepted > min(_REFUSAL_SECONDS, timeout):
            raise TrimtabError(f"the cluster refuses the pod of {subject}: {unready.refusal}")
        return unready

    unready = await poll(look_and_judge, _POLL_SECONDS, until=lambda e: e is None, patience=timeout)
    if unready:
        nodes = ", ".join(filter(None, (each.spec.node_name for each in unready.pods[:5])))
        hint = f"see `kubectl -n {workload.namespace} logs {workload.kind}/{workload.name}`"
        why = first_problem(unready.pods) or unready.refusal or hint
        where = f" on {nodes}" * bool(nodes)
        raise TrimtabError(f"{subject} is not ready after {timeout:g} s{where}: {why}")


async def _look_at_deployment(client: Client, wanted: Deployment) -> _Unready | None:
    live = await client.get(Deployment, wanted.name, namespace=wanted.namespace)
    if is_rolled_out(live):
        return None
    pods = [each for each in await pods_of(client, wanted) if not each.has_condition("Ready")]
    failure = first_true(live, "ReplicaFailure")
    return _Unready(pods, failure.message if failure else None)


def is_stuck(pod: Pod) -> bool:
    """Whether a pod lacks its image or keeps crashing. One crash may be due to a brief outage."""
    return not pod.has_condition("Ready") and any(
        waiting.reason in _NO_IMAGE or (waiting.reason == "CrashLoopBackOff" and e.restart_count)
        for e in container_statuses(pod)
        if (waiting := e.state.waiting)
    )


def _last_part(image: str | None) -> str:
    return (image or "").partition("@")[0].rpartition("/")[2]


async def _last_refusal(client: Client, daemons: DaemonSet) -> str | None:
    """Why the DaemonSet's pods are refused. Only Events tell, as it has no such condition."""
    fields = {"involvedObject.uid": daemons.metadata.uid or ""}
    with suppress(Forbidden):
        events = await client.list(Event, namespace=daemons.namespace, fields=fields)
        last = max(events, key=lambda each: str(each.last_timestamp), default=None)
        if last and last.reason == "FailedCreate":
            return last.message
    return None
