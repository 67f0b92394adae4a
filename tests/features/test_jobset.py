"""The jobset feature on a real API server. The tests report for the Jobs."""

import pytest

from tests.features.support import collect, event, fail, is_going, names, set_job_status, succeed
from tests.training import jobset, replicated
from tests.trials import job_spec
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import PersistentVolumeClaim, Service
from trimtab.apis.jobset.v1alpha2 import LABEL_PREFIX, JobSet
from trimtab.controller.cache.watches import model_of
from trimtab.controller.errors import Invalid
from trimtab.controller.manager.manager import settings_of


@pytest.fixture(autouse=True)
async def running(manager):
    async with manager("jobset"):
        yield


def counted(name, **counts):
    def holds(live):
        found = [e.to_dict() for e in live.status.replicated_jobs_status] if live.status else []
        return any(each.items() >= {"name": name, **counts}.items() for each in found)

    return holds


def attempt(number):
    return lambda job: job.metadata.labels[f"{LABEL_PREFIX}restart-attempt"] == str(number)


async def test_jobs_know_their_place_and_find_each_other(client):
    workers = replicated("b", replicas=2, groupName="workers")
    leader = replicated("a", job={"completions": 2})
    coordinator = {"replicatedJob": "a", "podIndex": 1}
    live = await client.create(jobset(leader, workers, coordinator=coordinator))

    job = await client.wait_for(Job, "set-b-1")
    assert await names(client, Job) == ["set-a-0", "set-b-0", "set-b-1"]
    assert job.metadata.owner_references == [live.owner_reference()]
    expected = {
        "jobset-name": "set",
        "jobset-uid": live.metadata.uid,
        "replicatedjob-name": "b",
        "replicatedjob-replicas": "2",
        "job-index": "1",
        "global-replicas": "3",
        "job-global-index": "2",
        "group-name": "workers",
        "group-replicas": "2",
        "job-group-index": "1",
        "restart-attempt": "0",
        "coordinator": "set-a-0-1.set",
    }
    pod = job.spec.template
    for metadata in (job.metadata, pod.metadata):
        for marks in (metadata.labels, metadata.annotations):
            assert {key: marks[LABEL_PREFIX + key] for key in expected} == expected
    assert (job.spec.completion_mode, pod.spec.restart_policy) == ("Indexed", "OnFailure")
    service = await client.get(Service, pod.spec.subdomain)
    assert (service.spec.cluster_ip, service.spec.publish_not_ready_addresses) == ("None", True)
    assert service.spec.selector.items() <= pod.metadata.labels.items()


@pytest.mark.parametrize(("mode", "completions"), [(None, 2), ("NonIndexed", None)])
async def test_parallelism_alone_makes_a_job_that_the_server_takes(client, mode, completions):
    await client.create(jobset(replicated("a", job={"parallelism": 2, "completionMode": mode})))
    job = await client.wait_for(Job, "set-a-0")
    assert (job.spec.parallelism, job.spec.completions) == (2, completions)


async def test_a_deleted_job_or_service_comes_back(client):
    await client.create(jobset())
    for kind, name in ((Job, "set-a-0"), (Service, "set")):
        old = await client.wait_for(kind, name)
        await client.delete(old)
        await client.wait_for(kind, name, lambda new, old=old: new.metadata.uid != old.metadata.uid)


async def test_a_users_service_serves_and_a_users_job_is_waited_for(client):
    service = {"metadata": {"name": "set"}, "spec": {"clusterIP": "None"}}
    theirs = await client.create(Service.from_dict(service))
    in_the_way = await client.create(Job.from_dict(job_spec() | {"metadata": {"name": "set-a-0"}}))
    live = await client.create(jobset())
    assert "exists and has no controller" in (await event(client, "JobCreationFailed")).message
    await client.delete(in_the_way, propagation="Background")
    ours = [live.owner_reference()]
    await client.wait_for(Job, "set-a-0", lambda job: job.metadata.owner_references == ours)
    assert await client.get(Service, "set") == theirs


async def test_no_feature_caches_the_jobs_services_and_claims_of_others(manager):
    watches = [watch for each in settings_of(manager()).controllers for watch in each.cached]
    for kind in (Job, Service, PersistentVolumeClaim):
        selectors = [e.labels for e in watches if model_of(e).resource_type == kind.resource_type]
        assert selectors
        assert all(selectors)


