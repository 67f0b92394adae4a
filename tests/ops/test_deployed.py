"""The manager as a platform team runs it: in two pods, under its own account.

The tests share one cluster and run in order, the last ones taking it apart.
"""

import asyncio
import base64
import json
import subprocess

import pytest

from hack.dashboard import PANELS
from hack.generate_config import CONFIG
from tests.cli.support import output_of, refusal_of
from tests.features.edge import objects as edge
from tests.features.edge.lifelong_cycle import LifelongPods
from tests.features.support import names, new_namespace
from tests.kubeflow_jobs import kubeflow_job, role
from tests.local.support import trimtab_command
from tests.tasks import task
from tests.training import jobset, pod_patch, replicated, runtime, train_job
from tests.trials import experiment, job_spec
from trimtab.apis import ObjectMeta
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import EnvVar, Event, Namespace, Pod, Secret
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.sedna.v1alpha1 import Dataset, IncrementalLearningJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import Client, Forbidden
from trimtab.features.shared import MANAGER_PODS
from trimtab.local import LocalCluster
from trimtab.ops.demo import federated, incremental, joint_inference
from trimtab.ops.demo.scene import Scene
from trimtab.ops.installation import Installation
from trimtab.ops.rollout import prove_webhooks

pytestmark = pytest.mark.slow

HOME = "trimtab-system"
STOCK = {"name": "torch-distributed"}
OURS = "deploy,ds,pdb,svc,sa,cm,secret,lease,role,rolebinding,clusterrole,clusterrolebinding,"
OURS += "validatingwebhookconfiguration,mutatingwebhookconfiguration"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    async def wait(kubeconfig):
        async with Client(kubeconfig) as client:
            await client.wait_for(ClusterTrainingRuntime, "xgboost-distributed")
            await prove_webhooks(client, Installation(), 60)

    with LocalCluster(tmp_path_factory.mktemp("deployed")) as cluster:
        cluster.kubectl("apply", "--server-side", "-k", CONFIG / "default")
        cluster.control_plane.discover_kinds()
        cluster.kubectl("rollout", "status", "-n", HOME, "deployment/trimtab", "--timeout=200s")
        asyncio.run(wait(cluster.kubeconfig))
        yield cluster


@pytest.fixture
async def client(cluster):
    async with new_namespace(cluster) as client:
        yield client


@pytest.fixture
def trimtab(cluster):
    return lambda *arguments: output_of(*arguments, "--kubeconfig", cluster.kubeconfig)


async def manager_logs(client):
    pods = await client.list(Pod, namespace=HOME, labels=MANAGER_PODS)
    return [line for pod in pods async for line in client.logs(pod.name, namespace=HOME)]


def leftovers(cluster):
    listed = cluster.kubectl("get", OURS, "-A", "-o", "name").split()
    return [each for each in listed if "trimtab" in each or "kubeflow" in each]


async def test_a_job_of_each_feature_completes(cluster, client, trimtab):
    scene, true = Scene(cluster, client, lambda *_: None), {"command": ["true"]}
    kinds = [
        (train_job(runtimeRef=STOCK, trainer=true), "Complete"),
        (jobset(replicated("a", container=true)), "Completed"),
        (kubeflow_job(PyTorchJob, {"Master": role(container=true)}, name="old"), "Succeeded"),
        (task(custom={"replicas": 1}, container=true), "Succeeded"),
        (
            experiment(run=job_spec("echo", "loss=${trialParameters.x}"), maxTrialCount=1),
            "Succeeded",
        ),
    ]
    for job, _ in kinds:
        await client.create(job)
    await (lifelong := LifelongPods(scene)).start()
    learned, *results = await asyncio.gather(
        lifelong.learn(1, "a 1\n" * 10),
        *(e.run(scene) for e in (incremental, federated, joint_inference)),
    )
    assert learned.reason == "Deployed"
    assert all("accuracy" in each for each in results)
    for job, end in kinds:
        await client.wait_for(type(job), job.name, lambda live, end=end: live.condition(end))
    with pytest.raises(Forbidden, match="admission webhook"):
        await client.create(train_job("wrong"))

    pods = await client.list(Pod, namespace=HOME, labels=MANAGER_PODS)
    assert [pod.spec.service_account_name for pod in pods] == ["trimtab"] * 2
    assert [line for line in await manager_logs(client) if "forbidden" in line] == []
    listed = json.loads(trimtab("status", "-n", client.namespace, "-o", "json"))["items"]
    by_kind = {each["kind"]: each for each in listed}
    assert len(by_kind["FederatedLearningJob"]["metrics"].popitem()[1]) == 30
    assert by_kind["LifelongLearningJob"]["metrics"] == {"a": [8]}
    assert len(by_kind["Experiment"]["metrics"]["best loss"]) == 1
    assert len(by_kind["IncrementalLearningJob"]["metrics"]["accuracy"]) == 3
    assert [each["name"] for each in listed if each["kind"] == "JobSet"] == ["set"]


