import json
from datetime import timedelta

import pytest

from tests.edge.support import append
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from tests.features.edge.world import WORSE, Cycle
from tests.features.support import collect
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Secret
from trimtab.apis.neptune import v1alpha1 as neptune
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob, Model
from trimtab.features.edge.history import MOST_ENTRIES
from trimtab.features.edge.rounds.summary import summarize

FEATURES = Features("incremental")
HOT = {"deploySpec": {"model": {"hotUpdateEnabled": True}}}


async def started(world, **changes):
    cycle = Cycle(world)
    await world.create(*objects.incremental_inputs(), objects.incremental(**changes))
    return cycle


async def edit(world, **spec):
    await world.client.patch(await world.client.get(IncrementalLearningJob, "job"), {"spec": spec})


async def test_a_round_on_the_real_server_leaves_upstreams_trail(live, control_plane):
    cycle = Cycle(live, neptune.IncrementalLearningJob)
    cycle.feed(5)
    await live.create(*objects.incremental_inputs(neptune), objects.incremental(group=neptune))
    waiting = await cycle.at(1, "Train", "Waiting", "TriggerNotMet")
    assert waiting.conditions[-1].message == "num_of_samples is 4, and the trigger needs >= 8"
    cycle.feed(5)
    await live.run_pod(Job, "job-train-1")
    await cycle.at(1, "Train", "Running")
    await cycle.train(1)
    await cycle.at(1, "Eval", "Starting")
    await cycle.evaluate(1)
    await cycle.restart_server(1)
    status = await cycle.at(2, "Train", "Waiting")
    trail = {f"{each.stage}/{each.type}": each for each in status.conditions[:-1]}
    assert " ".join(trail) == (
        "Train/Waiting Train/Ready Train/Starting Train/Running Train/Completed"
        " Eval/Waiting Eval/Ready Eval/Starting Eval/Completed"
        " Deploy/Waiting Deploy/Ready Deploy/Starting Deploy/Completed"
    )
    assert json.loads(trail["Train/Ready"].data)["input"] == {
        "models": [{"url": "/data/initial/m.pb", "format": "pb"}],
        "dataURL": "/data/out/data/train/1/data.txt",
        "outputDir": "/data/out/train/1",
    }
    new, old = "/data/out/train/1/m.pb", "/data/served/m.pb"
    assert trail["Train/Completed"].stage_data.output_model_urls == [new]
    assert trail["Deploy/Ready"].stage_data.input_model_urls == [new, old]
    assert sorted(cycle.deployed() + cycle.held_out(1)) == list(range(10))
    table = control_plane.kubectl("get", "edge", "-n", live.client.namespace)
    assert "incrementallearningjob.neptune.io/job 2 Train Waiting Deployed" in " ".join(
        table.split()
    )


async def test_an_edit_replaces_the_worker_and_a_deleted_one_returns(live):
    cycle = await started(live)
    cycle.feed()
    first = await live.until(Job, "job-train-1")
    await live.client.delete(first)
    await live.until(Job, "job-train-1", lambda job: job.metadata.uid != first.metadata.uid)
    await edit(live, trainSpec=objects.worker(containers=[objects.container(image="mended")]))
    await collect(live.client, Job, "job-train-1")
    await live.until(
        Job, "job-train-1", lambda j: j.spec.template.spec.containers[0].image == "mended"
    )


