from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.sedna.v1alpha1 import JointInferenceService
from trimtab.features.joint_inference import feature, messages

FEATURES = Features("joint-inference")
EDGE, CLOUD = "service-deployment-edge", "service-deployment-cloud"


async def state(world, phase, active):
    def is_so(service):
        return service.status and (service.status.phase, service.status.active) == (phase, active)

    service = await world.until(JointInferenceService, "service", is_so)
    assert service.status.conditions[-1].type == phase
    return service.status.conditions[-1].message


async def count(world, worker, started, total, hard):
    counts = {"inferenceNumber": total, "hardExampleNumber": hard, "startTime": started}
    await world.report(Deployment, EDGE, "running", worker=worker, **counts)


def metrics(service):
    return {each.key: each.value for each in service.status.metrics}


async def test_the_state_follows_what_is_available_and_recovers(live):
    await live.create(objects.joint())
    message = await live.blocked(JointInferenceService, "service", "ModelNotFound")
    assert message == "spec.cloudWorker.model: there is no Model 'big'"
    await live.create(*objects.joint_inputs())
    await live.set_available(EDGE)
    assert await state(live, "Pending", 1) == "the cloud worker: no pod is ready"
    await live.crash_pod(Deployment, CLOUD, "there is no model at /data/big/m.pb")
    assert (await state(live, "Failed", 1)).endswith("there is no model at /data/big/m.pb")
    await live.set_available(CLOUD)
    await state(live, "Running", 2)
    await count(live, "a", "1", 4, 1)
    await live.until(
        JointInferenceService, "service", lambda s: metrics(s).get("uploadCloudRatio") == "0.25"
    )


async def test_an_autoscaler_owns_the_replicas_while_it_is_wanted(live):
    service = objects.joint(cloudWorker={"hpa": {"minReplicas": 2, "maxReplicas": 5}})
    service = await live.create(*objects.joint_inputs(), service)
    scaler = await live.until(HorizontalPodAutoscaler, f"hpa-{CLOUD}")
    assert (scaler.spec.scale_target_ref.name, scaler.spec.max_replicas) == (CLOUD, 5)
    await live.client.patch(await live.until(Deployment, CLOUD), {"spec": {"replicas": 4}})
    await live.client.patch(service, {"spec": {"cloudWorker": {"hpa": {"maxReplicas": 6}}}})
    await live.until(HorizontalPodAutoscaler, scaler.name, lambda s: s.spec.max_replicas == 6)
    assert (await live.client.get(Deployment, CLOUD)).spec.replicas == 4
    await live.client.patch(service, {"spec": {"cloudWorker": {"hpa": None}}})
    await live.has(HorizontalPodAutoscaler, [])
    assert (await live.client.get(Deployment, CLOUD)).spec.replicas == 1


async def test_counts_are_summed_over_replicas_and_restarts(world, monkeypatch):
    monkeypatch.setattr(messages, "MOST_WORKERS", 2)
    await world.create(*objects.joint_inputs(), objects.joint())
    for each in (("a", "1", 5, 1), ("b", "1", 10, 2), ("a", "1", 7, 2), ("a", "1", 7, 2)):
        await count(world, *each)
    await count(world, "a", "2", 3, 1)
    service = await world.until(JointInferenceService, "service")
    assert metrics(service) == {
        "inferenceNumber": "20",
        "hardExampleNumber": "5",
        "cloudFailureNumber": "0",
        "uploadCloudRatio": "0.25",
    }
    assert [each.name for each in service.status.workers] == ["a 1", "a 2"]


async def test_an_edge_worker_that_the_scheduler_placed_can_report(world):
    unplaced = {"template": {"spec": {"nodeName": None}}}
    await world.create(*objects.joint_inputs(), objects.joint(edgeWorker=unplaced))
    await world.run_pod(Deployment, EDGE, node="edge-1")
    await count(world, "a", "1", 4, 1)
    await world.until(
        JointInferenceService, "service", lambda s: metrics(s)["inferenceNumber"] == "4"
    )


async def test_a_wrong_parameter_is_shown_and_a_scripts_own_miner_runs(world):
    service = objects.joint(
        edgeWorker={
            "hardExampleMining": {"name": "IBT", "parameters": [{"key": "x", "value": "1"}]}
        }
    )
    service = await world.create(*objects.joint_inputs(), service)
    message = await world.blocked(JointInferenceService, "service", "InvalidMiner")
    assert message.startswith("spec.edgeWorker.hardExampleMining: IBT has no parameter 'x'")
    own = {"hardExampleMining": {"name": "BertRouter"}}
    await world.client.patch(service, {"spec": {"edgeWorker": own}})
    await world.has(Deployment, [CLOUD, EDGE])


async def test_a_failing_cloud_is_shown_until_it_answers_or_the_worker_is_gone(world):
    async def why_after(hard, failures, **more):
        counts = {"inferenceNumber": 99, "hardExampleNumber": hard, "cloudFailureNumber": failures}
        await world.report(Deployment, EDGE, "running", worker=pod.name, **counts, **more)
        await world.settle()
        return feature.summarize(await world.client.get(JointInferenceService, "service")).why

    await world.create(*objects.joint_inputs(), objects.joint())
    pod = await world.run_pod(Deployment, EDGE)
    for name in (EDGE, CLOUD):
        await world.set_available(name)
    for _ in range(2):
        why = await why_after(3, 3, cloudError="it answered 500: no GPU")
        assert why.endswith("as the cloud worker fails: it answered 500: no GPU")
    assert await why_after(4, 3, cloudError="it answered 500: no GPU") == ""
    assert (await why_after(5, 4)).endswith("see the worker's log")
    await world.client.delete(pod, grace_seconds=0)
    await world.until(JointInferenceService, "service", lambda s: not s.condition("Degraded"))


async def test_the_share_sent_to_the_cloud_is_kept_over_time(world):
    await world.create(*objects.joint_inputs(), objects.joint())
    for total, hard in ((10, 1), (10, 1), (20, 10)):
        await world.advance(30)
        await count(world, "a", "1", total, hard)
    found = feature.summarize(await world.until(JointInferenceService, "service"))
    assert found.progress == "20 answers, 50% to the cloud"
    assert found.history == {
        "uploadCloudRatio": [(30, 0.1), (90, 0.5)],
        "recentCloudRatio": [(30, 0.1), (90, 0.9)],
    }
    assert found.tables[0].rows[0]["Share"] == "50.0%"