async def test_the_managers_pods_meet_the_restricted_standard_and_export_the_dashboard(client):
    strict = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await client.patch(await client.get(Namespace, client.namespace), strict)
    spec = (await client.get(Deployment, "trimtab", namespace=HOME)).spec.template.spec
    spec.service_account_name = spec.service_account = None
    assert await client.create(Pod(metadata=ObjectMeta(name="a"), spec=spec), dry_run=True)
    proxy = f"/api/v1/namespaces/{HOME}/pods/%s:8080/proxy/metrics"
    pods = await client.list(Pod, namespace=HOME, labels=MANAGER_PODS)
    text = "".join([await client.request("GET", proxy % pod.name) for pod in pods])
    assert [metric for _, _, metric, _, _ in PANELS if f"\n{metric}" not in text] == []


async def test_a_job_reaches_nothing_of_another_namespace_and_no_secret_is_told(cluster, client):
    canary = b"canary-0f-a-secret"
    async with new_namespace(cluster) as other:
        await other.create(edge.s3_secret("theirs", SECRET_ACCESS_KEY=canary))
        await other.create(runtime())
        await client.create(edge.s3_secret("keys", "127.0.0.1:1", SECRET_ACCESS_KEY=canary))
        with pytest.raises(Forbidden, match="no TrainingRuntime"):
            await client.create(train_job())
        for name, secret in (("a", "theirs"), ("b", f"../{other.namespace}/theirs")):
            await client.create(edge.dataset(name, url="s3://bucket/a", credentialName=secret))
            blocked = await client.wait_for(Dataset, name, "Blocked")
            assert blocked.condition("Blocked").reason == "SecretNotFound"
        elsewhere = {"metadata": {"namespace": other.namespace}}
        job = replicated("a", container={"command": ["true"]})
        job["template"] |= elsewhere
        job["template"]["spec"]["template"] |= elsewhere
        await client.create(jobset(job))
        await client.wait_for(JobSet, "set", "Completed")
        assert cluster.kubectl("get", "jobs,pods,svc", "-n", other.namespace, "-o", "name") == ""

    await client.create(edge.dataset("c", url="s3://bucket/a", credentialName="keys"))
    await client.wait_for(
        Dataset, "c", lambda e: e.status and e.condition("Ready").status == "False"
    )
    await client.create(train_job(runtimeRef={"name": "openmpi-distributed"}, suspend=True))
    key = (await client.wait_for(Secret, "job-mpi-ssh-auth")).data["ssh-privatekey"]
    told = [
        each.to_dict()
        for kind in (Dataset, TrainJob, JobSet, Event)
        for each in await client.list(kind)
    ]
    told = json.dumps([told, await manager_logs(client)])
    told += cluster.kubectl(
        "logs", "-n", HOME, "-l", "app.kubernetes.io/name=trimtab-agent", "--tail=-1"
    )
    for secret in (canary, key.splitlines()[1], base64.b64encode(canary), base64.b64encode(key)):
        assert secret.decode() not in told


async def test_status_says_why(cluster, client, trimtab):
    crash = ["sh", "-c", r"printf 'first\n[red]no\033[2J memory\n'; exit 3"]
    patches = [pod_patch({"nodeSelector": {"gpu": "big"}})]
    once = replicated(
        "a", container={"command": crash}, job={"backoffLimit": 0}, pod={"restartPolicy": "Never"}
    )
    await client.create(train_job("picky", runtimeRef=STOCK, runtimePatches=patches))
    await client.create(jobset(once))
    (cluster.directory / "nodes/edge-0/data/few.txt").write_text("a\n" * 390)
    trigger = {"condition": {"threshold": 500}}
    for each in (
        edge.dataset(url="/data/few.txt"),
        *edge.incremental_inputs()[1:],
        edge.incremental(trainSpec={"trigger": trigger}),
    ):
        await client.create(each)
    await client.wait_for(JobSet, "set", "Failed")
    await client.wait_for(IncrementalLearningJob, "job", lambda job: "is 312" in str(job.status))

    rows = {row.split()[0]: row for row in trimtab("status", "-n", client.namespace).splitlines()}
    assert "cannot be scheduled: 0/3 nodes are available" in rows["TrainJob/picky"]
    assert "the trigger is at 312 of 500 samples" in rows["IncrementalLearningJob/job"]
    assert "exited with 3" in rows["JobSet/set"]
    tree = trimtab("status", "jobset/set", "-n", client.namespace).splitlines()
    assert [line.split()[1][:9] for line in tree if "└──" in line] == ["Job/set-a", "Pod/set-a"]
    assert [line.strip() for line in tree[-2:]] == ["> first", "> [red]no\ufffd[2J memory"]
    assert "TrainJob nope was not found in default" in refusal_of(
        "status", "trainjob/nope", "--kubeconfig", cluster.kubeconfig
    )


