"""The pod security level `restricted`, as the real API server enforces it."""

import pytest

from tests.features.support import fake_training
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task, workload
from tests.training import build, node, pod_of, pod_patch, runtime, train_job
from tests.trials import file_collector, job_spec, trial
from trimtab.apis import ObjectMeta, Resource, crd
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Namespace, Pod, PodSpec
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.controller import Forbidden
from trimtab.features.trainjob import stock
from trimtab.plugins.kubeflow_jobs.objects import new_objects
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.job import TrialJob
from trimtab.runtimes.stock import stock_runtimes

RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
OF_THE_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
OF_A_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# All of it on the container, so that one which we add gets nothing from its pod.
SECURE = {"securityContext": OF_THE_POD | OF_A_CONTAINER}
STOCK = {each.name: each for each in stock_runtimes()}


def pods_in(value):
    if isinstance(value, Resource):
        value = value.to_dict()
    if isinstance(value, dict) and "containers" in value:
        return [PodSpec.from_dict(value)]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [pod for each in inner for pod in pods_in(each)]


@pytest.fixture
async def admit(client):
    await client.patch(await client.get(Namespace, client.namespace), RESTRICTED)

    async def admit(built):
        pods = pods_in(built)
        assert pods
        for spec in pods:
            for container in (*spec.init_containers, *spec.containers):
                # The JobSet's controller adds the volumes of claims.
                container.volume_mounts = []
            await client.create(Pod(metadata=ObjectMeta(name="pod"), spec=spec), dry_run=True)

    return admit


def stock_job(name, *patches):
    trainer = {"numNodes": 2, "command": ["run"]}
    return train_job(runtimeRef={"name": name}, trainer=trainer, runtimePatches=list(patches))


def trial_job(**pod):
    spec = job_spec(pod=pod)
    spec["spec"]["template"]["spec"]["containers"][0] |= {} if pod else SECURE
    made = trial(spec, metricsCollector=file_collector("/out/metrics.log"))
    job = TrialJob.of(made, ProviderRegistry.installed()).build("trimtab")
    return Job.from_dict(job.to_dict())


async def test_a_patch_of_the_trainer_alone_gets_each_stock_runtime_admitted(admit):
    with pytest.raises(Forbidden, match="violates PodSecurity"):
        await admit(build(stock_job("torch-distributed"), STOCK["torch-distributed"]))
    for name, template in STOCK.items():
        patch = {"containers": [{"name": "node", **SECURE}]}
        if name == "flux-distributed":
            patch["securityContext"] = {"runAsUser": 1000, "fsGroup": 1000}
        jobs = {e.name for e in template.spec.template.spec.replicated_jobs} & {"node", "launcher"}
        patches = [pod_patch(patch, job=each, manager=f"example.com/{each}") for each in jobs]
        await admit(build(stock_job(name, *patches), template))


async def test_a_task_is_admitted_if_its_own_container_is(admit):
    c10d = {"runtime": {"torchrun": {"rdzvBackend": "C10D"}}, "interconnect": "EFA"}
    await admit(workload(task(custom=c10d, container=SECURE)))
    for type in ("ray", "dask", "spark"):
        await admit(workload(task(type, container=SECURE)))
    for type in ("pytorch", "tensorflow", "mpi"):
        await admit(new_objects(workload(task(type, container=SECURE)))[1])
    for type in ("presto", "hive"):
        await admit(workload(task(type)))


async def test_kuberay_is_told_the_security_of_the_containers_that_it_adds(admit):
    scaling = {"rayCluster": {"enableAutoscaling": True}}
    spec = workload(task("ray", scaling, container=SECURE), "ray").spec
    await admit(spec.submitter_pod_template.to_dict())
    autoscaler = spec.ray_cluster_spec.autoscaler_options.security_context
    assert autoscaler.to_dict() == SECURE["securityContext"]


async def test_kubeflow_jobs_and_trials_are_admitted_if_their_own_containers_are(admit):
    secure = role(1, container=SECURE)
    for kind, leader in ((PyTorchJob, "Master"), (MPIJob, "Launcher")):
        await admit(new_objects(kubeflow_job(kind, {leader: secure, "Worker": secure}))[1])
    await admit(trial_job())


def test_the_collector_names_no_user_and_starts_in_a_pod_that_runs_as_root():
    [sidecar] = trial_job(hostname="any").spec.template.spec.init_containers
    writable = {"readOnlyRootFilesystem": False}
    assert sidecar.security_context.to_dict() == SECURE["securityContext"] | writable
    [sidecar] = trial_job(securityContext={"runAsUser": 0}).spec.template.spec.init_containers
    assert sidecar.security_context.to_dict() == writable


def test_an_initializer_that_is_patched_to_run_as_root_may():
    patch = pod_patch({"securityContext": {"runAsUser": 0}}, job="dataset-initializer")
    jobset = build(stock_job("torch-initialized", patch), STOCK["torch-initialized"])
    as_root, other = (pod_of(jobset, index).containers[0].security_context for index in (0, 1))
    assert (as_root.run_as_non_root, as_root.capabilities.drop) == (None, [])
    assert (other.run_as_non_root, other.run_as_user) == (True, None)


def test_fluxs_installer_may_be_root_unless_the_trainer_names_a_user():
    jobset = build(train_job(), runtime(node(container=SECURE), policy={"flux": {}}))
    assert pod_of(jobset).init_containers[0].security_context.run_as_non_root is None
    assert pod_of(jobset).containers[0].security_context.run_as_non_root


def test_only_a_restricted_task_goes_without_ipc_lock():
    def added(**container):
        built = workload(task(custom={"interconnect": "EFA"}, container=container))
        return pod_of(built).containers[0].security_context.capabilities.add

    assert (added(), added(**SECURE)) == (["IPC_LOCK"], [])


class SecurityContextConstraints(Resource, group="security.openshift.io", version="v1"):
    pass


@pytest.mark.parametrize("is_openshift", [False, True])
async def test_on_openshift_the_stock_runtimes_name_no_user_or_group(is_openshift):
    async with fake_training("jobset", others=[stock.controller("trimtab")]) as cluster:
        if is_openshift:
            await cluster.client.create(crd(SecurityContextConstraints))
            await cluster.restart()
        await cluster.settle()
        text = str([each.to_dict() for each in await cluster.client.list(ClusterTrainingRuntime)])
    assert "runAsNonRoot" in text
    assert ("'runAsUser'" in text, "'fsGroup'" in text) == (not is_openshift, not is_openshift)