async def test_by_default_every_job_must_succeed(client):
    await client.create(jobset(replicated("a", replicas=2)))
    await succeed(client, "set-a-0")
    live = await client.wait_for(JobSet, "set", counted("a", succeeded=1))
    assert not live.status.terminal_state
    await succeed(client, "set-a-1")
    live = await client.wait_for(JobSet, "set", "Completed")
    assert live.status.terminal_state == "Completed"


async def test_one_target_may_be_enough_and_the_rest_is_stopped(client):
    policy = {"operator": "Any", "targetReplicatedJobs": ["a"]}
    await client.create(jobset(replicated("a", replicas=2), replicated("b"), successPolicy=policy))
    await succeed(client, "set-b-0")
    live = await client.wait_for(JobSet, "set", counted("b", succeeded=1))
    assert not live.status.terminal_state
    await succeed(client, "set-a-1")
    await client.wait_for(JobSet, "set", "Completed")
    await collect(client, Job, "set-a-0")
    assert await names(client, Job) == ["set-a-1", "set-b-0"]


async def test_with_no_policy_one_failure_ends_it(client):
    await client.create(jobset(replicated("a", replicas=2)))
    await fail(client, "set-a-1")
    failed = (await client.wait_for(JobSet, "set", "Failed")).condition("Failed")
    assert failed.reason == "FailedJobs"
    assert failed.message.endswith("(first failed job: set-a-1)")
    await client.wait_for(Job, "set-a-0", is_going)


async def test_a_restart_replaces_every_job_until_the_restarts_are_used_up(client):
    await client.create(jobset(replicated("a", replicas=2), failurePolicy={"maxRestarts": 1}))
    await succeed(client, "set-a-0")
    await fail(client, "set-a-1")
    assert (await event(client, "RestartJobSetFailurePolicyAction")).type == "Warning"
    for name in ("set-a-0", "set-a-1"):
        await collect(client, Job, name)
        await client.wait_for(Job, name, attempt(1))
    await fail(client, "set-a-0")
    live = await client.wait_for(JobSet, "set", "Failed")
    assert (live.condition("Failed").reason, live.status.restarts) == ("ReachedMaxRestarts", 1)


async def test_a_job_restarts_alone_and_shares_the_restarts_with_the_others(client):
    async def restarted(name, times, reason="BackoffLimitExceeded"):
        await fail(client, name, reason)
        await collect(client, Job, name)
        label = f"{LABEL_PREFIX}job-restart-attempt"
        await client.wait_for(Job, name, lambda job: job.metadata.labels[label] == str(times))

    free = {"action": "RestartJobAndIgnoreMaxRestarts", "onJobFailureReasons": ["PodFailurePolicy"]}
    policy = {"maxRestarts": 2, "rules": [free, {"action": "RestartJob"}]}
    await client.create(jobset(replicated("a", replicas=3), failurePolicy=policy))
    untouched = (await client.wait_for(Job, "set-a-2")).metadata.uid
    await restarted("set-a-1", 1)
    await restarted("set-a-1", 2, "PodFailurePolicy")
    await restarted("set-a-0", 1)
    assert (await client.get(Job, "set-a-2")).metadata.uid == untouched
    await fail(client, "set-a-2")
    live = await client.wait_for(JobSet, "set", "Failed")
    [counts] = live.status.replicated_jobs_status
    assert (live.condition("Failed").reason, live.status.restarts) == ("ReachedMaxRestarts", 0)
    assert (counts.job_restarts, counts.job_restarts_count_towards_max) == ([1, 2, 0], [1, 1, 0])


async def test_a_blocking_restart_waits_for_every_old_job(client):
    policy = {"maxRestarts": 1, "restartStrategy": "BlockingRecreate"}
    await client.create(jobset(replicated("a", replicas=2), failurePolicy=policy))
    await client.wait_for(Job, "set-a-1")
    await fail(client, "set-a-0")
    await collect(client, Job, "set-a-0")
    # The Service coming back shows that the manager has run since.
    await client.delete(await client.get(Service, "set"))
    await client.wait_for(Service, "set")
    assert await names(client, Job) == ["set-a-1"]
    await collect(client, Job, "set-a-1")
    await client.wait_for(Job, "set-a-0", attempt(1))


