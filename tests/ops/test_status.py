"""Trees from objects that a real cluster would take long to get into."""

import pytest

from tests.features.edge import objects as edge
from tests.features.support import fake_training
from tests.training import jobset, runtime, train_job
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, Pod
from trimtab.apis.neptune import v1alpha1 as neptune
from trimtab.cli.status_text import sparkline, table, tree
from trimtab.controller import TrimtabError
from trimtab.controller.testing import FakeCluster
from trimtab.ops.status.survey import Survey
from trimtab.ops.status.tree import nodes_of, summarized, summarizers
from trimtab.plugins.pod_problems import pod_problems


@pytest.fixture
async def cluster():
    async with fake_training("trainjob", "jobset", webhooks=False) as cluster:
        yield cluster


async def look(cluster, subject=None):
    await cluster.settle()
    views = Survey(cluster.client, "default", subject).follow()
    nodes = await anext(views)
    await views.aclose()
    return nodes


async def test_a_missing_runtime_and_an_exceeded_quota_are_named(cluster):
    client = cluster.client
    await client.create(train_job())
    [job] = await look(cluster)
    assert (job.summary.state, job.cause[:44]) == (
        "Blocked",
        "spec.runtimeRef: no TrainingRuntime 'runtime",
    )
    await client.create(runtime())
    about = {"uid": (await client.wait_for(Job, "job-node-0")).metadata.uid}
    event = {"metadata": {"name": "a"}, "involvedObject": about, "message": "exceeded quota"}
    await client.create(Event.from_dict(event | {"type": "Warning"}))
    assert table(await look(cluster), namespaces=True).endswith("Job/job-node-0 exceeded quota")


async def test_a_watch_shows_each_report(cluster):
    await cluster.client.create(runtime())
    job = await cluster.client.create(train_job())
    views = Survey(cluster.client, "default", "trainjobs/job").follow()
    for loss in ("4", "2", "0"):
        report = {"lastUpdatedTime": "2026-01-01T00:00:00Z", "progressPercentage": 40}
        report["metrics"] = [{"name": "loss", "value": loss}, {"name": "odd", "value": "nan"}]
        report["estimatedRemainingSeconds"] = 90
        await cluster.client.patch(job, {"status": {"trainerStatus": report}}, subresource="status")
        await cluster.settle()
        [node] = await anext(views)
        assert node.summary.metrics == {"loss": [float(loss)]}
    await views.aclose()
    assert tree(node).splitlines() == [
        "TrainJob/job  Pending  40%, 0:01:30 left",
        "│ loss 0",
        "└── JobSet/job  Pending",
        "    └── Job/job-node-0  Pending  0 of 1 done",
    ]


def test_a_feature_that_cannot_summarize_a_job_hides_no_other():
    kinds = summarizers() | {type(jobset()): lambda obj: 1 / 0}
    broken, other = nodes_of(summarized(each, kinds) for each in (jobset(), train_job()))
    assert (broken.summary.state, other.summary.state) == ("Unknown", "Pending")
    assert "ZeroDivisionError" in broken.cause


async def test_a_short_name_finds_its_kind_in_either_group():
    async with FakeCluster() as cluster:
        await cluster.client.create(edge.joint(group=neptune))
        [node] = await look(cluster, "ji/service")
    assert node.obj.api_version == "neptune.io/v1alpha1"


async def test_a_pending_service_tells_why_its_pod_waits():
    async with FakeCluster() as cluster:
        client, waits = cluster.client, {"type": "Pending", "status": "True", "message": "no pod"}
        service = await client.create(edge.joint())
        status = {"phase": "Pending", "conditions": [waits]}
        await client.patch(service, {"status": status}, subresource="status")
        metadata = {"name": "p", "ownerReferences": [service.owner_reference().to_dict()]}
        spec = {"containers": [{"name": "main", "image": "any"}]}
        pod = await client.create(Pod.from_dict({"metadata": metadata, "spec": spec}))
        event = {"metadata": {"name": "a"}, "involvedObject": {"uid": pod.metadata.uid}}
        await client.create(Event.from_dict(event | {"type": "Warning", "message": "no /code"}))
        [node] = await look(cluster)
    assert node.cause == "no pod; Pod/p no /code"


@pytest.mark.parametrize(("active", "state"), [(0, "Blocked"), (1, "Blocked"), (2, "Running")])
def test_a_federated_job_is_blocked_until_a_trainer_runs(active, state):
    blocked = {"type": "Blocked", "status": "True", "message": "no Dataset"}
    status = {"phase": "Running", "active": active, "conditions": [blocked]}
    job = edge.federated()
    job.metadata.uid = "1"
    [node] = nodes_of(
        [summarized(job.from_dict(job.to_dict() | {"status": status}), summarizers())]
    )
    assert (node.summary.state, node.cause) == (state, "no Dataset")


def test_a_pods_reason_is_told_once():
    why = {"reason": "Unsupported", "message": "privileged"}
    pod = Pod.from_dict({"status": why | {"containerStatuses": [{"state": {"waiting": why}}]}})
    assert list(pod_problems(pod)) == ["waits with Unsupported: privileged"]


@pytest.mark.parametrize("subject", ["job", "trainjob/", "widget/a"])
async def test_a_wrong_subject_is_told_the_kinds(cluster, subject):
    with pytest.raises(TrimtabError, match=r"is no KIND/NAME; the kinds are .*trainjob"):
        await look(cluster, subject)


def test_a_job_with_no_manager_and_owners_in_a_circle_are_shown():
    one, other = train_job(), jobset()
    one.metadata.uid, other.metadata.uid = "1", "2"
    one.metadata.owner_references = [other.owner_reference()]
    other.metadata.owner_references = [one.owner_reference()]
    for node in nodes_of(summarized(each, summarizers()) for each in (one, other)):
        assert "no manager has looked at it yet" in tree(node)


@pytest.mark.parametrize(
    ("values", "bars"), [([1, 1], "▁▁"), ([0, 7, 3], "▁█▄"), ([-1.7e308, 1.7e308], "▁█")]
)
def test_a_sparkline_spans_its_values(values, bars):
    assert sparkline(values) == bars
