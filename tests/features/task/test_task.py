"""The Task controller, on the fake. The tests play the operators and the pods."""

from datetime import timedelta
from functools import partial

import pytest

from tests.features.support import light_definition, names, training_definitions, warnings_of
from tests.plugins.test_task_states import COUNTS, conditions
from tests.tasks import SETTINGS, task
from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.apis.kubeflow.v1 import PyTorchJob, TFJob
from trimtab.apis.ray.v1 import RayJob
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller import Invalid
from trimtab.controller.testing import FakeCluster, simulate
from trimtab.features import Shared
from trimtab.features.task import feature

ACTIVE = {"replicatedJobsStatus": [COUNTS | {"active": 1}]}
PARTS = partial(feature.factory, Shared(tasks=SETTINGS))


def definitions():
    return [*training_definitions(), light_definition(Task)]


@pytest.fixture
async def cluster():
    async with FakeCluster(PARTS, crds=definitions()) as cluster:
        yield cluster


async def status(cluster):
    await cluster.settle()
    return (await cluster.client.get(Task, "task")).status


async def report(cluster, change, kind=JobSet):
    await cluster.settle()
    [live] = await cluster.client.list(kind)
    await cluster.client.patch(live, {"status": change}, subresource="status")
    return await status(cluster)


async def add_pod(cluster, name, pod_status, *, restart=0, job=0):
    await cluster.settle()
    [jobset] = await cluster.client.list(JobSet)
    template = jobset.spec.replicated_jobs[job].template.spec.template
    template.metadata.name, template.spec.node_name = name, "node"
    template.metadata.labels[f"{LABEL_PREFIX}restart-attempt"] = str(restart)
    pod = await cluster.client.create(Pod(metadata=template.metadata, spec=template.spec))
    return await cluster.client.patch(pod, {"status": pod_status}, subresource="status")