async def test_the_first_matching_rule_decides(client):
    rules = [
        {"action": "FailJobSet", "targetReplicatedJobs": ["b"]},
        {"action": "FailJobSet", "onJobFailureReasons": ["DeadlineExceeded"]},
        {"action": "RestartJobSetAndIgnoreMaxRestarts", "onJobFailureMessagePatterns": [r"de 4\d"]},
        {"action": "FailJobSet"},
    ]
    later = replicated("b", dependsOn=[{"name": "a", "status": "Complete"}])
    await client.create(jobset(replicated("a"), later, failurePolicy={"rules": rules}))
    await fail(client, "set-a-0", "PodFailurePolicy", "exit code 42 matched")
    await collect(client, Job, "set-a-0")
    await client.wait_for(Job, "set-a-0", attempt(1))
    await fail(client, "set-a-0", "DeadlineExceeded", "exit code 42 matched")
    live = await client.wait_for(JobSet, "set", "Failed")
    assert live.condition("Failed").reason == "FailJobSetFailurePolicyAction"
    assert (live.status.restarts, live.status.restarts_count_towards_max) == (1, None)


async def test_a_job_waits_for_what_it_depends_on(client):
    when_ready = replicated("b", dependsOn=[{"name": "a", "status": "Ready"}])
    when_done = replicated("c", dependsOn=[{"name": "a", "status": "Complete"}])
    await client.create(jobset(replicated("a"), when_ready, when_done))
    await set_job_status(client, "set-a-0", active=1)
    await client.wait_for(JobSet, "set", counted("a", active=1))
    assert await names(client, Job) == ["set-a-0"]
    await set_job_status(client, "set-a-0", ready=1)
    await client.wait_for(JobSet, "set", counted("a", ready=1))
    assert await names(client, Job) == ["set-a-0", "set-b-0"]
    await succeed(client, "set-a-0")
    await client.wait_for(Job, "set-c-0")


async def test_jobs_start_in_order(client):
    policy = {"startupPolicyOrder": "InOrder"}
    await client.create(jobset(replicated("a"), replicated("b"), startupPolicy=policy))
    await client.wait_for(JobSet, "set", "StartupPolicyInProgress")
    assert await names(client, Job) == ["set-a-0"]
    for name in ("set-a-0", "set-b-0"):
        await set_job_status(client, name, active=1, ready=1)
    live = await client.wait_for(JobSet, "set", "StartupPolicyCompleted")
    assert not live.has_condition("StartupPolicyInProgress")


async def test_a_job_resumes_once_its_pods_are_gone_and_with_only_its_new_placement(client):
    live = await client.create(jobset(replicated("a", pod={"nodeSelector": {"old": "1"}})))
    await set_job_status(client, "set-a-0", active=1)
    moved = {"replicatedJobs": [replicated("a", pod={"nodeSelector": {"new": "1"}})]}
    with pytest.raises(Invalid, match="only while the JobSet is suspended"):
        await client.patch(live, {"spec": moved})

    await client.patch(live, {"spec": {"suspend": True}})
    suspended = await client.wait_for(Job, "set-a-0", lambda job: job.spec.suspend)
    await client.wait_for(JobSet, "set", "Suspended")
    await set_job_status(client, "set-a-0", active=0, terminating=1)
    await client.patch(live, {"spec": {"suspend": False, **moved}})
    await client.wait_for(JobSet, "set", lambda live: live.condition("Suspended").status == "False")
    assert (await client.get(Job, "set-a-0")).spec.suspend

    await set_job_status(client, "set-a-0", terminating=0)
    job = await client.wait_for(Job, "set-a-0", lambda job: not job.spec.suspend)
    assert job.metadata.uid == suspended.metadata.uid
    assert job.spec.template.spec.node_selector == {"new": "1"}


async def test_an_edit_while_suspended_replaces_the_jobs_that_cannot_take_it(client):
    live = await client.create(jobset(replicated("a", replicas=2), replicated("b"), suspend=True))
    await client.wait_for(JobSet, "set", counted("b", suspended=1))
    await succeed(client, "set-a-1")
    edited = [replicated("a", container={"image": "example.com/newer"})]
    await client.patch(live, {"spec": {"suspend": False, "replicatedJobs": edited}})
    for name in ("set-a-0", "set-a-1", "set-b-0"):
        await collect(client, Job, name)
    job = await client.wait_for(Job, "set-a-0", lambda job: not job.spec.suspend)
    assert job.spec.template.spec.containers[0].image == "example.com/newer"
    assert await names(client, Job) == ["set-a-0"]
    # The success of a Job that is no longer wanted stands in for no other's.
    live = await client.wait_for(JobSet, "set", counted("a", succeeded=0, suspended=0))
    assert live.status.terminal_state is None


