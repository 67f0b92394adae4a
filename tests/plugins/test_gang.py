import pytest

from tests.training import build_all, node, replicated, runtime, train_job
from trimtab.apis.core.v1 import PodSpec
from trimtab.plugins.resources import pod_requests
from trimtab.runtimes import InvalidTrainJob

COSCHEDULING = {"coscheduling": {}}
QUEUE = "scheduling.volcano.sh/queue-name"


def asks(cpu, **container):
    return {"resources": {"requests": {"cpu": cpu}}, **container}


def members(jobset):
    pods = {each.name: each.template.spec.template for each in jobset.spec.replicated_jobs}
    return [name for name, pod in pods.items() if pod.metadata.labels or pod.metadata.annotations]


def test_coscheduling_counts_all_pods_and_what_they_request():
    jobs = [node(container=asks(9)), replicated("cache", replicas=2, container=asks("250m"))]
    job = train_job(trainer={"numNodes": 3, "resourcesPerNode": {"requests": {"cpu": 2}}})
    group, jobset = build_all(job, runtime(*jobs, gang=COSCHEDULING))
    assert (group.api_version, group.name) == ("scheduling.x-k8s.io/v1alpha1", "job")
    expected = {"minMember": 5, "minResources": {"cpu": "6500m"}, "scheduleTimeoutSeconds": 60}
    assert group.spec.to_dict() == expected
    labels = jobset.spec.replicated_jobs[1].template.spec.template.metadata.labels
    assert labels == {"scheduling.x-k8s.io/pod-group": "job"}


def test_a_gang_does_not_wait_for_pods_that_wait_for_it():
    jobs = [
        replicated("fetch"),
        node(dependsOn=[{"name": "fetch", "status": "Complete"}]),
        replicated("launcher", dependsOn=[{"name": "node", "status": "Ready"}]),
        replicated("report", dependsOn=[{"name": "node", "status": "Complete"}]),
    ]
    group, jobset = build_all(train_job(trainer={"numNodes": 2}), runtime(*jobs, gang=COSCHEDULING))
    assert (group.spec.min_member, members(jobset)) == (2, ["node", "launcher"])


def test_an_elastic_gang_starts_with_its_least():
    job = train_job(annotations={"trimtab.dev/min-nodes": "2", "trimtab.dev/max-nodes": "8"})
    group, _ = build_all(job, runtime(policy={"torch": {}}, gang=COSCHEDULING))
    assert group.spec.min_member == 2


def test_volcano_gets_the_queue_the_priority_and_the_topology():
    gang = {"volcano": {"networkTopology": {"mode": "soft"}}}
    template = runtime(node(pod={"priorityClassName": "high"}), gang=gang)
    template.spec.template.metadata.annotations[QUEUE] = "research"
    group, jobset = build_all(train_job(), template)
    assert group.spec.to_dict() == {
        "minMember": 1,
        "minResources": {},
        "networkTopology": {"mode": "soft"},
        "priorityClassName": "high",
        "queue": "research",
    }
    pod = jobset.spec.replicated_jobs[0].template.spec.template
    assert pod.metadata.annotations == {"scheduling.k8s.io/group-name": "job"}
    template.spec.template.metadata.annotations[QUEUE] = ""
    with pytest.raises(InvalidTrainJob, match="queue name must not be empty"):
        build_all(train_job(), template)


@pytest.mark.parametrize(
    ("pod", "cpu"),
    [
        ({"containers": [asks(1), asks(2)], "initContainers": [asks(2)]}, 3),
        (
            {"containers": [asks(1)], "initContainers": [asks(1, restartPolicy="Always"), asks(4)]},
            5,
        ),
        (
            {"containers": [asks(3)], "initContainers": [asks(2), asks(1, restartPolicy="Always")]},
            4,
        ),
        ({"containers": [asks(1)], "overhead": {"cpu": 1}, **asks(6)}, 7),
    ],
)
def test_a_pod_requests_the_most_that_it_needs_at_once(pod, cpu):
    assert pod_requests(PodSpec.from_dict(pod)) == {"cpu": cpu}