async def test_an_upgrade_stops_no_training_and_no_server_on_a_port_of_the_node(world, monkeypatch):
    on_node = objects.worker(hostNetwork=True)
    inputs = [*objects.incremental_inputs()[:2], objects.model("served", url="s3://bucket/m.pb")]
    train = objects.script(frameworkType="sklearn")
    await world.create(*inputs, objects.incremental(trainSpec=train, deploySpec=on_node))
    Cycle(world).feed()
    training = await world.until(Job, "job-train-1")
    await world.set_available("job-inference")
    server = await world.until(Deployment, "job-inference")
    assert server.spec.template.spec.init_containers[0].image == FEATURES.image

    monkeypatch.setattr(FEATURES, "image", "trimtab:next")
    await world.cluster.restart()
    assert (await world.until(Job, "job-train-1")).metadata == training.metadata
    assert (await world.until(Deployment, "job-inference")).spec == server.spec

    # Those that fail may be mended by the new image.
    await world.crash_pod(Job, "job-train-1", "a bug")
    await world.set_available("job-inference", 0)
    await world.until(Deployment, "job-inference", lambda live: "trimtab:next" in str(live.spec))
    await world.until(Job, "job-train-1", lambda live: "trimtab:next" in str(live.spec))


async def test_history_and_children_stay_bounded_over_many_rounds(world):
    cycle = await started(world)
    for round in range(1, 8):
        assert (await cycle.whole_round(round)).reason == "Deployed"
    status = await cycle.at(8, "Train", "Waiting")
    assert (len(status.conditions), len(status.trained_batches)) == (MOST_ENTRIES, 5)
    await world.has(Job, ["job-eval-7", "job-train-7"])
    assert len(cycle.deployed()) == len(set(cycle.deployed())) == 56
    assert len(cycle.held_out(7)) == 12


async def test_a_worse_model_is_not_deployed_but_is_trained_on(world):
    cycle = await started(world)
    cycle.feed()
    await cycle.train(1)
    await cycle.evaluate(1, WORSE)
    result = await cycle.ended(1)
    why = "precision_delta is -0.1 (from 0.5 to 0.4), and the trigger needs > 0.1"
    assert (result.reason, result.message, cycle.deployed()) == ("NotDeployed", why, [])
    await cycle.whole_round(2)
    assert len(cycle.deployed()) == 16


async def test_a_deploy_waits_for_its_window(world):
    start, end = (f"{world.cluster.now() + timedelta(hours=n):%H:%M}" for n in (1, 2))
    cycle = await started(world, deploySpec={"trigger": {"timer": {"start": start, "end": end}}})
    cycle.feed()
    await cycle.train(1)
    await cycle.evaluate(1)
    await cycle.at(1, "Deploy", "Waiting", "WindowClosed")
    await world.advance(3600)
    await cycle.restart_server(1)
    assert (await cycle.ended(1)).reason == "Deployed"


async def test_late_and_repeated_reports_move_nothing(world):
    cycle = await started(world)
    await cycle.whole_round(1)
    cycle.feed()
    before = await cycle.at(2, "Train", "Starting")
    await cycle.train(1)
    await world.report(Job, "job-eval-1", "failed")
    await world.report(Deployment, "job-inference", "failed", round=1)
    assert await cycle.at(2, "Train", "Starting") == before


async def test_a_failed_trainings_samples_go_into_the_next_round_after_a_pause(world):
    cycle = await started(world)
    cycle.feed()
    await world.crash_pod(Job, "job-train-1", "WorkerError: there is no model at /data/initial")
    status = await cycle.at(1, "Train", "Running", "WorkerFailing")
    cause = "pod job-train-1-pod exited with 1: WorkerError: there is no model at /data/initial"
    assert status.conditions[-1].message == cause
    await world.fail("job-train-1")
    assert (await cycle.ended(1)).message == f"Job job-train-1 failed: {cause}"
    await world.advance(8)
    await cycle.at(1, "Train", "Failed")
    await world.advance(2)
    await world.until(Job, "job-train-2")
    await world.fail("job-train-2", reason="DeadlineExceeded")
    assert "it ran for over 86400 s" in (await cycle.ended(2)).message
    await world.advance(18)
    await cycle.at(2, "Train", "Failed")
    await edit(world, trainSpec={"trigger": {"checkPeriodSeconds": 2}})
    await cycle.train(3)
    await cycle.evaluate(3)
    assert sorted(cycle.deployed() + cycle.held_out(3)) == list(range(10))
    assert [each.name for each in world.file("/data/out/data/train").iterdir()] == ["3"]


