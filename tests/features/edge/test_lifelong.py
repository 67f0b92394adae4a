import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from tests.features.edge.lifelong_cycle import LifelongCycle, lifelong
from tests.upstream import upstream_files
from trimtab.apis import crd, yaml_text
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Service
from trimtab.apis.sedna.v1alpha1 import LifelongLearningJob
from trimtab.controller import Invalid
from trimtab.features import Rendering
from trimtab.features.lifelong import feature

FEATURES = Features("lifelong")


async def started(world, **changes):
    await world.create(objects.dataset(), lifelong(**changes))
    return LifelongCycle(world)


def writable(job):
    pod = job.spec.template.spec
    paths = {each.name: each.host_path.path for each in pod.volumes}
    return [paths[each.name] for each in pod.containers[0].volume_mounts if not each.read_only]


async def test_rounds_on_the_real_server_add_tasks_across_restarts(live, control_plane):
    cycle = await started(live)
    assert (await cycle.whole_round(1)).reason == "Deployed"
    cycle.feed()
    await cycle.train(2)
    await live.kill()
    await live.start_manager()
    await live.start_agent("edge-0")
    await cycle.evaluate(2)
    await cycle.restart_server(2)
    status = await cycle.at(3, "Train", "Waiting")
    assert list(cycle.served()) == ["task-1", "task-2"]
    assert sorted(cycle.deployed() + cycle.held_out(2)) == list(range(20))
    first = {"modelID": "task-1", "averagePrecision": 0.5, "numberOfTrainSamples": 8}
    assert status.knowledge_base.to_dict() == {
        "AIModels": {
            "numberOfAIModels": 2,
            "listOfAIModels": [first, first | {"modelID": "task-2"}],
        },
        "AIClasses": {"numberOfAIClasses": 0, "listOfAIClasses": []},
        "samples": {"numberOfLabeledUnseenSample": 16, "numberOfUnseenSample": 0},
    }
    table = control_plane.kubectl("get", "ll", "-n", live.client.namespace)
    assert "job 2 3 Train Waiting Deployed" in " ".join(table.split())
    with pytest.raises(Invalid, match="outputDir holds the knowledge, and cannot change"):
        await live.client.patch(lifelong(), {"spec": {"outputDir": "/data/other"}})


async def test_workers_get_sednas_variables_and_write_only_their_own_stage(world):
    cycle = await started(world)
    cycle.feed()
    first = await cycle.given("train-1")
    assert (first["HAS_COMPLETED_INITIAL_TRAINING"], "CLOUD_KB_INDEX" in first) == ("false", False)
    assert (first["KB_SERVER"], first["LC_SERVER"][-21:]) == (
        "$(LC_SERVER)",
        "/token$(WORKER_TOKEN)",
    )
    await world.has(Deployment, [])
    await cycle.train(1)
    await cycle.evaluate(1)
    await cycle.restart_server(1)
    await world.has(Service, ["job-inference"])
    cycle.feed()
    await cycle.train(2)
    second, evaluation = await cycle.given("train-2"), await cycle.given("eval-2")
    assert second["HAS_COMPLETED_INITIAL_TRAINING"] == "true"
    assert second["CLOUD_KB_INDEX"] == "/data/out/eval/1/index.pkl"
    assert evaluation["MODEL_URLS"] == "/home/data/data/out/train/2/index.pkl"
    server = await world.until(Deployment, "job-inference")
    given = objects.variables(server.spec.template.spec.containers[0])
    assert given["MODEL_URLS"] == "/home/data/data/out/deploy/index.pkl"
    assert writable(await world.until(Job, "job-train-2")) == ["/data/out/train/2"]
    assert writable(await world.until(Job, "job-eval-2")) == ["/data/out/eval/2"]
    assert writable(server) == []
    summary = feature.summarize(await world.until(LifelongLearningJob, "job"))
    assert (summary.progress, summary.metrics) == (
        "round 2, the last was Deployed",
        {"task-1": [0.5]},
    )


async def test_a_dataset_may_be_a_folder_of_images(world):
    for number in range(10):
        append(world.file(f"/data/images/class-{number % 2}/{number}.png"), str(number))
    await world.create(objects.dataset(url="/data/images", format="folder"), lifelong())
    await world.advance(60)
    given = await LifelongCycle(world).given("train-1")
    _, *rows = world.file("/data/out/data/train/1/data.csv").read_text().split()
    assert (given["DATASET_FORMAT"], len(rows)) == ("csv", 8)


async def test_what_was_rejected_is_neither_served_nor_trained_on(world):
    cycle = await started(world)
    await cycle.whole_round(1)
    server = await world.until(Deployment, "job-inference")
    cycle.feed()
    await cycle.train(2)
    await cycle.evaluate(2, is_better=False)
    assert ((await cycle.ended(2)).reason, list(cycle.served())) == ("NotDeployed", ["task-1"])
    assert (await world.until(Deployment, "job-inference")).spec == server.spec
    await cycle.whole_round(3)
    assert list(cycle.served()) == ["task-1", "task-3"]


