"""The edge features under crashes, lost replies, conflicts and failing watches."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.features.edge import objects, test_federated, test_joint_inference
from tests.features.edge.fake_world import FakeWorld, Features
from tests.features.edge.lifelong_cycle import LifelongCycle, lifelong
from tests.features.edge.world import Cycle
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.sedna.v1alpha1 import JointInferenceService
from trimtab.controller.testing import simulate


async def survives(story, name, children, tmp_path):
    features = Features(name)

    async def scenario(cluster):
        directory = Path(tempfile.mkdtemp(dir=tmp_path))
        with contextlib.closing(FakeWorld(cluster, features, directory)) as world:
            await story(world)

    # Whole objects cannot be compared between runs, as their tokens are random.
    async def has_its_children(cluster):
        found = [
            each.name for kind in (Job, Deployment) for each in await cluster.client.list(kind)
        ]
        assert found == children

    options = {"crds": features.crds, "random_runs": 5, "invariant": has_its_children}
    assert await simulate(scenario, features, **options)


@pytest.mark.slow
async def test_a_round_uses_each_sample_once(tmp_path):
    async def story(world):
        cycle = Cycle(world)
        await world.create(*objects.incremental_inputs(), objects.incremental())
        assert (await cycle.whole_round(1)).reason == "Deployed"
        await cycle.at(2, "Train", "Waiting", "TriggerNotMet")
        assert sorted(cycle.deployed() + cycle.held_out(1)) == list(range(10))
        assert world.file("/data/served/m.pb.previous").read_text() == ""

    await survives(story, "incremental", ["job-eval-1", "job-train-1", "job-inference"], tmp_path)


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_a_lifelong_round_deploys_its_task_and_then_a_server(tmp_path):
    async def story(world):
        cycle = LifelongCycle(world)
        await world.create(objects.dataset(), lifelong())
        assert (await cycle.whole_round(1)).reason == "Deployed"
        status = await cycle.at(2, "Train", "Waiting", "TriggerNotMet")
        assert sorted(cycle.served()["task-1"] + cycle.held_out(1)) == list(range(10))
        assert (status.trained_round, status.evaluated_round, status.deployed_round) == (1, 1, 1)
        assert status.knowledge_base.samples.number_of_labeled_unseen_sample == 8

    await survives(story, "lifelong", ["job-eval-1", "job-train-1", "job-inference"], tmp_path)


@pytest.mark.slow
async def test_a_federated_job_ends_with_its_last_rounds_metrics(tmp_path):
    await survives(test_federated.whole_job, "federated", test_federated.JOBS, tmp_path)


async def test_inferences_are_counted_once(tmp_path):
    async def story(world):
        await world.create(*objects.joint_inputs(), objects.joint())
        await test_joint_inference.count(world, "a", "1", 4, 1)
        service = await world.until(JointInferenceService, "service")
        assert test_joint_inference.metrics(service)["inferenceNumber"] == "4"

    await survives(
        story, "joint-inference", [test_joint_inference.CLOUD, test_joint_inference.EDGE], tmp_path
    )
