"""Waits until the parts of an installation work, and says why one does not."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import DaemonSet, Deployment
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Event, Node, Pod
from trimtab.apis.trainer.v1alpha1 import RuntimeRef, TrainJob, TrainJobSpec
from trimtab.controller import (
    BadRequest,
    Client,
    Forbidden,
    Invalid,
    NotFound,
    ServerError,
    TrimtabError,
)
from trimtab.controller.errors import lacks_a_role
from trimtab.edge.protocol import WORKER_ID
from trimtab.features.edge.observing import is_rolled_out, trouble
from trimtab.features.shared import MANAGER
from trimtab.ops.installation import Installation
from trimtab.ops.polling import PATIENCE_SECONDS, until_done
from trimtab.plugins.pod_problems import container_statuses

_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_POLL_SECONDS, _PROXY_SECONDS = 0.5, 10
# A new namespace refuses pods until controllers have given it an account and, on OpenShift, uids.
_REFUSAL_SECONDS = 10


@dataclass
class _Unready:
    pods: Sequence[Pod]
    """Those of the present template that are not ready."""
    refusal: str | None = None


async def wait_for_manager(client: Client, manager: Deployment, timeout: float) -> None:
    async def look() -> _Unready | None:
        live = await client.get(Deployment, manager.name, namespace=manager.namespace)
        if is_rolled_out(live):
            return None
        pods = [e for e in await pods_of(client, manager) if not e.has_condition("Ready")]
        security = manager.spec.template.spec.security_context
        if security and not security.run_as_user and "runAsNonRoot" in (trouble(pods) or ""):
            # The user's own image names root or no uid, so the pod has to name one.
            security.run_as_user = WORKER_ID
            await client.apply(manager, force=True)
        failure = first_true(live, "ReplicaFailure")
        return _Unready(pods, failure.message if failure else None)

    await _wait("the manager", manager, look, timeout)


async def wait_for_agents(client: Client, agents: DaemonSet, timeout: float) -> list[str]:
    """Return the nodes that are not ready. Their agents start when they are back."""
    away: list[str] = []

    async def look() -> _Unready | None:
        live = await client.get(DaemonSet, agents.name, namespace=agents.namespace)
        nodes = await client.list(Node, labels=live.spec.template.spec.node_selector)
        away[:] = [each.name for each in nodes if not each.has_condition("Ready")]
        pods = [e for e in await pods_of(client, agents) if e.spec.node_name not in away]
        ready = sum(each.has_condition("Ready") for each in pods)
        # A node that is away has its pod too, but no kubelet to start it.
        wanted = live.status.desired_number_scheduled - len(away)
        if live.status.observed_generation == live.metadata.generation and ready >= wanted:
            return None
        unready = [each for each in pods if not each.has_condition("Ready")]
        return _Unready(unready, None if pods else await _last_refusal(client, live))

    await _wait("an agent", agents, look, timeout)
    return away


async def retry_stuck_pods(client: Client, workload: Deployment | DaemonSet) -> None:
    """The cause may have been mended since the last install, and a kubelet waits minutes."""
    for pod in await pods_of(client, workload):
        if is_stuck(pod):
            with suppress(Forbidden):
                await client.delete(pod, missing_ok=True)


async def pods_of(client: Client, workload: Deployment | DaemonSet) -> list[Pod]:
    """Those that run what the template says, and are not being deleted."""
    labels, [wanted] = workload.spec.selector, workload.spec.template.spec.containers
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
    namespace, patience = installation.namespace, min(timeout, PATIENCE_SECONDS)
    try:
        where = next(iter(installation.serves), namespace)
        if not (installation.has_trainjobs and await wait_for_webhooks(client, where, patience)):
            await until_done(lambda: _proxy(client, namespace), ServerError, patience=patience)
    except ServerError as error:
        port = installation.webhook_port
        raise TrimtabError(
            f"the manager runs, but the API server cannot call its webhooks on port {port} of its "
            "pods. Open that port to the control plane, or choose an open one with --webhook-port: "
            f"a private GKE cluster has 10250. The API server said: {error}"
        ) from None


async def wait_for_webhooks(
    client: Client, namespace: str, patience: float = PATIENCE_SECONDS
) -> bool:
    """Nothing tells when the API server has come to reach and trust them, but a refusal.

    Return whether this user may create TrainJobs, without which nothing was proved.
    """
    metadata = ObjectMeta(generate_name="probe-", namespace=namespace)
    job = TrainJob(metadata=metadata, spec=TrainJobSpec(runtime_ref=RuntimeRef(name="probe")))
    try:
        await until_done(lambda: client.create(job, dry_run=True), ServerError, patience=patience)
    except (Forbidden, Invalid, BadRequest) as error:
        # Whoever refuses it does so after the manager's mutating webhook has answered.
        return not lacks_a_role(error)
    return True


async def _proxy(client: Client, namespace: str) -> None:
    """The API server passes over the other kinds' webhooks in silence, but its proxy tells."""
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
    start = accepted = time.monotonic()
    while unready := await look():
        now = time.monotonic()
        if stuck := next(filter(is_stuck, unready.pods), None):
            image = workload.spec.template.spec.containers[0].image
            where = f"from the image {image} on {stuck.spec.node_name}"
            raise TrimtabError(f"{subject} cannot run {where}: {trouble([stuck])}")
        if not unready.refusal:
            accepted = now
        elif now - accepted > min(_REFUSAL_SECONDS, timeout):
            raise TrimtabError(f"the cluster refuses the pod of {subject}: {unready.refusal}")
        if now - start > timeout:
            nodes = ", ".join(filter(None, (each.spec.node_name for each in unready.pods[:5])))
            hint = f"see `kubectl -n {workload.namespace} logs {workload.kind}/{workload.name}`"
            why = trouble(unready.pods) or unready.refusal or hint
            where = f" on {nodes}" * bool(nodes)
            raise TrimtabError(f"{subject} is not ready after {timeout:g} s{where}: {why}")
        await asyncio.sleep(_POLL_SECONDS)


def is_stuck(pod: Pod) -> bool:
    """A first crash may have met an API server that was just then away."""
    return not pod.has_condition("Ready") and any(
        waiting.reason in _NO_IMAGE or (waiting.reason == "CrashLoopBackOff" and e.restart_count)
        for e in container_statuses(pod)
        if (waiting := e.state.waiting)
    )


def _last_part(image: str | None) -> str:
    return (image or "").partition("@")[0].rpartition("/")[2]


async def _last_refusal(client: Client, agents: DaemonSet) -> str | None:
    """A DaemonSet has no condition for it."""
    fields = {"involvedObject.uid": agents.metadata.uid or ""}
    with suppress(Forbidden):
        events = await client.list(Event, namespace=agents.namespace, fields=fields)
        last = max(events, key=lambda each: str(each.last_timestamp), default=None)
        if last and last.reason == "FailedCreate":
            return last.message
    return None
