"""An installation of the last release, with jobs in flight, is upgraded: `make test-upgrade`."""

import asyncio
import json
import sys
from collections import Counter

import aiohttp
import pytest

from tests.cli.support import output_of
from tests.cluster.cluster import WORK
from tests.cluster.images import RELEASED
from tests.cluster.machine import run
from tests.cluster.support import ON_CLUSTER, EdgeJobs, install
from tests.controller.support import eventually
from tests.edge.support import numbered, numbers_in
from tests.features.edge import objects
from tests.features.restricted import ends_well
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import train_job
from tests.trials import experiment, job_spec
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Pod
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob, JointInferenceService
from trimtab.features.edge.names import ROLE
from trimtab.plugins.pod_problems import is_rolled_out

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# The release's agents do not start with a root that a node cannot make.
ROOT = "--allowed-root=/data"
WAITING = ["sh", "-c", "until [ -e /tmp/go ]; do sleep 0.2; done; echo loss=$0 | tee /tmp/loss"]
JOINT = """
import os
from trimtab.edge import worker
if "BIG_MODEL_IP" in os.environ:
    infer = worker.JointInference(lambda _: [0.5, 0.5])
    worker.serve(lambda data: infer(data).result)
else:
    worker.serve(lambda _: [1, 0])
"""


def install_the_release():
    output_of("uninstall", "--crds", *ON_CLUSTER)
    command = [sys.executable, "-m", "trimtab.cli", "install", "--image", RELEASED, ROOT]
    told = run(*command, *ON_CLUSTER, cwd=WORK / "released")
    assert "will serve" not in told, "this checkout's command ran in place of the release's"


def training_jobs():
    waiting = {"image": RELEASED, "command": WAITING}
    trial = job_spec(*WAITING, "${trialParameters.x}")
    trial = json.loads(json.dumps(trial).replace("example.com/image", RELEASED))
    file = {"fileSystemPath": {"kind": "File", "path": "/tmp/loss"}}
    collector = {"collector": {"kind": "File"}, "source": file}
    elastic = {"replicas": 2, "runtime": {"torchrun": {"rdzvBackend": "C10D"}}}
    roles = {name: role(1, container=waiting) for name in ("Master", "Worker")}
    return [
        train_job("training", runtimeRef={"name": "torch-distributed"}, trainer=waiting),
        kubeflow_job(PyTorchJob, roles, name="pytorch"),
        task(custom=elastic, container=waiting),
        experiment(run=trial, maxTrialCount=1, metricsCollectorSpec=collector),
    ]


async def start_edge_jobs(jobs):
    for folder in ("out/train/1", "federated"):
        jobs.path(folder).mkdir(parents=True)
        # As the release's users had to.
        run("chown", "-R", "65532", jobs.path(folder.partition("/")[0]))
    await jobs.start_incremental()
    await jobs.start_federated()
    jobs.file("set.txt", numbered(0, 10))
    for name, text in (("code/joint.py", JOINT), ("small/m.pb", ""), ("big/m.pb", "")):
        jobs.file(name, text)
    script = objects.script(scriptBootFile="joint.py", frameworkType="sklearn")
    script["nodeName"] = "edge-0"
    await jobs.create(*objects.joint_inputs(), objects.joint(edgeWorker=script, cloudWorker=script))
    await eventually(lambda: "job-train-1" in jobs.arrivals(), timeout=180)
    await jobs.federated_has_paused()
    await jobs.client.wait_for(JointInferenceService, "service", "Running", timeout=180)
    await jobs.client.wait_for(Deployment, "job-inference", is_rolled_out, timeout=180)


async def keep_asking(client, answers):
    """Count, by server, whether one of its pods answered."""

    async def answers_now(pod):
        try:
            async with web.post(f"http://{pod.status.pod_ip}:5000/predict", json={"data": 1}) as to:
                return to.ok
        except (aiohttp.ClientError, TimeoutError):
            return False

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5)) as web:
        while True:
            for server in ("inference", "edge", "cloud"):
                pods = await client.list(Pod, labels={ROLE: server})
                asked = [await answers_now(each) for each in pods if each.status.pod_ip]
                answers[server, any(asked)] += 1
            await asyncio.sleep(0.2)


async def training_pods(client):
    """By uid, how often each was restarted."""
    return {
        pod.metadata.uid: sum(each.restart_count for each in pod.status.container_statuses)
        for pod in await client.list(Pod, labels="batch.kubernetes.io/job-name")
        if pod.status.phase == "Running" and not pod.metadata.deletion_timestamp
    }


async def test_jobs_in_flight_outlast_an_upgrade(cluster, client, record_measurement):
    install_the_release()
    jobs, answers = EdgeJobs(cluster, client, RELEASED), Counter()
    trainings = [await client.create(each) for each in training_jobs()]
    await start_edge_jobs(jobs)

    async def all_run():
        return len(await training_pods(client)) == 10

    await eventually(all_run, timeout=180)
    before = await training_pods(client)
    asking = asyncio.create_task(keep_asking(client, answers))
    await asyncio.to_thread(install, ROOT)
    for server in await client.list(Deployment):
        await client.wait_for(
            Deployment, server.name, lambda e: RELEASED not in str(e.spec) and is_rolled_out(e)
        )
    assert not asking.done()
    asking.cancel()
    record_measurement(f"answered, by server: {dict(answers)}")
    assert await training_pods(client) == before

    for pod in await client.list(Pod, labels=f"!{ROLE}"):
        main = ("-n", client.namespace, pod.name, "-c", pod.spec.containers[0].name)
        cluster.kubectl("exec", *main, "--", "touch", "/tmp/go")
    jobs.let_go()
    for job in trainings:
        await ends_well(client, job)
    job = await client.wait_for(FederatedLearningJob, "sites", lambda e: e.is_finished, timeout=180)
    assert (job.status.phase, jobs.federated_accuracy() > 0.94) == ("Succeeded", True)
    await jobs.incremental_when(lambda status: status.round == 2)
    jobs.file("set.txt", numbered(10, 20))
    await jobs.incremental_when(lambda status: status.round == 3)
    held_out = numbers_in(jobs.path("out/data/eval/2/data.txt"))
    assert sorted([*numbers_in(jobs.path("served/m.pb")), *held_out]) == list(range(20))
    assert [each for each in jobs.arrivals() if "train" in each] == ["job-train-1", "job-train-2"]
    assert sorted(answers) == [("cloud", True), ("edge", True), ("inference", True)]
