"""Finds why pods wait where their status does not say, and lowers states that claim too much."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, PersistentVolumeClaim, Pod
from trimtab.features.causes.failures import kept_failure, parted
from trimtab.features.causes.refused_pods import lacks_pods
from trimtab.ops.status import built_in
from trimtab.ops.status.tree import Node, jobs_among
from trimtab.plugins.pod_problems import container_statuses

# How the coscheduling plugin and Volcano name a pod's gang, in a label or an annotation.
_GANGS = ("scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name")
_NEVER = datetime.min.replace(tzinfo=UTC)


def adopt_strays(nodes: list[Node]) -> None:
    """Put a pod under the job whose UID is in its labels, if no owners lead from one to the other.

    That is so for the pods of KubeRay and other operators, whose kinds are in no tree.
    """
    jobs = {e.obj.metadata.uid: e for e in nodes if type(e.obj) not in built_in.KINDS}
    placed = {id(node) for job in jobs_among(nodes) for node in job.walk()}
    for node in nodes:
        if isinstance(node.obj, Pod) and id(node) not in placed:
            uid = next((each for each in node.obj.metadata.labels.values() if each in jobs), None)
            if uid:
                jobs[uid].children.append(node)


def needs_events(node: Node) -> bool:
    if isinstance(node.obj, Pod):
        return node.summary.state in ("Pending", "Running") and not node.obj.has_condition("Ready")
    if isinstance(node.obj, Job):
        return lacks_pods(node.obj)
    return node.summary.state == "Pending" and not (node.why or node.children)


def explain(roots: list[Node], everything: list[Node], events: Sequence[Event]) -> None:
    latest = {e.involved_object.uid: e for e in sorted(events, key=_order)}
    unbound = {
        (each.obj.namespace, each.obj.name): latest.get(each.obj.metadata.uid)
        for each in everything
        if isinstance(each.obj, PersistentVolumeClaim) and each.summary.state == "Pending"
    }
    for root in roots:
        for node in filter(needs_events, root.walk()):
            node.why = node.why or _warning(node, latest.get(node.obj.metadata.uid))
            if isinstance(pod := node.obj, Pod) and not pod.spec.node_name:
                node.why = "; ".join(filter(None, [node.why, *_claims(pod, unbound)]))
        _add_ordinary_waits(root, latest)
        for node in root.walk():
            _lower_state(node)
            _add_first_failure(node)


def time_of(event: Event) -> datetime:
    """When the Event last happened."""
    renewed = event.series.last_observed_time if event.series else None
    stored = event.metadata.creation_timestamp
    return renewed or event.last_timestamp or event.event_time or stored or _NEVER


def _order(event: Event) -> tuple[datetime, bool]:
    """Times are in whole seconds, and an image that is there already is pulled within one."""
    return time_of(event), event.reason != "Pulling"


def _warning(node: Node, event: Event | None) -> str:
    """An Event stays for an hour, so it counts only if the object has not got past it."""
    if event is None or event.type != "Warning":
        return ""
    if isinstance(pod := node.obj, Pod):
        has_begun = any(e.state.running or e.state.terminated for e in container_statuses(pod))
        is_placed = event.reason == "FailedScheduling" and pod.spec.node_name
        if is_placed or (has_begun and event.reason not in ("Unhealthy", "NodeNotReady")):
            return ""
    return event.message or ""


def _claims(pod: Pod, unbound: dict[tuple[str, str], Event | None]) -> Iterator[str]:
    for volume in pod.spec.volumes:
        claim = volume.persistent_volume_claim
        name = claim.claim_name if claim else f"{pod.name}-{volume.name}"
        if event := unbound.get((pod.namespace, name)):
            yield f"its claim {name} is not bound: {event.message}"


def _add_ordinary_waits(root: Node, latest: dict[str | None, Event]) -> None:
    """A pod may wait only because another is in trouble, so that trouble is told alone."""
    below = [each for each in root.walk() if not each.has_ended]
    if root.has_ended or any(e.why for e in below if e is not root):
        return
    for node in below:
        if isinstance(node.obj, Pod) and not node.why:
            node.why = _ordinary_wait(node.obj, latest.get(node.obj.metadata.uid))


def _ordinary_wait(pod: Pod, event: Event | None) -> str:
    if pod.metadata.deletion_timestamp:
        return "is being stopped"
    if pod.status.phase == "Running":
        return "" if pod.has_condition("Ready") else "runs, and is not ready"
    if not pod.spec.node_name:
        marks = pod.metadata.annotations | pod.metadata.labels
        gangs = [f", with the gang {marks[key]}" for key in _GANGS if key in marks]
        return f"waits for the scheduler {pod.spec.scheduler_name} to place it{''.join(gangs[:1])}"
    # Sidecars come before the init container that they serve.
    if running := [e.name for e in pod.status.init_container_statuses if e.state.running]:
        return f"waits for its init container {running[-1]}"
    if event and event.reason == "Pulling":
        return f"waits for its image: {event.message}"
    return f"waits for the node {pod.spec.node_name} to start it"


def _lower_state(node: Node) -> None:
    """A controller may say `Running` once its job is made, or once one of the pods runs."""
    if node.summary.state != "Running" or isinstance(node.obj, Pod):
        return
    below = list(node.walk())
    pods = {each.summary.state for each in below if isinstance(each.obj, Pod)}
    lacks = any(isinstance(each.obj, Job) and each.why and lacks_pods(each.obj) for each in below)
    if lacks or pods & {"Pending", "Restarting"}:
        state = "PartlyRunning" if "Running" in pods else "Pending"
        node.summary = replace(node.summary, state=state)


def _add_first_failure(node: Node) -> None:
    """A pod that keeps crashing has only an exit code, and its workload has the error."""
    headline = parted(kept_failure(node.obj))[0]
    for each in node.walk() if headline else ():
        own = f"pod {each.obj.name} "
        if isinstance(each.obj, Pod) and headline.startswith(own):
            told = headline.removeprefix(own)
            if each.why.partition(":")[0] == told.partition(":")[0]:
                each.why = told