def container(phase, **state):
    main = {"name": "main", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    return {"phase": phase, "containerStatuses": [main | {"state": state}]}


def exited(code, reason="Error"):
    return container(
        "Failed", terminated={"exitCode": code, "reason": reason, "message": "a\nlast"}
    )


def evicted(reason="EvictionByEvictionAPI"):
    return {"phase": "Running"} | conditions("DisruptionTarget", reason=reason)


async def test_a_task_follows_its_workload_to_the_end_and_never_runs_again(cluster):
    await cluster.client.create(task(metadata={"labels": {"team": "a"}}))
    assert (await status(cluster)).phase == "Initializing"
    assert (await report(cluster, ACTIVE)).phase == "Running"
    assert (await report(cluster, {"replicatedJobsStatus": [COUNTS]})).phase == "Running"
    found = await report(cluster, conditions("Completed"))
    assert (found.phase, found.attempts, found.failure) == ("Succeeded", 1, None)
    [jobset] = await cluster.client.list(JobSet)
    assert (jobset.metadata.finalizers, jobset.metadata.labels["team"]) == ([], "a")
    await cluster.client.delete(jobset)
    assert ((await status(cluster)).phase, await names(cluster.client, JobSet)) == ("Succeeded", [])


async def test_retries_are_new_workloads_and_the_last_is_kept(cluster):
    await cluster.client.create(task(retries=1))
    found = await report(cluster, conditions("Failed"))
    assert (found.phase, found.attempts, await names(cluster.client, JobSet)) == (
        "Initializing",
        2,
        ["task-1"],
    )
    found = await report(cluster, conditions("Failed", reason="no reason of a condition"))
    assert (found.phase, found.attempts, found.user_failures) == ("Failed", 2, 2)
    assert await names(cluster.client, JobSet) == ["task-1"]


async def test_a_bad_spec_fails_for_good_and_makes_nothing(cluster):
    job = await cluster.client.create(task("presto", {"statement": ""}, retries=5))
    found = await status(cluster)
    assert (found.phase, found.attempts, found.failure.kind) == ("Failed", 0, "User")
    assert (found.failure.permanent, found.failure.message) == (
        True,
        "spec.custom.statement: Field required",
    )
    assert await names(cluster.client, Job) == await names(cluster.client, ConfigMap) == []
    with pytest.raises(Invalid, match=r"spec\.custom is immutable"):
        await cluster.client.patch(job, {"spec": {"custom": {"statement": "SELECT 1"}}})


@pytest.mark.parametrize(
    ("pods", "kind", "reason", "words"),
    [
        ([exited(1)], "User", "Error", "pod a exited with 1: last"),
        ([exited(1), exited(137, "OOMKilled")], "User", "OOMKilled", "pod b exited with 137"),
        ([exited(1), exited(137)], "System", "Interrupted", "pod b was killed"),
        (
            [exited(1), exited(143) | {"reason": "Shutdown"}],
            "System",
            "Interrupted",
            "lost its node",
        ),
        ([{"phase": "Failed", "reason": "OutOfcpu"}], "System", "Interrupted", "was turned away"),
        ([exited(1), evicted()], "System", "Evicted", "pod b was evicted"),
    ],
)
async def test_pods_tell_whose_fault_a_failure_is(cluster, pods, kind, reason, words):
    await cluster.client.create(task())
    for name, each in zip("ab", pods, strict=False):
        await add_pod(cluster, name, each)
    found = await report(cluster, conditions("Failed"))
    assert (found.failure.kind, found.failure.reason, words in found.failure.message) == (
        kind,
        reason,
        True,
    )
    assert (found.phase == "Failed", found.attempts) == (
        (True, 1) if kind == "User" else (False, 2)
    )


async def test_the_system_has_three_retries_of_its_own(cluster):
    await cluster.client.create(task(retries=9))
    for number in range(4):
        await cluster.client.delete(await cluster.client.wait_for(JobSet, f"task-{number}"))
    found = await status(cluster)
    assert (found.phase, found.failure.reason, found.user_failures) == (
        "Failed",
        "WorkloadDeleted",
        None,
    )


async def test_a_crash_with_restarts_left_is_no_end_and_an_earlier_runs_pods_say_nothing(cluster):
    """Pitfall 2."""
    await cluster.client.create(task(custom={"failurePolicy": {"maxRestarts": 1}}))
    await add_pod(cluster, "a", exited(137))
    assert (await report(cluster, ACTIVE)).phase == "Running"
    assert (await report(cluster, {"restarts": 1})).phase == "Running"
    await add_pod(cluster, "b", exited(3), restart=1)
    assert "pod b exited with 3" in (await report(cluster, conditions("Failed"))).failure.message


@pytest.mark.parametrize(
    ("policy", "reason", "counted"),
    [
        ({"restartOnHostMaintenance": True}, "EvictionByEvictionAPI", None),
        ({"resumeAfterPreemption": True}, "PreemptionByScheduler", None),
        ({"resumeAfterPreemption": True}, "EvictionByEvictionAPI", 1),
    ],
)
async def test_an_eviction_is_remembered_when_a_peers_crash_ends_the_set(
    cluster, policy, reason, counted
):
    """Pitfall 3."""
    await cluster.client.create(task(custom={"failurePolicy": policy}))
    pod = await add_pod(cluster, "rank-1", evicted(reason))
    await cluster.settle()
    await cluster.client.delete(pod, grace_seconds=0)
    await add_pod(cluster, "rank-0", exited(1))
    found = await report(cluster, conditions("Failed"))
    assert (found.attempts, found.user_failures, found.system_failures) == (2, None, counted)


async def test_a_worker_that_an_engine_can_spare_excuses_nothing(cluster):
    """Pitfall 10."""
    await cluster.client.create(task("dask"))
    await add_pod(cluster, "worker", evicted(), job=1)
    assert (await report(cluster, ACTIVE)).phase == "Running"
    await add_pod(cluster, "runner", exited(1), job=2)
    assert (await report(cluster, conditions("Failed"))).failure.kind == "User"


@pytest.mark.parametrize(
    ("reason", "seconds", "attempts"),
    [
        ("InvalidImageName", 0, 1),
        ("CreateContainerError", 180, 1),
        ("CreateContainerConfigError", 180, 1),
        ("ImagePullBackOff", 180, 2),
        ("ErrImageNeverPull", 180, 2),
    ],
)
async def test_a_container_that_cannot_start_ends_the_attempt(cluster, reason, seconds, attempts):
    await cluster.client.create(task(retries=1))
    await add_pod(cluster, "a", container("Pending", waiting={"reason": reason, "message": "no"}))
    if seconds:
        await cluster.advance(seconds - 5)
        found = await status(cluster)
        assert (found.phase, found.message) == ("Initializing", f"pod a waits with {reason}: no")
        await cluster.advance(10)
    found = await status(cluster)
    assert (found.failure.reason, found.attempts) == (reason, attempts)
    assert "task-0" not in await names(cluster.client, JobSet)


async def test_the_time_that_an_init_container_took_is_no_waiting(cluster):
    await cluster.client.create(task())
    pod = await add_pod(cluster, "a", {"phase": "Pending"})
    await cluster.advance(600)
    ended = (pod.metadata.creation_timestamp + timedelta(seconds=600)).isoformat()
    [done] = container("", terminated={"exitCode": 0, "finishedAt": ended})["containerStatuses"]
    waits = container("Pending", waiting={"reason": "ErrImagePull"})
    waits["initContainerStatuses"] = [done | {"name": "download"}]
    await cluster.client.patch(pod, {"status": waits}, subresource="status")
    assert (await status(cluster)).failure is None
    await cluster.advance(185)
    assert (await status(cluster)).failure.reason == "ErrImagePull"


async def test_the_first_attempts_crash_is_told_before_the_last(cluster):
    await cluster.client.create(task(retries=2))
    for name, code in zip("abc", (1, 2, 3), strict=True):
        await add_pod(cluster, name, exited(code))
        found = await report(cluster, conditions("Failed"))
    assert found.message == found.failure.message
    assert found.message.splitlines() == [
        "pod a exited with 1: last; at last, pod c exited with 3: last",
        "> a",
        "> last",
    ]


async def test_a_job_that_a_queue_holds_waits_but_one_with_no_operator_does_not(cluster):
    """Pitfall 4."""
    await cluster.client.create(task("pytorch"))
    live = await cluster.client.wait_for(PyTorchJob, "task-0")
    await cluster.client.patch(live, {"spec": {"runPolicy": {"suspend": True}}})
    await cluster.advance(3600)
    assert ((found := await status(cluster)).phase, found.attempts) == ("Queued", 1)
    await report(cluster, conditions("Suspended"), PyTorchJob)
    await cluster.client.patch(live, {"spec": {"runPolicy": {"suspend": False}}})
    assert (
        await report(cluster, conditions("!Suspended", "Running"), PyTorchJob)
    ).phase == "Running"
    await report(cluster, {"conditions": None}, PyTorchJob)
    await cluster.advance(300)
    assert ((found := await status(cluster)).phase, found.failure.reason) == (
        "Failed",
        "OperatorMissing",
    )


async def test_the_time_in_a_queue_is_left_out_of_the_timeout(cluster):
    await cluster.client.create(task(timeoutSeconds=100))
    live = await cluster.client.wait_for(JobSet, "task-0")
    for is_held, seconds in ((True, 3600), (False, 60), (True, 3600), (False, 30)):
        await cluster.client.patch(live, {"spec": {"suspend": is_held}})
        await cluster.advance(seconds)
        assert (await status(cluster)).failure is None
    await cluster.advance(20)
    assert ((found := await status(cluster)).failure.reason, found.held_seconds) == (
        "TimedOut",
        7200,
    )


async def test_servers_and_stragglers_are_stopped_a_while_after_the_end(cluster):
    """Pitfalls 10 and 13."""
    await cluster.client.create(task("tensorflow", {"psReplicas": 1}))
    assert (await report(cluster, conditions("Succeeded"), TFJob)).phase == "Succeeded"
    for policy in (None, "Running"):
        assert (
            await cluster.client.get(TFJob, "task-0")
        ).spec.run_policy.clean_pod_policy == policy
        await cluster.advance(31)


@pytest.mark.parametrize("end", ["timeout", "deletion"])
async def test_a_ray_cluster_that_never_starts_is_removed(cluster, end):
    """Pitfall 6. KubeRay is installed while the manager runs."""
    await cluster.client.create(light_definition(RayJob))
    await cluster.advance(10)
    job = await cluster.client.create(task("ray", timeoutSeconds=60, retries=3))
    assert (
        await report(cluster, {"jobDeploymentStatus": "Initializing"}, RayJob)
    ).phase == "Initializing"
    if end == "timeout":
        await cluster.advance(61)
        assert ((found := await status(cluster)).failure.reason, found.attempts) == ("TimedOut", 1)
    else:
        await cluster.client.delete(job)
        await cluster.client.wait_until_gone(Task, "task")
    await cluster.settle()
    assert await names(cluster.client, RayJob) == []


async def test_a_name_that_is_taken_is_waited_for_until_the_timeout(cluster):
    await cluster.client.create(ConfigMap(metadata=ObjectMeta(name="task-0"), data={"a": "b"}))
    await cluster.client.create(task("presto", timeoutSeconds=5000))
    assert "ConfigMap default/task-0 exists" in (await status(cluster)).message
    await cluster.advance(5001)
    assert (await status(cluster)).failure.reason == "TimedOut"
    assert (await cluster.client.get(ConfigMap, "task-0")).data == {"a": "b"}


async def test_suspending_stops_the_work_and_the_clock_and_spends_no_retry(cluster):
    job = await cluster.client.create(task(timeoutSeconds=60))
    await report(cluster, ACTIVE)
    await cluster.client.patch(job, {"spec": {"suspend": True}})
    await cluster.advance(600)
    assert ((await status(cluster)).phase, await names(cluster.client, JobSet)) == ("Queued", [])
    await cluster.client.patch(job, {"spec": {"suspend": False}})
    found = await report(cluster, conditions("Completed"))
    assert (found.phase, found.attempts, found.user_failures) == ("Succeeded", 2, None)


async def test_what_is_not_done_is_a_condition_and_one_event(cluster):
    await cluster.client.create(task("ray", {"rayCluster": {"enableAutoscaling": True}}, retries=1))
    await report(cluster, conditions("Failed"))
    assert "needs KubeRay" in (await cluster.client.get(Task, "task")).condition("Degraded").message
    assert sorted(await warnings_of(cluster)) == ["Retrying", "SpecWarning"]


@pytest.mark.slow
async def test_no_fault_repeats_an_attempt_or_loses_an_outcome_that_a_ttl_deletes():
    async def scenario(cluster):
        client = cluster.client
        await client.create(task(custom={"ttlSecondsAfterFinished": 0}, retries=1))
        for name, end in (("task-0", "Failed"), ("task-1", "Completed")):
            live = await client.wait_for(JobSet, name)
            await client.patch(live, {"status": conditions(end)}, subresource="status")
            await client.delete(live, missing_ok=True)
        found = await status(cluster)
        assert (found.phase, found.attempts, found.user_failures) == ("Succeeded", 2, 1)
        assert await names(client, JobSet) == []

    crds = [light_definition(kind) for kind in (Task, JobSet)]
    assert await simulate(scenario, PARTS, crds=crds, random_runs=5)
