"""Edge jobs on real nodes: their permissions, their signals, and a kubelet that stops."""

import stat

import pytest

from tests.cluster.support import EdgeJobs, kubelet_stopped, log_of
from tests.controller.support import eventually
from tests.edge.support import numbered, numbers_in
from tests.features.edge import objects
from tests.features.edge.lifelong_cycle import SUMS, lifelong
from trimtab.apis.core.v1 import Pod, ResourceQuota
from trimtab.apis.sedna.v1alpha1 import (
    Dataset,
    FederatedLearningJob,
    JointInferenceService,
    LifelongLearningJob,
)
from trimtab.features.edge.names import ROLE

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("installed")]


@pytest.fixture
def jobs(cluster, client):
    return EdgeJobs(cluster, client)


async def test_nothing_is_lost_or_trained_twice_when_a_kubelet_stops_in_mid_round(
    cluster, client, jobs
):
    """The training and the aggregator run as users that trimtab has never heard of."""
    await jobs.start_incremental(trainer=4321)
    await jobs.start_federated(aggregator=1234)
    jobs.file("set.txt", numbered(0, 10))
    await eventually(lambda: "job-train-1" in jobs.arrivals(), timeout=180)
    await jobs.federated_has_paused()

    with kubelet_stopped(cluster, jobs.second):
        jobs.file("set.txt", numbered(10, 20))
        jobs.let_go()
        await eventually(jobs.path("out/train/1/m.pb").exists)

    ended = (await jobs.incremental_when(lambda status: status.round == 3)).status.last_round
    assert (ended.round, ended.reason) == (2, "Deployed")
    held_out = numbers_in(jobs.path("out/data/eval/2/data.txt"))
    assert sorted([*numbers_in(jobs.path("served/m.pb")), *held_out]) == list(range(20))
    assert [each for each in jobs.arrivals() if "train" in each] == ["job-train-1", "job-train-2"]

    job = await client.wait_for(FederatedLearningJob, "sites", lambda e: e.is_finished, timeout=180)
    assert (job.status.phase, jobs.federated_accuracy() > 0.94) == ("Succeeded", True)
    [aggregator] = await client.list(Pod, labels={ROLE: "aggregation"})
    assert [line.split(", ")[0] for line in await log_of(client, aggregator)] == [
        f"trimtab: round {round}: 2 of 2 trainers" for round in range(1, 31)
    ]

    written = {"federated/model.safetensors": 1234, "out/train/2/m.pb": 4321}
    assert {name: jobs.path(name).stat().st_uid for name in written} == written
    folders = [each for each in jobs.path("").rglob("*") if each.is_dir()]
    assert [each for each in folders if each.stat().st_mode & stat.S_IWOTH] == []


async def test_a_dataset_that_workers_cannot_read_is_not_ready_until_they_can(client, jobs):
    file = jobs.file("set.txt", numbered(0, 3), mode=0o600)
    await jobs.create(objects.dataset())
    dataset = await client.wait_for(
        Dataset, "set", lambda e: e.status and e.status.number_of_samples
    )
    ready = dataset.condition("Ready")
    assert (ready.status, ready.reason) == ("False", "NotReadable")
    assert f"cannot read {jobs.root}/set.txt: it has mode 600" in ready.message
    file.chmod(0o644)
    await client.wait_for(Dataset, "set", "Ready")


KEEPER = """
import itertools, time
from trimtab.edge import worker
for number in itertools.count():
    worker.keep_example(number % 3, "cat")
    time.sleep(0.1)
"""


async def test_a_server_of_any_user_keeps_examples_that_others_can_train_on(client, jobs):
    mining = {"name": "IBT", "keep": {"url": "/data/hard"}}
    edge = jobs.worker("python", "-c", KEEPER, user=4321) | {"hardExampleMining": mining}
    dataset = objects.dataset(url="/data/hard", format="folder")
    await jobs.create(*objects.joint_inputs(), objects.joint(edgeWorker=edge), dataset)
    dataset = await client.wait_for(
        Dataset, "set", lambda e: e.status and e.status.number_of_samples == 3, timeout=180
    )
    assert dataset.has_condition("Ready")
    assert {each.stat().st_uid for each in jobs.path("hard").rglob("*")} == {4321}


async def test_a_lifelong_jobs_workers_need_not_be_root(client, jobs):
    jobs.file("code/sums.py", SUMS)
    script = objects.script(scriptBootFile="sums.py", frameworkType="sklearn")
    trainer = jobs.worker("python", "/pause/sums.py", user=4321)
    await jobs.create(
        objects.dataset(), lifelong(trainSpec=trainer, evalSpec=script, deploySpec=script)
    )
    for round, task in enumerate("ab", 1):
        jobs.file("set.txt", f"{task} 1\n" * 10)
        job = await client.wait_for(
            LifelongLearningJob,
            "job",
            lambda e, round=round: e.status and e.status.round > round,
            timeout=180,
        )
        assert job.status.last_round.reason == "Deployed", job.status.last_round.message
    assert [each.read_text() for each in jobs.path("out/deploy").glob("*/model")] == ["8", "8"]


async def test_a_directory_that_the_node_cannot_mount_shows_in_the_status(client, jobs):
    script = objects.script(scriptDir="/data/absent", frameworkType="sklearn")
    await jobs.create(
        *objects.joint_inputs(), objects.joint(edgeWorker=script | {"nodeName": "edge-0"})
    )

    def says_why(service):
        return f"{jobs.root}/absent is not a directory" in str(service.status)

    await client.wait_for(JointInferenceService, "service", says_why)


async def test_workers_that_the_namespace_refuses_show_in_the_status(client, jobs):
    none = {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    await client.create(ResourceQuota.from_dict(none))
    await client.wait_for(ResourceQuota, "none", lambda quota: quota.status and quota.status.used)
    await jobs.start_incremental()
    await jobs.start_federated()
    jobs.file("set.txt", numbered(0, 10))
    await jobs.incremental_when(lambda s: "exceeded quota" in str(s.conditions[:1]))
    job = await client.wait_for(FederatedLearningJob, "sites", "Degraded")
    assert "exceeded quota" in job.condition("Degraded").message