async def test_status_follows_a_job_to_its_end(cluster, client):
    job = train_job(runtimeRef=STOCK, suspend=True, trainer={"command": ["true"]})
    await client.create(job)
    await client.wait_for(TrainJob, "job", "Suspended")
    command = trimtab_command("status", "trainjob/job", "-w", "-ojson", "-n", client.namespace)
    process = await asyncio.create_subprocess_exec(
        *command, "--kubeconfig", cluster.kubeconfig, stdout=subprocess.PIPE
    )

    async def state():
        return json.loads(await process.stdout.readline())["items"][0]["state"]

    try:
        assert await state() == "Suspended"
        await client.patch(job, {"spec": {"suspend": False}})
        while await state() != "Complete":
            pass
    finally:
        process.kill()
        await process.wait()


async def test_install_upgrades_in_place_and_uninstall_leaves_nothing_stuck(
    cluster, client, trimtab
):
    def versions():
        """Of the kinds that have no status to change."""
        kinds, ours = OURS.removeprefix("deploy,ds,pdb,"), "-ltrimtab.dev/installed"
        return set(
            cluster.kubectl("get", "-A", ours, kinds, "-ojsonpath={..resourceVersion}").split()
        )

    edited = ClusterTrainingRuntime(
        metadata=ObjectMeta(name="jax-distributed"), spec=runtime().spec
    )
    await client.patch(edited, {"spec": {"mlPolicy": {"numNodes": 7}}})
    await client.create(runtime())
    job = await client.create(train_job(trainer={"command": ["sleep", "infinity"]}))
    await client.wait_for(TrainingRuntime, "runtime", lambda live: live.metadata.finalizers)
    await client.wait_for(TrainJob, "job", lambda e: e.status and e.status.jobs_status[0].ready)
    running = await names(client, Pod)
    waiting = await client.create(task(suspend=True))
    await client.wait_for(Task, "task", lambda live: live.metadata.finalizers)

    install = ("install", "--features=trainjob,jobset", "--image=trimtab:next")
    assert "deleted DaemonSet trimtab-system/trimtab-agent" in trimtab(*install)
    assert "pytorchjobs" not in cluster.kubectl(
        "get", "validatingwebhookconfigurations", "-ojsonpath={..webhooks}"
    )
    before = versions()
    assert "deleted" not in trimtab(*install)
    assert (versions(), await names(client, Pod)) == (before, running)
    await client.wait_for(ClusterTrainingRuntime, "torch-initialized", lambda e: ":next" in str(e))
    assert (await client.get(ClusterTrainingRuntime, edited.name)).spec.ml_policy.num_nodes == 7

    trimtab("uninstall")
    assert (leftovers(cluster), await names(client, Pod)) == ([], running)
    assert (await client.get(TrainJob, "job")).metadata.uid == job.metadata.uid
    await client.delete(runtime())
    await client.delete(waiting)
    assert await names(client, TrainingRuntime) == await names(client, Task) == []

    trimtab("uninstall", "--crds")
    assert cluster.kubectl("get", "crds", "-o", "name") == ""
    assert trimtab("uninstall") == "trimtab is not installed in this cluster.\n"


async def test_shards_run_in_pods_and_an_installation_that_moves_leaves_nothing(tmp_path):
    def trimtab(*arguments):
        return output_of(*arguments, "--kubeconfig", cluster.kubeconfig)

    with LocalCluster(tmp_path) as cluster:
        install = ("install", "--features=trainjob,jobset")
        trimtab(*install, "--shards=4")
        cluster.control_plane.discover_kinds()
        async with new_namespace(cluster) as client:
            jobs = [train_job(f"j{n}", runtimeRef=STOCK, suspend=True) for n in range(8)]
            for job in jobs:
                await client.create(job)
            for job in jobs:
                await client.wait_for(JobSet, job.name)
            assert len([e for e in leftovers(cluster) if "/trimtab-shard-" in e]) == 4

            # Shards that no flag shows are found too.
            live = await client.get(Deployment, "trimtab", namespace=HOME)
            [manager] = live.spec.template.spec.containers
            manager.args.remove("--shards=4")
            manager.env.append(EnvVar(name="TRIMTAB_SHARDS", value="4"))
            await client.patch(live, {"spec": {"template": live.spec.template}})
            told = trimtab(*install)
            assert told.index(f"deleted Deployment {HOME}/trimtab") < told.index("applied")
            assert [e for e in leftovers(cluster) if "-shard-" in e or "-member-" in e] == []

            trimtab(*install, "--install-namespace=other")
            assert "trimtab" not in cluster.kubectl("get", "secrets,leases", "-oname", "-n", HOME)
            await client.create(train_job(runtimeRef=STOCK, trainer={"command": ["true"]}))
            await client.wait_for(TrainJob, "job", "Complete")
