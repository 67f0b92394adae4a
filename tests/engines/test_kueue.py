"""Every kind of job in the queues of the real Kueue."""

import asyncio
import json
import re
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml

from tests.cli.support import output_of
from tests.engines.kueue import (
    FRAMEWORKS,
    change_flavor,
    kueue_directory,
    make_queue,
    queued,
    start_kueue,
    workload_of,
)
from tests.engines.queued_jobs import CLOUD, EDGE, KINDS, Work, submit, training_runtime
from tests.engines.support import environment, pods_when
from trimtab.apis.batch.v1 import Job
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kueue.v1beta2 import Workload
from trimtab.apis.task.v1alpha1 import Task
from trimtab.features.trial.reconciler import KILL
from trimtab.ops.cluster import running_cluster
from trimtab.ops.status.survey import Survey

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

# One job of two pods fits, and so would half of another.
ROOM = {"cpu": 3}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    kueue_directory()
    # The workers of a v1 MPIJob need sshd.
    path = [environment("mpi") / "bin"]
    with running_cluster(tmp_path_factory.mktemp("cluster"), path=path) as cluster:
        start_kueue(cluster)
        yield cluster


@pytest.fixture
def target():
    """What a TrainJob becomes."""
    return "JobSet"


@pytest.fixture
async def work(cluster, client, target):
    await client.create(training_runtime(target))
    return await Work.create(cluster, client)


async def shown_as(client, name, state, why):
    """Waits until `trimtab status` lists the job with that state and cause."""
    seen = None
    views = Survey(client, client.namespace, None).follow()
    try:
        async with asyncio.timeout(120), aclosing(views):
            async for nodes in views:
                for node in (each for each in nodes if each.obj.name == name):
                    seen = node.summary.state, node.cause
                    if seen[0] == state and re.search(why, seen[1]):
                        return
    except TimeoutError:
        pytest.fail(f"{name} is shown as {seen}")


async def pods_of(client, job):
    def is_its(pod):
        return any((e.name, e.value) == ("JOB", job.name) for e in pod.spec.containers[0].env)

    return [pod for pod in await client.list(Pod) if is_its(pod)]


async def assert_placed_by(client, job, flavor):
    pods = await pods_of(client, job)
    assert len(pods) == 2
    for pod in pods:
        assert pod.spec.node_selector == flavor["nodeLabels"]
        own = [each.key for each in pod.spec.tolerations if "kubernetes.io" not in each.key]
        assert own == [each["key"] for each in flavor["tolerations"]]


async def finish(client, work, job):
    work.end(job.name)
    ends = ("Complete", "Completed", "Succeeded", "Failed")
    live = await client.wait_for(type(job), job.name, lambda e: first_true(e, *ends), timeout=180)
    assert not live.has_condition("Failed"), live.status
    return live


@pytest.mark.parametrize(
    ("kind", "target"),
    [*((each, "JobSet") for each in KINDS), ("TrainJob", "PyTorchJob")],
    ids=[*KINDS, "TrainJob-pytorchjob"],
)
async def test_jobs_wait_whole_and_a_preempted_one_resumes(client, work, kind):
    # Kueue puts in a queue named default every object that it does not take for a job's child.
    await make_queue(client, ROOM, flavor=EDGE, name="default")
    first = await submit(client, kind, "first", queue="default")
    await work.until_both_pods_say("first began")
    await assert_placed_by(client, first, EDGE)

    last = await submit(client, kind, "last", "low", queue="default")
    lack = "waits in the queue default: .*insufficient unused quota for cpu .* 1 more needed"
    await shown_as(client, "last", "Queued", f"^{lack}")
    urgent = await submit(client, kind, "urgent", "high", queue="default")
    await work.until_both_pods_say("urgent began")
    await shown_as(client, "first", "Queued", rf"^was preempted by \w+/urgent\S*, and {lack}")
    assert len(await client.list(Workload)) == 3

    await change_flavor(client, CLOUD, queue="default")
    await finish(client, work, urgent)
    await work.until_both_pods_say("first resumed")
    await assert_placed_by(client, first, CLOUD)
    assert await pods_of(client, last) == []
    for each in await client.list(JobSet):
        assert not (each.status and each.status.restarts)
    for each in await client.list(Task):
        assert (each.status.attempts, each.status.failure) == (1, None)

    await finish(client, work, first)
    await work.until_both_pods_say("last began")
    await finish(client, work, last)
    turns = ["first began", "urgent began", "first resumed", "last began"]
    assert work.log == [each for each in turns for _ in range(2)]


