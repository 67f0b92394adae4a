"""TrainJobs whose pods really run, under a manager that is a process of its own."""

import asyncio
import re
from contextlib import aclosing

import pytest

from tests.features.restricted import run_the_examples, see_refusals_come_and_go
from tests.features.support import install_features, names, new_namespace
from tests.kubeflow_jobs import kubeflow_job, role
from tests.local.support import trimtab_command
from tests.tasks import task
from tests.training import DIGITS, jobset, node, pod_patch, replicated, runtime, train_job
from tests.trials import job_spec, trial
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Pod, Service
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.controlplane.processes import Process
from trimtab.controller.documents import read_documents


@pytest.fixture(scope="module")
def cluster(local_cluster):
    install_features(local_cluster.kubeconfig)
    local_cluster.control_plane.discover_kinds()
    return local_cluster


@pytest.fixture
async def client(cluster):
    async with new_namespace(cluster) as client:
        yield client


class ManagerProcess:
    def __init__(self, kubeconfig, log):
        self._command = trimtab_command("manager", "--kubeconfig", kubeconfig)
        self.log = log

    def start(self):
        self._process = Process(self._command, self.log)

    def sigkill(self):
        self._process.check()
        self._process.kill()


@pytest.fixture
def manager(cluster, tmp_path):
    manager = ManagerProcess(cluster.kubeconfig, tmp_path / "manager.log")
    manager.start()
    yield manager
    manager.sigkill()
    assert "Traceback" not in manager.log.read_text()


def job_that_ends_on(file):
    command = ["sh", "-c", f"until test -e '{file}'; do sleep 0.05; done"]
    trainer = {"numNodes": 2, "command": command}
    return train_job(runtimeRef={"name": "torch-distributed"}, trainer=trainer)


async def two_pods(client, phase, attempt=0):
    """Both ranks of an attempt, in order, once they are in that phase."""
    found, labels = {}, {f"{LABEL_PREFIX}restart-attempt": str(attempt)}
    async with asyncio.timeout(90), aclosing(client.watch(Pod, labels=labels)) as changes:
        async for change in changes:
            if change.object.status.phase == phase:
                found[change.object.name] = change.object
            if len(found) == 2:
                return [found[name] for name in sorted(found)]
    return None


async def test_xgboost_waits_for_a_late_rank_0(client, cluster, manager, tmp_path):
    [document] = read_documents([DIGITS])
    document.body["spec"]["runtimePatches"] = [pod_patch({"schedulingGates": [{"name": "test"}]})]
    held = f"until test $DMLC_TASK_ID != 0 -o -e '{tmp_path}/go'; do sleep 0.05; done; exec \"$@\""
    document.body["spec"]["trainer"]["command"][:0] = ["sh", "-c", held, "sh"]
    await client.create(TrainJob.from_dict(document.body))
    head, worker = await two_pods(client, "Pending")

    await client.patch(worker, {"spec": {"schedulingGates": None}})
    await client.wait_for(Pod, worker.name, "Ready")
    async with aclosing(client.logs(worker.name, follow=True)) as lines:
        # First rank 0 has no address, and then it has one where nothing listens.
        assert await anext(lines) == "waiting for digits-node-0-0.digits"
        await client.patch(head, {"spec": {"schedulingGates": None}})
        assert await anext(lines) == "waiting for the tracker"
    (tmp_path / "go").touch()

    job = await client.wait_for(TrainJob, "digits", lambda job: job.end, timeout=180)
    assert job.end.type == "Complete"
    assert (await client.get(JobSet, "digits")).status.restarts == 0
    logs = [cluster.kubectl("logs", "-n", client.namespace, pod.name) for pod in (head, worker)]
    assert "WARNING" not in "".join(logs)
    # Alone, ranks with other rows would have other losses.
    first, second = (re.findall(r"round .*|held-out .*", log) for log in logs)
    assert first == second != []


async def test_a_killed_pod_restarts_every_rank(client, manager, tmp_path):
    await client.create(job_that_ends_on(tmp_path / "done"))
    _, worker = await two_pods(client, "Running")
    await client.delete(worker)
    second = await two_pods(client, "Running", attempt=1)
    assert await names(client, Pod) == [pod.name for pod in second]
    (tmp_path / "done").touch()
    await client.wait_for(TrainJob, "job", "Complete")
    assert (await client.get(JobSet, "job")).status.restarts == 1


