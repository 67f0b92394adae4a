"""Configs, samples of the sites, evaluation and goals, with real processes on loopback."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.edge.support import numbered
from tests.edge.test_federated import TRAINER, final_report, job  # noqa: F401
from tests.local.support import eventually
from trimtab.edge.worker import Dataset, WorkerError, federated
from trimtab.edge.worker.federated.federation import Federation, Order, Step
from trimtab.edge.worker.federated.script import Script
from trimtab.edge.worker.federated.weights import Stored, store

CONFIGURING = """
from trimtab.edge.worker import federated
federated.aggregate(config=lambda round: {"step": 10 * round, "limit": float("inf")})
"""
EVALUATING = """
import os, sys, time
import numpy as np
from trimtab.edge.worker import federated
number = int(sys.argv[1])
def fit(weights, dataset, config):
    assert config["limit"] == float("inf")
    os.write(1, f"fit {config['server-round']}\\n".encode())
    return federated.Update({"w": weights["w"] + config["step"]}, len(dataset), {"score": 1e9})
def evaluate(weights, dataset):
    os.write(1, f"evaluate {weights['w'][0]}\\n".encode())
    while str(weights["w"][0]) == os.environ.get("PAUSE_AT") and not os.path.exists("go"):
        time.sleep(0.01)
    return {"score": weights["w"][0], "site": number / int(os.environ.get("DIVISOR", 1))}
