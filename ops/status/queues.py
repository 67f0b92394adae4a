"""Tells from Kueue's Workloads which queue a job waits in, and what it lacks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from trimtab.apis.conditions import first_true
from trimtab.apis.kueue.v1beta2 import PRIORITY_LABEL, QUEUE_LABEL, Workload
from trimtab.ops.status.tree import Node

# Whether Workloads could be listed, the user may not list them, or the cluster has no such kind.
Sight = Literal["listed", "hidden", "absent"]
_QUEUED = "Queued"


def explain_queues(jobs: Sequence[Node], sight: Sight) -> None:
    """Mark each waiting job as Queued, and each owner that has nothing else under way."""
    titles = {node.obj.metadata.uid or "": node.title for job in jobs for node in job.walk()}

    def visit(node: Node) -> None:
        if node.has_ended:
            return
        if own := [each.obj for each in node.children if isinstance(each.obj, Workload)]:
            if why := next(filter(None, (_why_waiting(each, titles) for each in own)), ""):
                _mark_queued(node, why)
            return
        has_workload = any(isinstance(each.obj, Workload) for each in node.walk())
        if QUEUE_LABEL in node.obj.metadata.labels and not has_workload:
            _explain_without_workload(node, sight)
            return
        under_way = [each for each in node.children if not each.has_ended]
        for child in under_way:
            visit(child)
        if under_way and all(each.summary.state == _QUEUED and each.why for each in under_way):
            _mark_queued(node, under_way[0].why)

    for job in jobs:
        visit(job)


def _mark_queued(node: Node, why: str) -> None:
    # A job that is blocked would not start even if it were admitted, so that matters more.
    if node.summary.state != "Blocked":
        node.summary, node.why = replace(node.summary, state=_QUEUED), why


def _why_waiting(workload: Workload, titles: dict[str, str]) -> str:
    evicted, queue = first_true(workload, "Evicted"), f"the queue {workload.spec.queue_name}"
    if first_true(workload, "Finished") or (first_true(workload, "Admitted") and not evicted):
        return ""
    if not workload.spec.active:
        why = f": {evicted.message}" if evicted else ""
        return f"is held in {queue} until spec.active of its Workload is set{why}"
    lack, waits = _lack(workload), f"waits in {queue}"
    # Until Kueue looks for room again, it repeats the eviction's message as the lack.
    if lack and not (evicted and evicted.message == lack):
        waits += f": {lack}"
    if evicted is None:
        return waits
    if evicted.reason != "Preempted":
        return f"was evicted ({evicted.message}), and {waits}"
    # Kueue names the other job only by its UID.
    by = next((f" by {titles[uid]}" for uid in titles if f"JobUID: {uid})" in evicted.message), "")
    return f"was preempted{by}, and {waits}"


def _lack(workload: Workload) -> str:
    if (quota := workload.condition("QuotaReserved")) is None:
        return "Kueue has not looked for room yet"
    if quota.status != "True":
        return quota.message
    return "; ".join(
        f"the admission check {each.name} is {each.state}"
        + f" ({each.message})" * bool(each.message)
        for each in (workload.status.admission_checks if workload.status else ())
        if each.state != "Ready"
    )


def _explain_without_workload(node: Node, sight: Sight) -> None:
    labels, below = node.obj.metadata.labels, list(node.walk())
    queue = f"the queue {labels[QUEUE_LABEL]}"
    runs = any(each.obj.kind == "Pod" and each.summary.state == "Running" for each in below)
    # A Task that its user has suspended says so itself, and has nothing in the queue.
    is_held = not runs and any(e.summary.state == "Suspended" and not e.why for e in below)
    if sight == "hidden":
        if is_held:
            _mark_queued(node, f"waits in {queue}; you may not list the Workload that says why")
    elif sight == "absent":
        if is_held or (runs and not node.cause):
            version = Workload.resource_type.api_version
            node.why = f"names {queue}, but the cluster has no Kueue that serves {version}"
    elif is_held:
        priority = labels.get(PRIORITY_LABEL)
        hint = f", and does the WorkloadPriorityClass {priority} exist" if priority else ""
        _mark_queued(node, f"has no Workload in {queue} yet; does Kueue run{hint}?")
    elif runs and not node.cause:
        node.why = f"runs outside {queue}, with no Workload; is Kueue set up for this kind of job?"