@pytest.mark.parametrize("seconds", [0, 2])
async def test_an_ended_jobset_goes_when_its_time_is_over(client, seconds):
    await client.create(jobset(ttlSecondsAfterFinished=seconds))
    await succeed(client, "set-a-0")
    live = await client.wait_for(JobSet, "set", is_going)
    lived = live.metadata.deletion_timestamp - live.condition("Completed").last_transition_time
    assert lived.total_seconds() >= seconds


@pytest.mark.parametrize(("retention", "owners"), [("Delete", ["set"]), ("Retain", [])])
async def test_a_claim_is_made_and_mounted(client, retention, owners):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    policy = {
        "templates": [{"metadata": {"name": "data"}, "spec": spec}],
        "retentionPolicy": {"whenDeleted": retention},
    }
    user = replicated("a", container={"volumeMounts": [{"name": "data", "mountPath": "/data"}]})
    await client.create(jobset(user, volumeClaimPolicies=[policy]))
    [volume] = (await client.wait_for(Job, "set-a-0")).spec.template.spec.volumes
    claim = await client.get(PersistentVolumeClaim, volume.persistent_volume_claim.claim_name)
    assert [owner.name for owner in claim.metadata.owner_references] == owners


async def test_a_retained_claim_is_used_again_only_if_it_fits(client):
    def claiming(name, storage):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
        return {"metadata": {"name": name}, "spec": spec}

    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    for name, storage in (("fits", "1Gi"), ("big", "3Gi")):
        await client.create(PersistentVolumeClaim.from_dict(claiming(f"data-{name}", "2Gi")))
        policy = {
            "templates": [claiming("data", storage)],
            "retentionPolicy": {"whenDeleted": "Retain"},
        }
        await client.create(
            jobset(replicated("a", container=mounts), name=name, volumeClaimPolicies=[policy])
        )
    await client.wait_for(Job, "fits-a-0")
    message = (await event(client, "PVCCreationFailed")).message
    assert message == "the claim data-big exists, and differs in spec.resources.requests.storage"
    assert await names(client, Job) == ["fits-a-0"]


async def test_a_jobset_past_the_limit_fails_at_once(client):
    await client.create(jobset(replicated("a", replicas=10**9)))
    failed = (await client.wait_for(JobSet, "set", "Failed")).condition("Failed")
    assert ("more than 2000 Jobs" in failed.message, await names(client, Job)) == (True, [])


@pytest.mark.parametrize(
    ("invalid", "field"),
    [
        (jobset(coordinator={"replicatedJob": "x"}), "spec.coordinator.replicatedJob"),
        (jobset(failurePolicy={"restartStrategy": "InPlaceRestart"}), "needs the JobSet operator"),
        (jobset(replicated("a", container={"image": ""})), "containers[0].image"),
    ],
)
async def test_a_jobset_that_cannot_run_fails_naming_the_field(client, invalid, field):
    await client.create(invalid)
    assert field in (await client.wait_for(JobSet, "set", "Failed")).condition("Failed").message
    assert await names(client, Job) == []


async def test_a_namesake_waits_for_the_old_jobs_and_takes_nothing_from_them(client):
    old = await client.create(jobset())
    await succeed(client, "set-a-0")
    await client.wait_for(JobSet, "set", "Completed")
    await client.delete(old)
    new = await client.create(jobset())
    assert "set-a-0" in (await event(client, "JobCreationFailed")).message
    await client.delete(await client.get(Job, "set-a-0"))
    job = await client.wait_for(Job, "set-a-0")
    assert job.metadata.owner_references == [new.owner_reference()]
    assert not (await client.get(JobSet, "set")).has_condition("Completed")


async def test_a_jobset_of_another_controller_is_left_alone(client):
    await client.create(jobset(name="theirs", managedBy="example.com/other"))
    await client.create(jobset())
    await succeed(client, "set-a-0")
    await client.wait_for(JobSet, "set", "Completed")
    assert await names(client, Job) == ["set-a-0"]
    assert (await client.get(JobSet, "theirs")).status is None