@pytest.mark.parametrize(
    ("url", "format", "problem"),
    [
        ("/data/out/train/1/m", "onnx", "training gave 'onnx', but Model initial is 'pb'"),
        ("/data/other/m.pb", "pb", "/data/other/m.pb, which is not in /data/out/train/1"),
        ("/data/out/train/10/m.pb", "pb", "which is not in"),
        ("/data/out/train/1/../../../other/m.pb", "pb", "which is not in"),
    ],
)
async def test_an_unusable_output_fails_the_round(world, url, format, problem):
    cycle = await started(world)
    cycle.feed()
    await world.report(Job, "job-train-1", results=[{"url": url, "format": format}])
    assert problem in (await cycle.ended(1)).message
    assert (await cycle.at(1, "Train", "Failed", "NoUsableModel")).trained_batches == []


async def test_each_stage_takes_its_own_format_and_chip(world):
    cycle = Cycle(world)
    served = objects.model("served", format="om", device_soc_versions=["310"])
    compared = {"evalSpec": {"initialEvalModel": {"name": "compared"}}}
    others = objects.dataset(), objects.model("initial"), objects.model("compared")
    await world.create(*others, served, objects.incremental(**compared))
    cycle.feed()
    results = [{"format": "om", "device_soc_versions": [chip]} for chip in ("910", "310")]
    for number, each in enumerate(results := [*results, {"format": "pb"}]):
        each["url"] = f"/data/out/train/1/{number}"
        append(world.file(each["url"]), str(number))
    await world.report(Job, "job-train-1", results=results)
    given = objects.variables(
        (await world.until(Job, "job-eval-1")).spec.template.spec.containers[0]
    )
    assert given["MODEL_URLS"] == "/home/data/data/out/train/1/2;/home/data/data/compared/m.pb"
    await cycle.evaluate(1)
    assert (cycle.deployed(), world.file("/data/compared/m.pb").read_text()) == ([1], "2")


async def test_a_worker_that_ends_is_waited_for_until_its_agent_has_spoken(world):
    cycle = await started(world)
    cycle.feed()
    await world.settle()
    world.cut_off.add("edge-0")
    await cycle.train(1)
    await world.succeed("job-train-1")
    await world.advance(10**5)
    await cycle.at(1, "Train", "Starting", "AwaitingReport")
    world.cut_off.clear()
    await cycle.at(1, "Eval", "Starting")
    await world.succeed("job-eval-1")
    assert "does it call trimtab.edge.worker.evaluate?" in (await cycle.ended(1)).message


async def test_a_report_waits_while_the_job_is_blocked(world):
    cycle = await started(world)
    cycle.feed()
    await world.until(Job, "job-train-1")
    await world.client.delete(await world.client.get(Model, "served"))
    await cycle.train(1)
    message = await world.blocked(IncrementalLearningJob, "job", "ModelNotFound")
    assert message == "spec.deploySpec.model: there is no Model 'served'"
    await cycle.at(1, "Train", "Starting")
    await world.create(objects.model("served"))
    await cycle.at(1, "Eval", "Starting")


async def test_a_server_that_cannot_start_on_a_new_model_gets_the_old_one_back(world):
    cycle = await started(world)
    await cycle.whole_round(1)
    good = cycle.deployed()
    cycle.feed()
    await cycle.train(2)
    await cycle.evaluate(2)
    assert cycle.deployed() != good
    await world.crash_pod(Deployment, "job-inference", "EOFError", restartCount=2)
    result = await cycle.ended(2)
    assert (result.reason, result.message[-23:]) == ("RolledBack", "exited with 1: EOFError")
    assert cycle.deployed() == good
    await cycle.restart_server(1)


