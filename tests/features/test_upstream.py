"""Upstream's manifests on our CRDs, and our objects and controller on upstream's CRDs."""

from itertools import product

import pytest
from kubeflow_trainer_api import models

from tests.features.support import TRAINING, fake_training, install_definitions, names
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import build_all, jobset, node, pod_patch, replicated, runtime, train_job
from tests.upstream import upstream_files
from trimtab.apis import Unstructured, yaml_text
from trimtab.apis.batch.v1 import Job
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainJob
from trimtab.controller import Client, TrimtabError
from trimtab.controller.documents import read_documents
from trimtab.controller.testing import ControlPlane
from trimtab.features.jobset import children
from trimtab.ops.manager import build_manager
from trimtab.ops.refusals import refusals
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.runtimes.stock import stock_runtimes

MANIFESTS = (
    "trainer/runtimes/**/*.yaml",
    "trainer/examples/**/*.yaml",
    "jobset/examples/**/*.yaml",
)
NEVER = {"restartPolicy": "Never"}
ELASTIC = {"trimtab.dev/min-nodes": "1"}
AS_PYTORCHJOB = {"trimtab.dev/target": "PyTorchJob"}


def files(*patterns):
    return [file for pattern in patterns for file in upstream_files(pattern)]


def ended(type, reason):
    condition = {"type": type, "status": "True", "reason": reason, "message": ""}
    return {"status": {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}


def everything_built(runtimes):
    """From a job for each of those runtimes, and for each other plugin and stand-in."""
    objects = []
    for each in runtimes:
        is_tuned = each.name.startswith("torchtune")
        trainer = {"command": ["tune", "run"]} if is_tuned else {"numNodes": 2, "command": ["x"]}
        patches = [pod_patch({"nodeSelector": {"a": "b"}})]
        job = train_job(runtimeRef={"name": each.name}, trainer=trainer, runtimePatches=patches)
        objects += build_all(job, each)
    asking = node(container={"resources": {"requests": {"cpu": "500m"}}})
    gangs = ({"coscheduling": {}}, {"volcano": {"networkTopology": {}}})
    for gang, target, elastic in product(gangs, ({}, AS_PYTORCHJOB), ({}, ELASTIC)):
        template = runtime(asking, policy={"torch": {}}, gang=gang, annotations=target)
        objects += build_all(train_job(annotations=elastic, trainer={"numNodes": 2}), template)
    for job in (
        kubeflow_job(PyTorchJob, {"Master": role(), "Worker": role(restartPolicy="ExitCode")}),
        kubeflow_job(TFJob, {"Worker": role(2, name="tensorflow")}),
        kubeflow_job(MPIJob, {"Launcher": role(), "Worker": role(2)}),
    ):
        components, workload = new_objects(job)
        objects += [*components, workload]
    return objects


@pytest.fixture(scope="module")
def plane():
    """With upstream's CRDs."""
    patterns = ("trainer/*crds/*.yaml", "jobset/crds/*.yaml", "training-operator/*.yaml")
    definitions = [f"--filename={file}" for file in files(*patterns)]
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", *definitions)
        plane.kubectl("wait", "--for=condition=Established", *definitions)
        yield plane


def test_upstream_manifests_apply_unchanged(control_plane, manager_kubeconfig):
    flags = [f"--filename={file}" for file in files(*MANIFESTS)]
    output = control_plane.kubectl("apply", "--dry-run=server", "--validate=strict", *flags)
    assert output.count("(server dry run)") == len(flags)


def test_a_pod_condition_needs_no_status_and_a_storage_uri_needs_a_scheme(
    control_plane, manager_kubeconfig
):
    def create(obj):
        text = yaml_text.dump([obj.to_dict()])
        return control_plane.kubectl("create", "--dry-run=server", "-f-", stdin=text)

    rules = [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
    spared = jobset(replicated("a", pod=NEVER, job={"podFailurePolicy": {"rules": rules}}))
    assert list(refusals(spared, spared.to_dict())) == []
    for each in (spared, children.job(spared, spared.spec.replicated_jobs[0], 0)):
        assert "created" in create(each)
    good, bad = (train_job(initializer={"model": {"storageUri": e}}) for e in ("hf://a/b", "a/b"))
    assert "created" in create(good)
    template = runtime(replicated("model-initializer", ancestor="model-initializer"))
    for attempt in (create, lambda job: build_all(job, template)):
        with pytest.raises(TrimtabError, match=r"model.storageUri: .*must be empty or a URI"):
            attempt(bad)


async def test_upstream_manifests_pass_the_webhooks_and_start():
    documents = read_documents(files(*MANIFESTS))
    async with fake_training("trainjob", "jobset") as cluster:
        for document in documents:
            created = await cluster.client.create(Unstructured.from_dict(document.body))
            if created.kind in ("TrainJob", "JobSet"):
                await cluster.settle()
                live = await cluster.client.get(JobSet, created.name)
                assert (live.status.terminal_state, bool(await names(cluster.client, Job))) == (
                    None,
                    True,
                )
                await cluster.client.delete(created)


def test_what_we_build_is_strictly_valid_for_upstreams_definitions(plane):
    documents = read_documents(files("trainer/runtimes/**/*.yaml", "trainer/examples/flux/flux*"))
    theirs = [ClusterTrainingRuntime.from_dict(each.body) for each in documents]
    objects = [*stock_runtimes(), *everything_built([*stock_runtimes(), *theirs])]
    text = yaml_text.dump(each.to_dict() for each in objects)
    output = plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=text)
    assert output.count("(server dry run)") == len(objects)


async def test_what_we_write_parses_with_kubeflows_own_models():
    def parsed(model, obj):
        """It would drop a field that it does not know."""
        body = obj.to_dict()
        assert leaves(model.from_dict(body).to_dict()) >= leaves(body)

    for each in stock_runtimes():
        parsed(models.TrainerV1alpha1ClusterTrainingRuntime, each)
    for each in everything_built(stock_runtimes()):
        if isinstance(each, JobSet):
            parsed(models.JobsetV1alpha2JobSetSpec, each.spec)
    async with fake_training("trainjob") as cluster:
        await cluster.client.create(runtime())
        await cluster.client.create(train_job(suspend=True, runtimePatches=[pod_patch({})]))
        job = await cluster.client.wait_for(TrainJob, "job", "Suspended")
    parsed(models.TrainerV1alpha1TrainJobSpec, job.spec)
    parsed(models.TrainerV1alpha1TrainJobStatus, job.status)


def leaves(value, path=""):
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path}
    return {leaf for key, inner in value.items() for leaf in leaves(inner, f"{path}.{key}")}


async def test_jobs_run_on_upstreams_definitions_and_leave_their_workloads_to_the_operators(plane):
    async with Client(plane.kubeconfig) as client:
        await install_definitions(client, TRAINING)
        await client.create(runtime(policy={"torch": {}}, annotations=AS_PYTORCHJOB))
        async with build_manager(TRAINING, kubeconfig=plane.kubeconfig):
            stock = {"name": "torch-distributed"}
            job = await client.create(train_job(runtimeRef=stock, suspend=True))
            await client.wait_for(TrainJob, "job", "Suspended")
            await client.patch(job, {"spec": {"suspend": False}})
            live = await client.wait_for(JobSet, "job", lambda live: not live.spec.suspend)
            assert live.status is None
            await client.patch(live, ended("Completed", "AllJobsCompleted"), subresource="status")
            await client.wait_for(TrainJob, "job", "Complete")

            await client.create(train_job("old"))
            live = await client.wait_for(PyTorchJob, "old")
            await client.patch(live, ended("Failed", "PyTorchJobFailed"), subresource="status")
            assert (
                await client.wait_for(TrainJob, "old", "Failed")
            ).end.reason == "PyTorchJobFailed"
        assert (await names(client, JobSet), await names(client, Job)) == (["job"], [])