async def test_failed_stages_lose_no_sample_and_leave_what_is_served(world):
    cycle = await started(world)
    append(world.file("/data/out/train/1/of-another-job"), "")
    cycle.feed()
    await cycle.given("train-1")
    assert not world.file("/data/out/train/1/of-another-job").exists()
    append(world.file("/data/out/train/1/seen_task/a.model"), "good")
    await cycle.train(1)
    await cycle.evaluate(1)
    await cycle.restart_server(1)
    cycle.feed()
    await cycle.given("train-2")
    append(world.file("/data/out/train/2/seen_task/a.model"), " and half trained")
    await world.fail("job-train-2")
    await world.advance(10)
    await cycle.train(3)
    assert world.file("/data/out/train/3/seen_task/a.model").read_text() == "good"
    assert not world.file("/data/out/train/2").exists()
    await world.succeed("job-eval-3")
    assert "trimtab.edge.worker.lifelong.evaluate?" in (await cycle.ended(3)).message
    assert list(cycle.served()) == ["task-1"]
    await cycle.whole_round(4)
    assert sorted(cycle.deployed() + cycle.held_out(4)) == list(range(30))


@pytest.mark.parametrize("round", [1, 2])
async def test_a_server_that_cannot_start_gets_what_it_had_or_is_removed(world, round):
    cycle = await started(world)
    if round == 2:
        await cycle.whole_round(1)
    cycle.feed()
    await cycle.train(round)
    await cycle.evaluate(round)
    await world.crash_pod(Deployment, "job-inference", "EOFError", restartCount=2)
    assert (await cycle.ended(round)).reason == "RolledBack"
    if round == 2:
        assert list(cycle.served()) == ["task-1"]
        await cycle.restart_server(1)
    else:
        await world.has(Deployment, [])
        assert not (await world.until(LifelongLearningJob, "job")).condition("Degraded")
        assert (await cycle.whole_round(2)).reason == "Deployed"


@pytest.mark.parametrize("results", [[], [{"url": "http://node/secret/index.pkl"}]])
async def test_a_result_elsewhere_fails_the_round_and_is_not_quoted(world, results):
    cycle = await started(world)
    cycle.feed()
    await world.report(Job, "job-train-1", results=results)
    status = await cycle.at(1, "Train", "Failed", "NoUsableModel")
    assert "/data/out/train/1" in status.last_round.message and "secret" not in str(status)


async def test_findings_that_make_no_sense_fail_the_round(world):
    cycle = await started(world)
    cycle.feed()
    await cycle.train(1)
    await world.report(Job, "job-eval-1", results=[{"url": "/data/out/eval/1/x"}], tasks=[{}])
    result = await cycle.ended(1)
    assert (result.reason, "name" in result.message) == ("UnusableMetrics", True)


@pytest.mark.parametrize(
    ("url", "changes", "reason", "problem"),
    [
        ("/data/out/deploy/set.txt", {}, "InvalidSpec", "and with them /data/out/deploy/set.txt"),
        ("/data/set.txt", {"deploySpec": objects.worker("edge-1")}, "InvalidPlacement", "edge-1"),
        (
            "/data/set.txt",
            {"deploySpec": objects.worker(containers=[])},
            "InvalidSpec",
            "deploySpec",
        ),
        ("/data/set.txt", {"outputDir": "/etc/out"}, "PathNotAllowed", "spec.outputDir"),
    ],
)
async def test_a_job_that_cannot_run_says_why_at_once(world, url, changes, reason, problem):
    await world.create(objects.dataset(url=url), lifelong(**changes))
    assert problem in await world.blocked(LifelongLearningJob, "job", reason)


async def test_sednas_sample_renders_a_job_that_the_server_takes(client):
    [file] = upstream_files("sedna/build/crd-samples/sedna/lifelong*.yaml")
    [(_, document)] = yaml_text.load(file.read_text())
    dataset = objects.dataset("lifelong-dataset", nodeName="edge-node", format="csv")
    job = LifelongLearningJob.from_dict(document, strict=True)
    [training] = feature.render(job, Rendering(objects=[dataset]))
    assert (await client.create(training, dry_run=True)).name == "atcii-classifier-demo-train-1"


def test_every_field_of_sednas_definition_is_in_ours():
    def fields(definition):
        schemas = [("", definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])]
        for path, schema in schemas:
            inner = {} if path.endswith("template") else schema.get("items", schema)
            schemas += [(f"{path}.{k}", v) for k, v in inner.get("properties", {}).items()]
        return {path for path, _ in schemas}

    [file] = upstream_files("sedna/build/crds/*lifelong*.yaml")
    [(_, theirs)] = yaml_text.load(file.read_text())
    assert len(fields(theirs)) > 40
    assert fields(theirs) <= fields(crd(LifelongLearningJob).to_dict())