federated.train(fit, initial={"w": np.zeros(2)}, evaluate=evaluate, held_out=0.2)
"""


@pytest.fixture
def evaluating(job):  # noqa: F811
    (job.directory / "1.txt").write_text(numbered(0, 30))
    (job.directory / "5.txt").write_text(numbered(0, 10))
    return job


def test_a_job_stops_at_its_goal_on_held_out_data_though_killed_while_evaluating(evaluating, agent):
    job, settings = evaluating, {"exit_round": 9, "exit_when": "score >= 60"}  # noqa: F811
    aggregator = job.aggregator(CONFIGURING, **settings)
    trainers = job.trainer(1, EVALUATING), job.trainer(5, EVALUATING, PAUSE_AT=30.0)
    eventually(lambda: job.printed(1, "evaluate") == job.printed(5, "evaluate") == [10, 30])
    aggregator.kill()
    aggregator.wait()
    (job.directory / "go").touch()
    assert [e.wait(60) for e in (job.aggregator(CONFIGURING, **settings), *trainers)] == [0, 0, 0]
    assert job.result() == [60, 60]
    for number in (1, 5):
        assert job.printed(number, "fit") == [1, 2, 3]
        assert job.printed(number, "evaluate") == [10, 30, 60]
    # The job's status takes the first report of each round, so none may have unfinished metrics.
    told = {
        (e["ownerInfo"]["currentRound"], str(e["results"][0]["metrics"].get("score")))
        for e in agent.reports.queue
    }
    assert told <= {(0, "None"), (1, "10.0"), (2, "30.0"), (3, "60.0")}
    report = final_report(agent)
    # The sites hold out 2 and 2 of their 40 samples.
    assert report["ownerInfo"]["sampleCount"] == 36
    assert report["results"][0]["metrics"]["site"] == (1 * 2 + 5 * 2) / 4

    # The trainers have left, and the checkpoint knows that the goal was reached.
    assert job.aggregator(CONFIGURING, ROUND_DEADLINE=0.01, **settings).wait(60) == 0
    assert final_report(agent)["results"] == report["results"]


def test_a_site_that_cannot_evaluate_is_named_and_trains_on(evaluating, agent):
    aggregator = evaluating.aggregator(CONFIGURING)
    evaluating.trainer(1, EVALUATING)
    assert (evaluating.trainer(5, EVALUATING, DIVISOR=0).wait(60), aggregator.wait(60)) == (0, 0)
    report = final_report(agent)
    assert report["results"][0]["metrics"] == {"score": 60, "site": 1}
    assert report["ownerInfo"]["sites"]["trainer-5"] == ["Delivered", 3]
    why = "it could not evaluate: ZeroDivisionError: division by zero"
    assert report["ownerInfo"]["problems"] == {"trainer-5": why}


def test_held_out_samples_never_reach_fit_however_the_file_grows(tmp_path):
    def look(weights, dataset, scale=1):
        assert (dataset.columns, dataset.file("a"), scale) == (["n", "m"], tmp_path / "a", 1)
        seen.append({int(row[0]) for row in dataset})
        return federated.Update(weights, 1) if len(seen) % 2 else {}

    store({"w": np.zeros(1)}, tmp_path / "shared")
    seen, script = [], Script(look, look, Dataset(tmp_path / "set", "csv"), 0.25, None)
    for size in (100, 200):
        (tmp_path / "set").write_text("n,m\n" + "".join(f"{n},0\n" for n in range(size)))
        for task in ("train", "evaluate"):
            script.reply({"task": task}, Stored(tmp_path / "shared"), tmp_path / "reply")
    assert [len(each) for each in seen] == [69, 31, 146, 54]
    assert seen[0] < seen[2] and seen[1] < seen[3] and not seen[2] & seen[3]


def test_a_restart_repeats_the_samples_of_the_sites(job, agent):  # noqa: F811
    def trained_in(name):
        return job.printed(name, "fit")

    numbers, settings = (1, 2, 4), {"exit_round": 6, "site_fraction": 0.34, "seed": 1}
    aggregator = job.aggregator(numbers=numbers, **settings)
    for number in numbers:
        job.trainer(number)
    assert aggregator.wait(60) == 0
    starts = {number: trained_in(number) for number in numbers}
    assert sum(map(len, starts.values())) == 6 and sum(map(bool, starts.values())) > 1
    deliveries = {
        name: count for name, (_, count) in final_report(agent)["ownerInfo"]["sites"].items()
    }
    assert deliveries == {f"trainer-{number}": len(starts[number]) for number in numbers}

    fourth, settings["OWNER_UID"] = sorted(e for own in starts.values() for e in own)[3], "again"
    aggregator = job.aggregator(numbers=numbers, **settings)
    for number in numbers:
        job.trainer(number, PAUSE_AT=fourth)
    eventually(lambda: sum(trained_in(number).count(fourth) for number in numbers) == 2)
    aggregator.kill()
    aggregator.wait()
    (job.directory / "go").touch()
    assert job.aggregator(numbers=numbers, **settings).wait(60) == 0
    assert {number: trained_in(number) for number in numbers} == {n: 2 * starts[n] for n in numbers}


def test_samples_of_sites_that_never_come_do_not_stall_a_job(job, agent):  # noqa: F811
    settings = {"exit_round": 6, "site_fraction": 0.34, "seed": 1, "ROUND_DEADLINE": 0.05}
    aggregator, _ = job.aggregator(numbers=(1, 2, 4), **settings), job.trainer(1)
    assert (aggregator.wait(60), job.result()) == (0, [6, 6])
    assert "it never came" in final_report(agent)["ownerInfo"]["problems"].values()


@pytest.mark.parametrize("state", ["Absent", "Refused"])
def test_a_site_that_is_present_stands_in_for_one_of_the_sample(state):
    federation, deadline = Federation("abcd"), 0.01 if state == "Absent" else 100
    federation.open(step := Step(1, 1, {"a": Order("train")}, deadline, 1, reserves="bcd"))
    assert federation.turn("d", 0) is None
    assert federation.sites()["d"].state == "Waiting"
    if state == "Refused":
        federation.refuse("a", 1, "NaN")
    with ThreadPoolExecutor() as threads:
        collected = threads.submit(federation.collect, lambda _: None)
        assert federation.submit("d", federation.turn("d", 60), "update")
        collected.result(60)
    assert (list(step.orders), list(step.replies)) == (["a", "d"], ["d"])
    assert [e.state for e in federation.sites().values()] == [
        state,
        "Expected",
        "Expected",
        "Delivered",
    ]


def test_a_job_in_which_nobody_has_first_weights_says_so(job, agent):  # noqa: F811
    aggregator = job.aggregator(numbers=[1])
    job.trainer(1, TRAINER.replace(', initial={"w": np.zeros(2)}', ""))
    assert aggregator.wait(60) == 1
    assert (
        "trainer-1 says: it has no first weights" in agent.reports.queue[-1]["ownerInfo"]["message"]
    )


def test_a_goal_on_a_metric_that_nobody_reports_fails_after_one_round(job, agent):  # noqa: F811
    aggregator, _ = job.aggregator(numbers=[1], exit_when="los < 1"), job.trainer(1)
    assert aggregator.wait(60) == 1
    [failure] = [each for each in agent.reports.queue if each["status"] == "failed"]
    assert failure["ownerInfo"]["message"].endswith("number los, and round 1 has ['loss']")


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"exit_when": "accuracy"}, "exit_when is 'accuracy', and must be like"),
        ({"site_fraction": 0}, "site_fraction is 0.0, and must be above 0"),
        ({"STRATEGY": '{"name": "FedAdam"}'}, "install trimtab[flower] in the aggregator's image"),
        ({"STRATEGY": "{}", "site_fraction": 0.5}, "samples by its parameter fraction_train"),
        ({"STRATEGY": "{}", "aggregation_algorithm": "os:abort"}, "cannot have an algorithm too"),
    ],
)
def test_a_bad_setting_reaches_the_jobs_status(settings, why, agent, setenv):
    setenv(TRAINERS=json.dumps({"hash": "trainer-0"}), **settings)
    with pytest.raises(WorkerError, match=re.escape(why)):
        federated.aggregate()
    report = agent.reports.get_nowait()
    assert (report["status"], why in report["ownerInfo"]["message"]) == ("failed", True)
