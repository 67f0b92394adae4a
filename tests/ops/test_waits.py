"""Each way in which a job waits, for each kind. The test plays the kubelet and the scheduler."""

import pytest

from tests.features.support import THEN, light_definition, set_job_status, training_definitions
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, node, replicated, runtime, train_job
from tests.trials import experiment, job_spec, trial
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, PersistentVolumeClaim, Pod
from trimtab.apis.katib.v1beta1 import Experiment, Trial
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.ray.v1 import RayJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.cli.status_text import table, tree
from trimtab.controller import Controller
from trimtab.controller.testing import FakeCluster
from trimtab.features import Shared
from trimtab.features.registry import load_features
from trimtab.ops.status.survey import Survey

FEATURES = ["trainjob", "jobset", "kubeflow-jobs", "task", "trial", "experiment"]
TWO = {"parallelism": 2, "completions": 2}
PLACED = {"nodeName": "n1"}
READY = [{"type": "Ready", "status": "True"}]


def container(phase="Pending", field="containerStatuses", **state):
    one = {"name": "first", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    return {"phase": phase, field: [one | {"state": state}]}


def waiting(reason, message=None, phase="Pending"):
    return container(phase, waiting={"reason": reason, "message": message})


def unscheduled(reason, message):
    said = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return {"phase": "Pending", "conditions": [said]}


CREATING = waiting("ContainerCreating")
RUNS = container("Running", running={}) | {"conditions": READY}
CRASH_LOOP = waiting("CrashLoopBackOff", phase="Running")
CRASH_LOOP["containerStatuses"][0]["lastState"] = {"terminated": {"exitCode": 2, "reason": "Error"}}
NO_ROOM = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
NO_VOLUME = 'MountVolume.SetUp failed for volume "keys" : secret "keys" not found'
NO_CLASS = 'storageclass.storage.k8s.io "fast" not found'
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
# For each way: the pod's spec, its status, the reasons and messages of its Events, and the words.
WAYS = {
    "room": ({}, unscheduled("Unschedulable", NO_ROOM), [], NO_ROOM),
    "gate": (
        {"schedulingGates": [{"name": "example.com/budget"}]},
        unscheduled("SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"),
        [],
        "the scheduling gate example.com/budget",
    ),
    "gang": ({"schedulerName": "volcano"}, {"phase": "Pending"}, [], "the scheduler volcano"),
    "claim": (CLAIM, {"phase": "Pending"}, [], f"its claim data is not bound: {NO_CLASS}"),
    "volume": (PLACED, CREATING, [("FailedMount", NO_VOLUME)], NO_VOLUME),
    "network": (PLACED, CREATING, [("FailedCreatePodSandBox", "no IP address")], "no IP address"),
    "variable": (
        PLACED,
        waiting("CreateContainerConfigError", 'configmap "settings" not found'),
        [],
        'configmap "settings" not found',
    ),
    "no image": (PLACED, waiting("ImagePullBackOff", 'Back-off pulling image "a"'), [], "Back-off"),
    "slow image": (
        PLACED,
        CREATING,
        [("FailedMount", NO_VOLUME), ("Pulling", 'Pulling image "a"')],
        'waits for its image: Pulling image "a"',
    ),
    "node": (PLACED, CREATING, [("FailedScheduling", NO_ROOM)], "waits for the node n1"),
    "crashes": (PLACED, CRASH_LOOP, [("BackOff", "Back-off restarting")], "exited with 2"),
    "init container": (
        PLACED,
        waiting("PodInitializing") | container(field="initContainerStatuses", running={}),
        [("FailedMount", NO_VOLUME)],
        "waits for its init container first",
    ),
}
REFUSALS = [
    "exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1",
    'violates PodSecurity "restricted:latest": runAsNonRoot != true',
    'admission webhook "policy.example.com" denied the request: no team label',
    'error looking up service account default/runner: serviceaccount "runner" not found',
]


@pytest.fixture
async def cluster():
    parts = [part for each in load_features(FEATURES) for part in each.factory(Shared())]
    crds = [*training_definitions(), *map(light_definition, (Task, Trial, Experiment, RayJob))]
    async with FakeCluster(*(e for e in parts if isinstance(e, Controller)), crds=crds) as cluster:
        yield cluster


async def one_of_each_kind(cluster):
    """Returns the Jobs, each of which wants two pods unless it is a PyTorchJob's."""
    search = job_spec("${trialParameters.x}", **TWO)
    for each in (
        runtime(node()),
        train_job("train", trainer={"numNodes": 2}),
        jobset(replicated("a", job=TWO)),
        kubeflow_job(PyTorchJob, {"Master": role(), "Worker": role()}, name="torch"),
        task(),
        trial(job_spec(**TWO)),
        experiment(run=search, parallelTrialCount=1),
    ):
        await cluster.client.create(each)
    await cluster.client.wait_for(Experiment, "search", lambda e: e.status and e.status.trials)
    await cluster.settle()
    return await cluster.client.list(Job)


async def add_pod(client, name, template, spec, status, owner=None):
    metadata = template.metadata.to_dict() | {"name": name}
    metadata["ownerReferences"] = [owner.owner_reference().to_dict()] if owner else []
    body = {"metadata": metadata, "spec": template.spec.to_dict() | spec}
    pod = await client.create(Pod.from_dict(body))
    return await client.patch(pod, {"status": status}, subresource="status")


async def record(client, obj, reason, message, minute=1):
    about = {"apiVersion": obj.api_version, "kind": obj.kind, "name": obj.name}
    event = {
        "metadata": {"generateName": "event-"},
        "involvedObject": about | {"uid": obj.metadata.uid, "namespace": obj.namespace},
        "type": "Normal" if reason == "Pulling" else "Warning",
        "lastTimestamp": THEN.replace("00:00Z", f"{minute:02}:00Z"),
    }
    return await client.create(Event.from_dict(event | {"reason": reason, "message": message}))


async def start_first_pods(client, jobs):
    """Returns the Jobs that still lack a pod."""
    for job in jobs:
        is_up = "torch-worker" not in job.name
        if is_up:
            await add_pod(client, f"{job.name}-a", job.spec.template, PLACED, RUNS, job)
        await set_job_status(client, job.name, active=int(is_up), ready=int(is_up))
    return [job for job in jobs if "torch-master" not in job.name]


async def check(cluster, words, count=6):
    await cluster.settle()
    views = Survey(cluster.client, "default", None).follow()
    jobs = await anext(views)
    await views.aclose()
    assert len(jobs) == count
    for job in jobs:
        assert words in table([job], namespaces=False), job.title
        assert words in tree(job)
        assert not [e.title for e in job.walk() if e.summary.state == "Running" and e.cause]
    return {job.obj.kind: job.summary.state for job in jobs}


@pytest.mark.parametrize("others_run", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_each_way_in_which_a_pod_waits_is_shown(cluster, others_run):
    client, jobs = cluster.client, await one_of_each_kind(cluster)
    jobs = await start_first_pods(client, jobs) if others_run else jobs
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = PersistentVolumeClaim.from_dict({"metadata": {"name": "data"}, "spec": size})
    await record(client, await client.create(claim), "ProvisioningFailed", NO_CLASS)
    for spec, status, events, words in WAYS.values():
        made = []
        for job in jobs:
            pod = await add_pod(client, f"{job.name}-b", job.spec.template, spec, status, job)
            made += [pod, *[await record(client, pod, *e, at) for at, e in enumerate(events)]]
        states = await check(cluster, words)
        assert states["Experiment"] == ("PartlyRunning" if others_run else "Pending")
        for each in made:
            await client.delete(each, grace_seconds=0)


async def test_each_refusal_of_some_pods_is_shown(cluster):
    jobs = await start_first_pods(cluster.client, await one_of_each_kind(cluster))
    for minute, why in enumerate(REFUSALS, 1):
        for job in jobs:
            message = f'Error creating: pods "{job.name}-b" is forbidden: {why}'
            await record(cluster.client, job, "FailedCreate", message, minute)
        assert set((await check(cluster, why)).values()) == {"Blocked"}


async def test_a_pod_in_trouble_is_told_and_not_the_one_that_waits_for_it(cluster):
    client = cluster.client
    await client.create(jobset(replicated("a", job=TWO)))
    job = await client.wait_for(Job, "set-a-0")
    await add_pod(client, "a", job.spec.template, *WAYS["init container"][:2], job)
    failed = container("Failed", terminated={"exitCode": 1, "reason": "Error"})
    await add_pod(client, "b", job.spec.template, PLACED, failed, job)
    await add_pod(client, "c", job.spec.template, *WAYS["room"][:2], job)
    await check(cluster, f"Pod/c cannot be scheduled: {NO_ROOM}", count=1)


async def test_a_pod_that_another_operator_made_is_found_by_its_label(cluster):
    await cluster.client.create(task("ray"))
    live = await cluster.client.wait_for(RayJob, "task-0")
    head = live.spec.ray_cluster_spec.head_group_spec.template
    pod = await add_pod(cluster.client, "head", head, PLACED, CREATING)
    await record(cluster.client, pod, "FailedMount", NO_VOLUME)
    await check(cluster, f"Pod/head {NO_VOLUME}", count=1)
