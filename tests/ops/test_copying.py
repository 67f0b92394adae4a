"""`trimtab cp`: where each kind's files are, on the fake, and whole copies on the local cluster."""

import asyncio
import random
import signal
import subprocess
from functools import partial

import pytest

from tests.controller.support import eventually
from tests.features.edge import objects as edge
from tests.features.restricted import enforce
from tests.features.support import light_definition, new_namespace, training_definitions
from tests.jobtools.test_transfer import FILES, content, fill
from tests.kubeflow_jobs import kubeflow_job, role
from tests.local.support import trimtab_command
from tests.tasks import task
from tests.training import jobset, node, replicated, runtime, train_job
from tests.trials import experiment, job_spec, trial
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import PersistentVolumeClaim, Pod
from trimtab.apis.katib.v1beta1 import EXPERIMENT_LABEL
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.rbac.v1 import Role, RoleBinding
from trimtab.controller import Client, TrimtabError
from trimtab.controller.testing import FakeCluster
from trimtab.features import Location
from trimtab.jobtools.transfer.stream import Denial
from trimtab.ops.copying import helper, pods
from trimtab.ops.copying.addresses import locate, parse
from trimtab.ops.copying.copy import Copier
from trimtab.ops.copying.ends import Denied, End

VOLUMES = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "work"}}]}


def mounts(*given, **fields):
    return {"volumeMounts": [{"name": "v", **each} for each in given], **fields}


