"""The kubeflow-jobs feature over the jobset feature. The tests report for the Jobs."""

import pytest

from tests.features.support import fail, fake_training, names, set_job_status, succeed, warnings_of
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import pod_of
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Service
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob

TORCH = {"Master": role(), "Worker": role()}
TF = role(name="tensorflow")
TF_WORKERS = {"Worker": TF | {"replicas": 2}, "PS": TF}
ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}}


@pytest.fixture
async def cluster():
    async with fake_training("kubeflow-jobs", "jobset", webhooks=False) as cluster:
        yield cluster


async def start(cluster, kind, roles, **spec):
    job = await cluster.client.create(kubeflow_job(kind, roles, **spec))
    await cluster.settle()
    for name in await names(cluster.client, Job):
        await set_job_status(cluster.client, name, active=1, ready=1)
    return job


async def state(cluster, job):
    """As training-operator's clients read it."""
    await cluster.settle()
    last = (await cluster.client.get(type(job), job.name)).status.conditions[-1]
    return last.type if last.status == "True" else last.reason


async def running_pods(cluster):
    await cluster.settle()
    jobs = await cluster.client.list(Job)
    return [each.name for each in jobs if each.status.active and not each.spec.suspend]


async def test_a_job_goes_through_the_operators_conditions(cluster):
    client, job = cluster.client, await start(cluster, PyTorchJob, TORCH)
    assert await state(cluster, job) == "Running"
    await set_job_status(client, "job-worker-0-0", active=0, ready=0)
    assert await state(cluster, job) == "Restarting"
    await set_job_status(client, "job-worker-0-0", active=1, ready=1)
    assert await state(cluster, job) == "Running"
    await succeed(client, "job-master-0-0")
    assert await state(cluster, job) == "Succeeded"
    status = (await client.get(PyTorchJob, "job")).status
    assert [(each.type, each.status, each.reason) for each in status.conditions] == [
        ("Created", "True", "PyTorchJobCreated"),
        ("Running", "False", "PyTorchJobSucceeded"),
        ("Succeeded", "True", "PyTorchJobSucceeded"),
    ]
    counts = status.replica_statuses
    assert (counts["Master"].succeeded, counts["Worker"].active) == (1, 1)
    assert status.start_time <= status.completion_time


@pytest.mark.parametrize(
    ("kind", "roles", "spec", "order"),
    [
        (PyTorchJob, TORCH, {}, ["worker-0", "master-0"]),
        (PyTorchJob, {"Worker": role(2)}, {}, ["worker-0", "worker-1"]),
        (PyTorchJob, {"Worker": role(2)}, ELASTIC, ["worker-1"]),
        (TFJob, {"Chief": TF, **TF_WORKERS}, {}, ["worker-0", "worker-1", "chief-0"]),
        (TFJob, TF_WORKERS, {}, ["worker-1", "worker-0"]),
        (TFJob, TF_WORKERS, {"successPolicy": "AllWorkers"}, ["worker-0", "worker-1"]),
        (MPIJob, {"Launcher": role(), "Worker": role(1)}, {}, ["launcher-0"]),
    ],
)
async def test_the_deciding_pods_end_it(cluster, kind, roles, spec, order):
    job = await start(cluster, kind, roles, **spec)
    for name in order:
        assert await state(cluster, job) == "Running"
        await succeed(cluster.client, f"job-{name}-0")
    assert await state(cluster, job) == "Succeeded"


async def test_a_failure_names_its_pod_and_is_final(cluster):
    client, job = cluster.client, await start(cluster, PyTorchJob, TORCH)
    await fail(client, "job-worker-0-0")
    assert (await state(cluster, job), await running_pods(cluster)) == ("Failed", [])
    await client.delete(await client.get(JobSet, "job"))
    assert (await state(cluster, job), await names(client, JobSet)) == ("Failed", [])
    assert "job-worker-0-0" in (await client.get(PyTorchJob, "job")).end.message


@pytest.mark.parametrize(
    ("policy", "running", "jobs"), [("None", 1, 2), ("Running", 0, 2), ("All", 0, 0)]
)
async def test_the_clean_pod_policy_says_what_stays(cluster, policy, running, jobs):
    await start(cluster, PyTorchJob, TORCH, runPolicy={"cleanPodPolicy": policy})
    await succeed(cluster.client, "job-master-0-0")
    await cluster.advance(3600)
    assert len(await running_pods(cluster)) == running
    assert (
        len(await names(cluster.client, Job)) == len(await names(cluster.client, Service)) == jobs
    )


async def test_an_elastic_worker_that_never_joined_is_stopped(cluster):
    await start(cluster, PyTorchJob, {"Worker": role(2)}, **ELASTIC)
    await succeed(cluster.client, "job-worker-0-0")
    assert await running_pods(cluster) == ["job-worker-1-0"]
    await cluster.advance(30)
    assert await running_pods(cluster) == []


async def test_a_worker_that_waits_for_a_master_which_has_ended_is_stopped(cluster):
    await start(cluster, PyTorchJob, TORCH)
    await set_job_status(cluster.client, "job-worker-0-0", active=1, ready=0)
    await succeed(cluster.client, "job-master-0-0")
    assert await running_pods(cluster) == ["job-worker-0-0"]
    await cluster.advance(30)
    assert await running_pods(cluster) == []