@pytest.mark.parametrize("outcome", ["completed", "failed", "silent"])
async def test_a_hot_update_ends_as_the_server_says(world, outcome):
    cycle, config = await started(world, **HOT), world.file("/hot/model_config.json")
    cycle.feed()
    await cycle.train(1)
    await cycle.evaluate(1)
    await world.set_available("job-inference")
    await world.report(Deployment, "job-inference", round=0)
    await cycle.at(1, "Deploy", "Running")
    assert "/model-hot-update/1/m.pb" in config.read_text()
    if outcome == "silent":
        await world.advance(660)
    else:
        await world.report(Deployment, "job-inference", outcome, round=1, message="EOFError")
    is_deployed = outcome == "completed"
    assert (await cycle.ended(1)).reason == ("Deployed" if is_deployed else "RolledBack")
    assert config.exists() == bool(cycle.deployed()) == is_deployed
    assert (await world.client.get(Deployment, "job-inference")).metadata.generation == 1


async def test_new_tokens_replace_the_pods_that_hold_the_old(world):
    cycle = await started(world)
    cycle.feed()
    first = await world.until(Job, "job-train-1")
    await world.client.delete(await world.client.get(Secret, "job-il-tokens"))
    await world.until(Job, "job-train-1", lambda job: job.metadata.uid != first.metadata.uid)
    await cycle.train(1)
    await cycle.at(1, "Eval", "Starting")


async def test_a_failing_server_and_a_name_that_is_taken_are_shown(world):
    await world.create(Secret.from_dict({"metadata": {"name": "job-il-tokens"}}))
    await started(world)
    assert "job-il-tokens exists" in await world.blocked(
        IncrementalLearningJob, "job", "ChildRefused"
    )
    await world.client.delete(await world.client.get(Secret, "job-il-tokens"))
    await world.advance(5)
    await world.crash_pod(Deployment, "job-inference", "there is no model")
    job = await world.until(IncrementalLearningJob, "job")
    assert [each.type for each in job.status.conditions] == ["Degraded", "Waiting"]
    assert job.status.conditions[0].message.endswith("there is no model")


async def test_a_result_waits_for_a_cache_that_has_not_seen_its_stage_begin(world):
    """With shards, one replica may begin the stage while another, the leader, takes the report."""
    cycle = await started(world)
    cycle.feed()
    await cycle.train(1)
    await cycle.at(1, "Eval", "Starting")
    job = await world.client.get(IncrementalLearningJob, "job")
    await world.client.patch(job, {"status": {"state": "Waiting"}}, subresource="status")
    await world.settle()
    watches = [e for e in world.cluster._server.watches if "incremental" in str(e.kind.resource)]
    for each in watches:
        each.hold()
    await world.client.patch(job, {"status": {"state": "Starting"}}, subresource="status")
    await cycle.evaluate(1)
    for each in watches:
        each.release()
    await world.advance(10)
    await cycle.at(1, "Deploy", "Starting")


async def test_rounds_are_kept_after_their_conditions_have_gone(world):
    cycle = await started(world)
    await cycle.whole_round(1)
    live = await world.until(IncrementalLearningJob, "job")
    # The last release kept only the conditions.
    await world.client.patch(
        live, {"status": {"history": None, "rounds": None}}, subresource="status"
    )
    assert summarize(await world.until(IncrementalLearningJob, "job")) == summarize(live)
    for round in range(2, 7):
        cycle.feed()
        await cycle.train(round)
        await cycle.evaluate(round, WORSE)
        await cycle.ended(round)
    live = await world.until(IncrementalLearningJob, "job")
    found = summarize(live)
    assert live.status.conditions[0].round > 1
    assert found.history["precision[0]"] == [(1, 0.9), *((n, 0.4) for n in range(2, 7))]
    rows = found.tables[0].rows
    assert [(e["Round"], e["Deployed"], e["precision[1]"]) for e in rows] == [
        *((n, False, 0.4) for n in range(6, 1, -1)),
        (1, True, 0.9),
    ]
    assert rows[0]["Why"] == f"NotDeployed: {live.status.last_round.message}"
