"""MPIJobs of v2beta1, beside those of v1 and beside other operators' CRDs."""

import asyncio

import pytest

from tests.controller.support import eventually, free_address, install
from tests.features.support import (
    fail,
    fake_training,
    light_definition,
    names,
    set_job_status,
    succeed,
)
from tests.features.test_kubeflow_jobs import running_pods, start, state
from tests.features.test_supervisor import foreign, is_ready
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.trials import run_spec, trial
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow import v1
from trimtab.apis.kubeflow.v2beta1 import MPIJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller import Client
from trimtab.controller.errors import Invalid, KindNotServed
from trimtab.controller.retrying import retry
from trimtab.controller.testing import ControlPlane
from trimtab.features.ownership import signed
from trimtab.features.report import read_lacks
from trimtab.ops.definitions import apply_definitions
from trimtab.ops.manager import build_manager
from trimtab.ops.status.survey import Survey

ROLES = {"Launcher": role(), "Worker": role(2)}
OWN_FIELDS = {
    "launcherCreationPolicy": "AtStartup",
    "mpiImplementation": "MPICH",
    "runLauncherAsWorker": True,
    "sshAuthMountPath": "/keys",
}


@pytest.fixture
async def cluster():
    async with fake_training("kubeflow-jobs", "jobset", webhooks=False) as cluster:
        yield cluster


async def test_the_launcher_is_made_once_all_workers_are_ready(cluster):
    client, policy = cluster.client, {"launcherCreationPolicy": "WaitForWorkersReady"}
    job = await client.create(kubeflow_job(MPIJob, ROLES, **policy))
    first, second = "job-part1-worker-0-0", "job-part1-worker-1-0"
    await set_job_status(client, first, active=1, ready=1)
    await set_job_status(client, second, active=1, ready=0)
    assert (await state(cluster, job), await names(client, Job)) == ("Created", [first, second])
    await set_job_status(client, second, active=1, ready=1)
    await set_job_status(client, "job-part0-launcher-0-0", active=1, ready=1)
    assert await state(cluster, job) == "Running"
    await set_job_status(client, second, active=1, ready=0)
    await succeed(client, "job-part0-launcher-0-0")
    assert await state(cluster, job) == "Succeeded"


async def test_the_launchers_log_outlives_any_clean_up_and_the_job_its_ttl(cluster):
    policy = {"cleanPodPolicy": "All", "ttlSecondsAfterFinished": 60}
    job = await start(cluster, MPIJob, ROLES, runPolicy=policy)
    await succeed(cluster.client, "job-launcher-0-0")
    assert await running_pods(cluster) == []
    assert "job-launcher-0-0" in await names(cluster.client, Job)
    await cluster.advance(61)
    assert (await state(cluster, job), await names(cluster.client, JobSet)) == ("Succeeded", [])


@pytest.mark.parametrize("reason", ["BackoffLimitExceeded", "DeadlineExceeded"])
async def test_a_failure_has_the_operators_reason(cluster, reason):
    job = await start(cluster, MPIJob, ROLES, runPolicy={"activeDeadlineSeconds": 60})
    if reason == "DeadlineExceeded":
        await cluster.advance(61)
    else:
        await fail(cluster.client, "job-launcher-0-0")
    assert await state(cluster, job) == "Failed"
    assert (await cluster.client.get(MPIJob, "job")).end.reason == reason


@pytest.fixture(scope="module")
def plane():
    async def prepare():
        async with Client(plane.kubeconfig) as client:
            kinds = (JobSet, Trial, Task)
            await asyncio.gather(*(install(client, light_definition(each)) for each in kinds))

    with ControlPlane() as plane:
        asyncio.run(prepare())
        yield plane


@pytest.fixture
async def client(plane):
    """On a real server, where each test installs its own CRD of MPIJobs."""
    async with Client(plane.kubeconfig) as client:
        yield client
        definition = await client.get(CustomResourceDefinition, "mpijobs.kubeflow.org")
        await client.delete(definition)
        await client.wait_until_gone(CustomResourceDefinition, definition.name)