async def test_scaling_starts_the_workers_anew_and_is_no_failure(cluster):
    client = cluster.client
    job = await start(cluster, PyTorchJob, {"Worker": role(3)}, **ELASTIC)
    await cluster.settle()
    path = "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs/job/scale"
    scale = await client.request("GET", path)
    assert scale["status"]["replicas"] == 3
    await client.request("PUT", path, body=scale | {"spec": {"replicas": 1}})
    assert await state(cluster, job) == "Restarting"
    assert await names(client, Job) + await names(client, Service) == [
        "job-worker-0-0",
        "job-worker-0",
    ]


async def test_a_queue_moves_a_job_and_its_deadline_starts_again(cluster):
    client, policy = cluster.client, {"activeDeadlineSeconds": 100, "ttlSecondsAfterFinished": 50}
    job = await start(cluster, PyTorchJob, TORCH, runPolicy=policy)
    await cluster.advance(99)
    await client.patch(job, {"spec": {"runPolicy": {"suspend": True}}})
    await cluster.advance(1000)
    assert (await state(cluster, job), await names(client, Job)) == ("Suspended", [])
    placed = {"Master": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}}
    await client.patch(
        job, {"spec": {"runPolicy": {"suspend": False}, "pytorchReplicaSpecs": placed}}
    )
    await cluster.advance(99)
    assert await state(cluster, job) == "PyTorchJobResumed"
    assert pod_of(await client.get(JobSet, "job")).node_selector == {"zone": "a"}
    await cluster.advance(50)
    assert await state(cluster, job) == "Failed"
    assert (await client.get(JobSet, "job")).spec.suspend
    await cluster.advance(1)
    assert await names(client, PyTorchJob) == []


async def test_a_wrong_job_fails_but_a_wrong_edit_loses_no_run(cluster):
    wrong = await cluster.client.create(kubeflow_job(PyTorchJob, {"Master": role(2)}, name="wrong"))
    job = await start(cluster, PyTorchJob, TORCH)
    await cluster.client.patch(job, {"spec": {"pytorchReplicaSpecs": {"Master": {"replicas": 2}}}})
    assert await warnings_of(cluster) == ["PyTorchJobFailedValidation"] * 2
    assert (await state(cluster, wrong), await state(cluster, job)) == ("Failed", "Running")
    assert len(await running_pods(cluster)) == 2


async def test_jobs_of_another_controller_are_left_alone(cluster):
    client, policy = cluster.client, {"managedBy": "kueue.x-k8s.io/multikueue"}
    definition = await client.get(CustomResourceDefinition, "tfjobs.kubeflow.org")
    await client.patch(definition, {"metadata": {"annotations": None}})
    await cluster.settle()
    await client.create(kubeflow_job(TFJob, TF_WORKERS))
    await client.create(kubeflow_job(PyTorchJob, TORCH, runPolicy=policy))
    await cluster.settle()
    assert [each for each in cluster.requests("manager") if each.is_write] == []


def large(replicas):
    """Two of its pods fill a JobSet."""
    return {"Worker": role(replicas, container={"args": ["x" * 150_000]})}


async def test_a_large_job_runs_as_several_jobsets_and_a_lost_one_comes_back(cluster):
    client, job = cluster.client, await start(cluster, PyTorchJob, large(5))
    parts = ["job-part0", "job-part2", "job-part4"]
    assert (await state(cluster, job), await names(client, JobSet)) == ("Running", parts)
    kept = await client.get(JobSet, "job-part0")
    await client.delete(await client.get(JobSet, "job-part2"))
    await cluster.restart()
    await cluster.settle()
    assert await names(client, JobSet) == parts
    assert (await client.get(JobSet, "job-part0")).metadata.uid == kept.metadata.uid
    *others, last = await names(client, Job)
    assert len(others) == 4
    for name in others:
        await succeed(client, name)
    assert await state(cluster, job) != "Succeeded"
    await succeed(client, last)
    assert await state(cluster, job) == "Succeeded"


async def test_a_failure_in_one_jobset_stops_the_pods_of_all(cluster):
    job = await start(cluster, PyTorchJob, large(5))
    await fail(cluster.client, "job-part2-worker-3-0")
    assert (await state(cluster, job), await running_pods(cluster)) == ("Failed", [])


async def test_scaling_replaces_every_jobset(cluster):
    client, job = cluster.client, await start(cluster, PyTorchJob, large(3), **ELASTIC)
    await client.patch(job, {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 2}}}})
    assert (await state(cluster, job), await names(client, JobSet)) == ("Restarting", ["job"])


async def test_a_large_job_that_began_as_one_jobset_keeps_it(cluster, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr("trimtab.plugins.kubeflow_jobs.parts._LARGEST_PART", 2**20)
        job = await start(cluster, PyTorchJob, large(5))
        await cluster.settle()
    await cluster.restart()
    count = len(cluster.requests("manager"))
    assert (await state(cluster, job), await names(cluster.client, JobSet)) == ("Running", ["job"])
    assert [each for each in cluster.requests("manager")[count:] if each.is_write] == []


async def test_a_rank_that_cannot_stand_leaves_a_running_one_alone(cluster):
    client, ranked = cluster.client, role(container={"env": [{"name": "RANK", "value": "0"}]})
    job = await start(cluster, PyTorchJob, TORCH)
    assert await state(cluster, job) == "Running"
    before = await client.get(JobSet, "job")
    await client.patch(job, {"spec": {"pytorchReplicaSpecs": {"Worker": ranked}}})
    assert await state(cluster, job) == "Running"
    assert (await client.get(JobSet, "job")).metadata.uid == before.metadata.uid