async def test_a_killed_manager_loses_and_duplicates_nothing(client, manager, tmp_path):
    made = []

    async def record(kind):
        async for change in client.watch(kind):
            if change.type == "ADDED":
                made.append(kind.__name__)

    recorders = [asyncio.create_task(record(kind)) for kind in (JobSet, Service, Job, Pod)]
    try:
        await client.create(job_that_ends_on(tmp_path / "done"))
        _, worker = await two_pods(client, "Running")

        manager.sigkill()  # A failure comes while no manager runs.
        await client.delete(worker)
        await client.wait_for(Job, "job-node-0", "Failed")
        manager.start()
        await client.wait_for(JobSet, "job", lambda jobset: jobset.status.restarts)
        manager.sigkill()  # In the middle of the restart.
        manager.start()
        await two_pods(client, "Running", attempt=1)

        manager.sigkill()  # So does the end.
        (tmp_path / "done").touch()
        await client.wait_for(Job, "job-node-0", "Complete")
        manager.start()
        await client.wait_for(TrainJob, "job", "Complete")
    finally:
        for recorder in recorders:
            recorder.cancel()
    assert (await client.get(JobSet, "job")).status.restarts == 1
    assert sorted(made) == ["Job"] * 2 + ["JobSet"] + ["Pod"] * 4 + ["Service"]


async def test_deleting_a_job_removes_all_its_children(client, manager, tmp_path):
    job = await client.create(job_that_ends_on(tmp_path / "never"))
    await two_pods(client, "Running")
    kinds = (JobSet, Service, Job, Pod)
    children = [(kind, name) for kind in kinds for name in await names(client, kind)]
    assert len(children) == 5
    await client.delete(job)
    for kind, name in children:
        await client.wait_until_gone(kind, name)
    assert [name for kind in kinds for name in await names(client, kind)] == []


async def test_the_restricted_examples_run_in_a_restricted_namespace(client, manager):
    await run_the_examples(client)


async def test_each_kind_says_that_its_pods_are_refused_until_they_are_not(client, manager):
    await see_refusals_come_and_go(client)


async def test_a_crashed_jobs_status_keeps_its_error(client, manager):
    await client.create(runtime(node(job={"backoffLimit": 0}, pod={"restartPolicy": "Never"})))
    await client.create(train_job(trainer={"command": ["python", "-c", "import no_such_module"]}))
    message = (await client.wait_for(TrainJob, "job", "Failed")).end.message
    [pod] = await client.list(Pod)
    error = "ModuleNotFoundError: No module named 'no_such_module'"
    headline, *lines = message.splitlines()
    assert headline.endswith(f"pod {pod.name} exited with 1: {error}")
    assert lines[-2:] == ['>   File "<string>", line 1, in <module>', f"> {error}"]


@pytest.mark.slow
async def test_each_kind_keeps_the_error_of_a_container_that_restarted_in_place(client, manager):
    """Kubernetes deletes these pods before it says that their Jobs have failed."""
    crash = {"command": ["python", "-c", "import no_such_module"]}
    in_place, once = {"restartPolicy": "OnFailure"}, {"backoffLimit": 1}
    await client.create(runtime(node(job=once)))
    jobs = [
        train_job(trainer=crash),
        jobset(replicated("a", container=crash, job=once)),
        kubeflow_job(PyTorchJob, {"Master": role(container=crash)}, name="torch", runPolicy=once),
        trial(job_spec(*crash["command"], pod=in_place, **once)),
        task("pytorch", {"runPolicy": once}, container=crash | {"args": []}),
    ]
    for job in [await client.create(each) for each in jobs]:
        failed = await client.wait_for(type(job), job.name, "Failed", timeout=180)
        assert "exited with 1: ModuleNotFoundError" in failed.condition("Failed").message, job.kind


@pytest.mark.slow
async def test_the_first_attempts_error_outlasts_the_restarts(client, manager):
    attempt = {"fieldPath": f"metadata.labels['{LABEL_PREFIX}restart-attempt']"}
    main = {"command": ["sh", "-c", "echo error $ATTEMPT; exit 3"]}
    main["env"] = [{"name": "ATTEMPT", "valueFrom": {"fieldRef": attempt}}]
    one = node(container=main, job={"backoffLimit": 0}, pod={"restartPolicy": "Never"})
    await client.create(runtime(one, failurePolicy={"maxRestarts": 2}))
    await client.create(train_job())
    message = (await client.wait_for(TrainJob, "job", "Failed", timeout=180)).end.message
    assert re.search(r"with 3: error 0; at last, pod \S+ exited with 3: error 2$", message)