def claim(name="work", mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    return PersistentVolumeClaim.from_dict({"metadata": {"name": name}, "spec": spec})


async def found(text, *objects):
    """The claim, node or Secret, and the path there, at which the address is."""
    kinds = {type(each) for each in objects if not each.resource_type.built_in}
    crds = {e.name: e for e in (*map(light_definition, kinds), *training_definitions())}
    async with FakeCluster(crds=list(crds.values())) as fake:
        for each in objects:
            made = await fake.client.create(each)
            if status := each.to_dict().get("status"):
                await fake.client.patch(made, {"status": status}, subresource="status")
        at, rest = await locate(fake.client, parse(text), "", None)
    if at.volume:
        return at.volume.persistent_volume_claim.claim_name, f"{at.sub_path}|{rest}"
    return at.secret or at.node, at.path


async def test_a_trainjobs_output_is_the_folder_that_it_may_write_to():
    label = {"fieldRef": {"fieldPath": "metadata.labels['jobset.sigs.k8s.io/jobset-name']"}}
    name = {"fieldRef": {"fieldPath": "metadata.name"}}
    container = mounts(
        {"mountPath": "/data", "subPath": "data", "readOnly": True},
        {"mountPath": "/runs", "subPathExpr": "runs/$(JOB)/of-$(POD)"},
        env=[{"name": "JOB", "valueFrom": label}, {"name": "POD", "valueFrom": name}],
    )
    job = runtime(node(container=container, pod=VOLUMES)), train_job()
    assert await found("trainjob/job", *job) == ("work", "runs/job|")
    assert await found("trainjob/job:model.pt", *job) == ("work", "runs/job|model.pt")
    assert await found("trainjob/job:/data/a", *job) == ("work", "data|/a")
    with pytest.raises(TrimtabError, match="not keep /database; it has trainjob/job:/data or "):
        await found("trainjob/job:/database", *job)


async def test_other_kinds_of_job_have_outputs_or_say_that_they_keep_nothing():
    two = mounts({"mountPath": "/cache"}, {"mountPath": "/mnt/output", "subPath": "out"})
    torch = kubeflow_job(PyTorchJob, {"Master": role(container=two, pod=VOLUMES)})
    assert await found(f"pytorchjob/{torch.name}", torch) == ("work", "out|")
    policies = [{"templates": [claim("v").to_dict()]}]
    own = jobset(
        replicated("a", container=mounts({"mountPath": "/a"})), volumeClaimPolicies=policies
    )
    assert await found("jobset/set", own) == ("v-set", "|")
    unclear = mounts({"mountPath": "/a"}, {"mountPath": "/b"})
    with pytest.raises(TrimtabError, match="no single output; say jobset/set:/a or jobset/set:/b"):
        await found("jobset/set", jobset(replicated("a", container=unclear, pod=VOLUMES)))
    with pytest.raises(TrimtabError, match="task/task keeps no files once its pods are gone"):
        await found("task/task", task(custom={"replicas": 1}))


async def test_an_experiments_output_is_its_best_trials_if_that_has_its_own():
    def with_folders(**folders):
        for name, folder in folders.items():
            job = job_spec("true")
            pod = job["spec"]["template"]["spec"]
            pod["containers"][0] |= mounts({"mountPath": "/out", "subPath": folder})
            pod |= VOLUMES
            made = trial(job)
            made.metadata.name, made.metadata.labels = name, {EXPERIMENT_LABEL: "search"}
            yield made

    status = {"status": {"currentOptimalTrial": {"bestTrialName": "b"}}}
    search = experiment().from_dict(experiment().to_dict() | status)
    assert await found("experiment/search", search, *with_folders(a="1", b="2")) == ("work", "2|")
    with pytest.raises(TrimtabError, match=r"all mount the same folders; .* trial/b:PATH"):
        await found("experiment/search", search, *with_folders(a="1", b="1"))
    with pytest.raises(TrimtabError, match="has no Trial with a result"):
        await found("experiment/search", experiment())


async def test_a_model_is_on_the_node_where_a_job_writes_it():
    job, inputs = edge.incremental(), edge.incremental_inputs()
    served = next(each for each in inputs if each.name == job.spec.deploy_spec.model.name)
    job.spec.deploy_spec.node_name = "server"
    assert await found(f"model/{served.name}", job, *inputs) == ("server", served.spec.url)
    assert await found(f"model/{served.name}", *inputs) == ("", served.spec.url)
    with pytest.raises(TrimtabError, match="has not deployed a model yet"):
        await found("incrementallearningjob/job", job, *inputs)
    job = job.from_dict(job.to_dict() | {"status": {"deployedRound": 1}})
    assert await found("incrementallearningjob/job", job, *inputs) == ("server", served.spec.url)
    in_s3 = edge.model("m", url="s3://bucket/m", credentialName="keys")
    assert await found("model/m", in_s3) == ("keys", "s3://bucket/m")


def test_an_address_that_may_mean_two_things_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, {"model/best": b""}))
    assert [parse(each).is_local for each in ("./model/best", "data/a", "model/a/b")] == [True] * 3
    assert parse("model/best:").name == "best"
    for text in ("model/best", "pvc/work:a/../..", "gs://bucket/a", ""):
        with pytest.raises(TrimtabError):
            parse(text)


async def test_a_claim_in_use_is_reached_on_its_node_unless_only_one_pod_may_have_it():
    spec = {"nodeName": "busy", "containers": [{"name": "a", "image": "a"}], **VOLUMES}
    user = Pod.from_dict({"metadata": {"name": "user"}, "spec": spec})
    location = Location(path="/a", volume=user.spec.volumes[0])

    async def node_for(mode):
        async with FakeCluster() as fake:
            await fake.client.create(user)
            await fake.client.create(claim(mode=mode))
            return (await pods.pod_for(fake.client, location, "image", writes=False)).node_name

    assert (await node_for("ReadWriteOnce"), await node_for("ReadWriteMany")) == ("busy", None)
    with pytest.raises(TrimtabError, match="ReadWriteOncePod, and the pod user has it"):
        await node_for("ReadWriteOncePod")


@pytest.fixture
async def client(local_cluster):
    async with new_namespace(local_cluster) as client:
        yield client
        assert await client.list(Job) == []


@pytest.fixture
def copier(local_cluster, client):
    connect = partial(Client, local_cluster.kubeconfig, namespace=client.namespace)
    return partial(Copier, connect=connect, image="ignored")