async def test_jobs_of_different_kinds_go_by_priority(client, work):
    await make_queue(client, ROOM, preempts=False)
    first = await submit(client, "TrainJob", "first", "low")
    await work.until_both_pods_say("first began")
    order = {"low": "PyTorchJob", "normal": "Trial", "high": "Task"}
    jobs = [await submit(client, kind, name, name) for name, kind in order.items()]
    for job in jobs:
        await shown_as(client, job.name, "Queued", "insufficient unused quota")
    for job in (first, *reversed(jobs)):
        await work.until_both_pods_say(f"{job.name} began")
        await finish(client, work, job)
    assert work.log[::2] == ["first began", "high began", "normal began", "low began"]


async def test_status_names_a_missing_queue_a_missing_class_and_too_little_room(client, work):
    await make_queue(client, {"cpu": 1})
    await submit(client, "Task", "lost", queue="typo")
    await shown_as(client, "lost", "Queued", "in the queue typo: LocalQueue typo doesn't exist")
    await submit(client, "TrainJob", "classless", "typo")
    await shown_as(client, "classless", "Queued", "does the WorkloadPriorityClass typo exist")
    await submit(client, "PyTorchJob", "large")
    await shown_as(client, "large", "Queued", "insufficient quota for cpu .* maximum capacity")


async def test_status_names_the_queue_to_a_user_who_may_not_list_workloads(cluster, client, work):
    await make_queue(client, {"cpu": 1})
    await submit(client, "JobSet", "large")
    await shown_as(client, "large", "Queued", "insufficient quota")
    rights = "--verb=get,list,watch", "--resource=jobsets,jobs,pods"
    cluster.kubectl("create", "role", "reader", *rights, "-n", client.namespace)
    binding = "reader", "--role=reader", "--user=reader"
    cluster.kubectl("create", "rolebinding", *binding, "-n", client.namespace)
    kubeconfig = cluster.control_plane.kubeconfig_for("reader")
    listed = output_of("status", "--kubeconfig", kubeconfig, "-n", client.namespace)
    assert re.search("JobSet/large +Queued .* waits in the queue team; you may not list", listed)


async def test_the_kept_job_of_a_stopped_trial_gives_up_its_room(client, work):
    await make_queue(client, ROOM)
    kept = queued(KINDS["Trial"]("kept"))
    kept.spec.retain_run = True
    await client.create(kept)
    await work.until_both_pods_say("kept began")
    waiting = await submit(client, "JobSet", "waiting")
    await client.patch(kept, {"metadata": {"annotations": {KILL: "enough"}}})
    await finish(client, work, waiting)
    job = await client.get(Job, "kept")
    assert job.spec.suspend
    assert not (await workload_of(client, job)).spec.active
    assert "kept resumed" not in work.log


async def test_the_manual(cluster, client):
    page = (Path(__file__).parents[2] / "docs/queues.md").read_text()
    config, set_up, nightly, hotfix = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    running = json.loads((cluster.directory / "state/kueue/config.json").read_text())
    listed = yaml.safe_load(config)["integrations"]["frameworks"]
    assert set(FRAMEWORKS) < set(listed) <= set(running["integrations"]["frameworks"])

    def apply(manifest):
        cluster.kubectl("apply", "-n", client.namespace, "-f", "-", stdin=manifest)

    apply(set_up)
    apply(nightly)
    await pods_when(client, lambda pod: pod.status.phase == "Running", 2)
    apply(hotfix)
    [why] = re.findall("was preempted by .*", page)
    await shown_as(client, "hotfix", "Running", "^$")
    await shown_as(client, "nightly", "Queued", re.escape(why))
    where = "--kubeconfig", cluster.kubeconfig, "-n", client.namespace
    assert why in output_of("status", *where)
    tree = output_of("status", "trainjob/nightly", *where)
    assert re.search(rf"Queued\n│ why: {why}\n.*Workload/\S+  Evicted  queue team", tree, re.DOTALL)

    await client.delete(await client.get(Task, "hotfix"))
    await shown_as(client, "nightly", "Running", "^$")
