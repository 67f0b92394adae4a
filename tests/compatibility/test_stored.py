"""What a release stored opens whole. The files are from that release's own code, by `record.py`."""

import json
import re
import shutil
from contextlib import closing
from datetime import datetime

import pytest

from tests.compatibility import stored
from tests.compatibility.test_surface import RELEASES
from tests.controller.support import free_address
from tests.features.edge.fake_world import FakeWorld
from tests.features.edge.world import Cycle
from tests.features.support import succeed
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.webhooks.certificates import renew
from trimtab.edge.agent.database import Database
from trimtab.features.ownership import is_ours
from trimtab.features.registry import load_features
from trimtab.jobtools import query
from trimtab.ops.settings import read_settings
from trimtab.plugins.metrics.collectors import Source

# An MPI worker's script now handles SIGTERM, and stock initializers meet the restricted level.
MADE_OTHERWISE = "patch (configmaps mpi-config|clustertrainingruntimes torch(-initialized|tune-.*))"


@pytest.fixture(params=RELEASES, ids=lambda each: each.name)
def release(request):
    return request.param


def objects_in(*files):
    return [json.loads(line)["object"] for each in files for line in each.read_text().splitlines()]


def writes(cluster):
    sent = [each for each in cluster.requests("manager") if each.is_write]
    return sorted({f"{each.verb} {each.resource} {each.name}" for each in sent})


def test_custom_resources_lose_no_field(release):
    ours = [kind for feature in load_features() for kind in feature.kinds]
    kinds = {(each.resource_type.api_version, each.resource_type.kind): each for each in ours}
    custom = [
        e for e in objects_in(*release.glob("*.jsonl")) if (e["apiVersion"], e["kind"]) in kinds
    ]
    assert len({each["kind"] for each in custom}) >= 14
    for each in custom:
        assert (
            kinds[each["apiVersion"], each["kind"]].from_dict(each, strict=True).to_dict() == each
        )


async def test_training_in_flight_gets_no_write_and_goes_on(release):
    file = release / "training.jsonl"
    async with stored.RestoredCluster(file, *stored.training_parts()) as cluster:
        await cluster.settle()
        assert [each for each in writes(cluster) if not re.fullmatch(MADE_OTHERWISE, each)] == []
        await succeed(cluster.client, "torch-node-0")
        await cluster.client.wait_for(TrainJob, "torch", "Complete")


async def test_edge_jobs_go_on_with_the_agents_database_and_repeat_no_sample(release, tmp_path):
    shutil.copytree(release / "node", tmp_path / "edge-0/data")
    shutil.copy(release / "agent.db", tmp_path)
    file = release / "edge.jsonl"
    async with stored.RestoredCluster(file, [stored.EDGE], stored.EDGE.crds) as cluster:
        with closing(FakeWorld(cluster, stored.EDGE, tmp_path)) as world:
            node, cycle = world.nodes["edge-0"], Cycle(world)
            node.database.close()
            node.database = Database(tmp_path / "agent.db")
            # Only the database knows that the round's model was trained.
            await cycle.at(2, "Eval", "Starting")
            assert [e for e in writes(cluster) if "/status" not in e] == [
                # The dry run that asks whether the namespace may mount its directories.
                "create pods ",
                "patch jobs job-eval-2",
                # Inference workers had no Service.
                "patch services job-inference",
                "patch services service-edge",
            ]
            await cycle.evaluate(2)
            await cycle.restart_server(2)
            assert (await cycle.ended(2)).reason == "Deployed"
    assert sorted(cycle.deployed() + cycle.held_out(2)) == list(range(20))


def test_its_metrics_collectors_are_understood(release):
    stored = objects_in(release / "training.jsonl")
    pods = [each["spec"]["template"]["spec"] for each in stored if each["kind"] == "Job"]
    sidecars = [each for pod in pods for each in pod.get("initContainers", ())]
    given = [each["command"][-1] for each in sidecars if "collect" in each.get("command", ())]
    assert [Source.from_json(each, strict=True).path for each in given] == ["/out/metrics.log"] * 3


def test_its_query_is_understood(release, tmp_path):
    files = [each.get("data", {}) for each in objects_in(release / "training.jsonl")]
    [request] = [each["request.json"] for each in files if "request.json" in each]
    nobody = free_address()
    (tmp_path / "request").write_text(request.replace("trino.invalid:8080", nobody))
    with pytest.raises(query.Unreachable, match=nobody):
        query.run(tmp_path / "request", {})


def test_a_federated_checkpoint_is_resumed(release, tmp_path, agent):
    (folder := tmp_path / "model/checkpoints").mkdir(parents=True)
    shutil.copy(release / "checkpoint.safetensors", folder / "uid.safetensors")
    job = stored.federate(tmp_path, rounds=3)
    assert (job.printed(1, "fit"), job.result()) == ([4], [6, 6])


def test_a_round_that_was_stored_is_not_trained_again(release, tmp_path, agent):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/base.pb").write_text("new")
    shutil.copy(release / "trained.json", tmp_path / "out/.trained.json")
    assert "trained" not in stored.train_once(tmp_path)
    assert agent.reports.get_nowait()["results"] == [{"url": "/out/base.pb", "format": "pb"}]


def test_its_crds_are_still_known_as_ours(release):
    assert is_ours(CustomResourceDefinition.from_json((release / "crd.json").read_bytes()))


def test_its_settings_file(release):
    is_list = {"features": True, "namespace": True, "leader-elect": False, "shards": False}
    assert read_settings(release / "settings.yaml", is_list) == {
        "features": ["jobset"],
        "namespace": ["a", "b"],
        "leader-elect": "true",
        "shards": "4",
    }


def test_its_certificates_are_kept(release):
    secret = json.loads((release / "certificates.json").read_text())
    files = {name: text.encode() for name, text in secret["files"].items()}
    assert (
        renew(files, "example", ["example.invalid"], datetime.fromisoformat(secret["issued"]))
        == files
    )