async def test_files_go_to_a_claim_and_back_in_a_restricted_namespace(client, copier, tmp_path):
    await enforce(client, "restricted")
    await client.create(claim())
    files, shown = FILES | {"large": random.Random(0).randbytes(5_000_000)}, []
    source = str(fill(tmp_path / "source", files))
    await copier().copy(source, "pvc/work:in/here")
    with pytest.raises(TrimtabError, match="/pvc/work/in/here/a exists, as do 3 more of the files"):
        await copier().copy(source, "pvc/work:in/here")
    await copier(show=lambda *each: shown.append(each)).copy("pvc/work:in", str(tmp_path / "back"))
    assert content(tmp_path / "back/here") == files
    assert shown[0][0] < shown[-1][0] == shown[-1][1] == sum(map(len, files.values()))
    with pytest.raises(TrimtabError, match=r"cannot start: .*violates PodSecurity"):
        await copier().copy("node/edge-0:/data/a", str(tmp_path / "a"))


async def test_the_documented_rights_do_for_a_second_pod_after_a_denial(
    local_cluster, client, tmp_path, monkeypatch
):
    rules = [
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "patch", "delete"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create", "get"]},
        {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get"]},
    ]
    named = {"metadata": {"name": "copier"}}
    granted = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "copier"},
        "subjects": [{"kind": "User", "name": "copier"}],
    }
    await client.create(Role.from_dict(named | {"rules": rules}))
    await client.create(RoleBinding.from_dict(named | granted))
    await client.create(claim())
    checked, check = [], End.check

    # All files of the local cluster belong to one user, so the denial is made up.
    async def deny_the_first_pod(end, *, writes):
        if end.pod:
            checked.append([each.name for each in await client.list(Pod)])
            if len(checked) == 1:
                raise Denied("denied", Denial(1000, 1000, False))
        await check(end, writes=writes)

    monkeypatch.setattr(End, "check", deny_the_first_pod)
    kubeconfig = local_cluster.control_plane.kubeconfig_for("copier")
    copier = Copier(connect=partial(Client, kubeconfig, namespace=client.namespace), image="any")
    await copier.copy(str(fill(tmp_path / "source", FILES)), "pvc/work:in")
    [first], [second] = checked
    assert first != second


async def test_a_missing_folder_of_a_node_is_told_at_once(copier, tmp_path):
    with pytest.raises(TrimtabError, match=r"cannot start: .*hostPath /absent needs a Directory"):
        await copier().copy("node/edge-0:/absent/a", str(tmp_path / "a"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_command_leaves_nothing(local_cluster, client, tmp_path, number):
    with (tmp_path / "endless").open("wb") as file:
        file.truncate(2**36)
    folder = local_cluster.directory / "nodes/edge-1" / client.namespace
    where = ["--kubeconfig", local_cluster.kubeconfig, "-n", client.namespace, "--image=ignored"]
    command = trimtab_command(
        "cp", tmp_path / "endless", f"node/edge-1:/{client.namespace}/", *where
    )
    heed = partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        try:
            await eventually(lambda: process.poll() or list(folder.glob("*/copy/endless")), 120)
        finally:
            process.send_signal(number)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 128 + number)
    assert list(folder.iterdir()) == []


@pytest.mark.slow
async def test_the_pod_lives_while_the_command_does_and_no_longer(client, monkeypatch):
    monkeypatch.setattr(helper, "LEASE_SECONDS", 12)
    await client.create(claim())
    volume = Pod.from_dict({"spec": VOLUMES}).spec.volumes[0]
    spec = await pods.pod_for(client, Location(path="/a", volume=volume), "ignored", writes=False)
    async with helper.helper_pod(client, spec, print) as name:
        [job] = await client.list(Job)
        await client.wait_for(Job, job.name, lambda live: live.spec.active_deadline_seconds > 30)
        assert (await client.exec(name, ["echo", "alive"])).stdout == b"alive\n"
        # This is all that the cluster sees of a command that is killed.
        monkeypatch.setattr(client, "patch", lambda *_: asyncio.Future())
        await client.wait_until_gone(Job, job.name)
        await client.wait_until_gone(Pod, name)