def earlier_definition():
    """trimtab's CRD from before it served v2beta1."""
    body = light_definition(v1.MPIJob).to_dict()
    spec = body["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    for name in ("writtenAs", *OWN_FIELDS):
        del spec["properties"][name]
    return signed(CustomResourceDefinition.from_dict(body))


async def test_each_job_keeps_its_fields_and_its_meaning_in_both_versions(plane, client):
    await apply_definitions(client, [earlier_definition()])
    old = kubeflow_job(v1.MPIJob, ROLES, "old", mainContainer="pytorch", cleanPodPolicy="All")
    await client.create(old)
    await apply_definitions(client, [light_definition(v1.MPIJob, MPIJob)])
    new = kubeflow_job(MPIJob, ROLES, "new", **OWN_FIELDS)
    await retry(lambda: client.apply(new), 0.05, on=KindNotServed, patience=30)

    # kubectl prefers v1, and Kueue knows only v2beta1.
    for job, other in ((old, MPIJob), (new, v1.MPIJob)):
        seen = await client.update(await client.get(other, job.name))
        seen = await client.patch(seen, {"spec": {"slotsPerWorker": 2}})
        with pytest.raises(Invalid, match="keeps the version that it was created in"):
            await client.patch(seen, {"spec": {"writtenAs": None}})
        spec = (await client.get(type(job), job.name)).spec.to_dict()
        assert spec.items() >= (job.spec.to_dict() | {"writtenAs": job.written_as}).items()

    async with build_manager(["kubeflow-jobs"], kubeconfig=plane.kubeconfig):
        for job, subdomain in ((old, None), (new, "new")):
            jobset = await client.wait_for(JobSet, job.name)
            assert [each.api_version for each in jobset.metadata.owner_references] == [
                job.api_version
            ]
            assert jobset.spec.replicated_jobs[0].template.spec.template.spec.subdomain == subdomain
    views = Survey(client, "default", None).follow()
    shown = [
        (node.obj.name, node.obj.api_version, len(node.children)) for node in await anext(views)
    ]
    await views.aclose()
    assert shown == [("new", new.api_version, 1), ("old", old.api_version, 1)]


@pytest.mark.parametrize(("theirs", "absent"), [(MPIJob, v1.MPIJob), (v1.MPIJob, MPIJob)])
async def test_another_operators_version_is_left_to_it_and_trials_use_it(
    plane, client, theirs, absent
):
    """mpi-operator's CRD has only v2beta1, and training-operator's only v1."""
    version, probes = theirs.resource_type.version, free_address()
    await install(client, foreign(theirs, version))
    await apply_definitions(client, [light_definition(v1.MPIJob, MPIJob)])
    features = ["kubeflow-jobs", "task", "trial"]
    async with build_manager(features, kubeconfig=plane.kubeconfig, health_address=probes):
        await eventually(lambda: is_ready(probes), timeout=30)

        async def reasons():
            return [e.reason for e in await read_lacks(client) if "MPIJob.kubeflow.org" in e.kinds]

        assert await eventually(reasons, timeout=30) == ["LeftToOperator"]
        lost = await client.create(trial(run_spec(kubeflow_job(absent, ROLES)), f"not-{version}"))
        made = await client.create(trial(run_spec(kubeflow_job(theirs, ROLES)), version))
        job = await client.wait_for(theirs, made.name)
        lost = await client.wait_for(Trial, lost.name, "Blocked")
        assert (
            f"no kind MPIJob in {absent.resource_type.api_version}"
            in lost.condition("Blocked").message
        )
        if theirs is MPIJob:
            waiting = await client.create(task("mpi"))
            await client.wait_for(
                Task, waiting.name, lambda e: e.status and "MPIJob" in (e.status.message or "")
            )
            await client.delete(waiting)
        assert (await client.get(theirs, job.name)).status is None
        assert await client.find(JobSet, job.name) is None
        for each in (lost, made):
            await client.delete(each)
