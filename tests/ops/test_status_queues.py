"""What `trimtab status` says of queues."""

import pytest

from tests.tasks import task
from tests.training import jobset
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kueue.v1beta2 import PRIORITY_LABEL, QUEUE_LABEL, Workload
from trimtab.cli.status_text import tree
from trimtab.ops.status.queues import explain_queues
from trimtab.ops.status.tree import jobs_among, nodes_of, summarized, summarizers

LACK = "insufficient unused quota for cpu in flavor any, 1 more needed"
PREEMPTED = "Preempted to accommodate a workload (UID: 7, JobUID: other) due to prioritization"


def live(obj, status, owner=None):
    obj = obj.from_dict(obj.to_dict() | {"status": status})
    obj.metadata.uid = obj.name
    obj.metadata.labels |= {QUEUE_LABEL: "team", PRIORITY_LABEL: "high"}
    obj.metadata.owner_references = [owner.owner_reference()] if owner else []
    return obj


def condition(type, status="True", reason="", message=""):
    return {"type": type, "status": status, "reason": reason, "message": message}


def held_task():
    owner = live(task(), {"phase": "Queued", "message": "suspended"})
    return owner, live(jobset(), {"conditions": [condition("Suspended")]}, owner)


def shown(sight, *objects):
    kinds = summarizers()
    jobs = jobs_among(nodes_of(summarized(each, kinds) for each in objects))
    explain_queues(jobs, sight)
    return jobs[-1]


def no_quota(message):
    return condition("QuotaReserved", "False", message=message)


@pytest.mark.parametrize(
    ("conditions", "active", "why"),
    [
        ([], True, "waits in the queue team: Kueue has not looked for room yet"),
        ([no_quota(LACK)], True, f"waits in the queue team: {LACK}"),
        (
            [no_quota(LACK), condition("Evicted", reason="Preempted", message=PREEMPTED)],
            True,
            f"was preempted by JobSet/other, and waits in the queue team: {LACK}",
        ),
        (
            [no_quota("stopped"), condition("Evicted", message="stopped")],
            True,
            "was evicted (stopped), and waits in the queue team",
        ),
        (
            [condition("QuotaReserved")],
            True,
            "waits in the queue team: the admission check nodes is Pending (scaling up)",
        ),
        ([], False, "is held in the queue team until spec.active of its Workload is set"),
    ],
)
def test_the_owner_of_a_job_tells_what_its_workload_lacks(conditions, active, why):
    owner, job = held_task()
    body = {"metadata": {"name": "place"}, "spec": {"queueName": "team", "active": active}}
    checks = [{"name": "nodes", "state": "Pending", "message": "scaling up"}]
    status = {"conditions": conditions, "admissionChecks": checks}
    workload = live(Workload.from_dict(body), status, job)
    node = shown("listed", live(jobset(name="other"), {}), owner, job, workload)
    assert tree(node).splitlines()[:3] == [
        "Task/task  Queued",
        f"│ why: {why}",
        "└── JobSet/set  Queued",
    ]


@pytest.mark.parametrize(
    ("sight", "while_held", "while_running"),
    [
        ("listed", "does the WorkloadPriorityClass high exist?", "runs outside the queue team"),
        ("hidden", "waits in the queue team; you may not list", None),
        ("absent", "the cluster has no Kueue", "the cluster has no Kueue"),
    ],
)
def test_a_job_with_no_workload_in_sight(sight, while_held, while_running):
    assert while_held in shown(sight, *held_task()).cause
    job = live(jobset(), {})
    pod = live(Pod.from_dict({"metadata": {"name": "pod"}}), {"phase": "Running"}, job)
    cause = shown(sight, job, pod).cause
    assert while_running in cause if while_running else not cause
