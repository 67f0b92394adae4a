"""Real aggregator and trainer processes on loopback. A trainer adds its number to the weights."""

import json
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save, save_file

from tests.edge.support import append
from tests.local.support import eventually
from trimtab.controller.controlplane.ports import free_ports
from trimtab.edge.tokens import token_hash
from trimtab.edge.worker import WorkerError, http
from trimtab.edge.worker.federated import Update, fedavg
from trimtab.edge.worker.federated.aggregator import MOST_WAITING_REPORTS
from trimtab.edge.worker.federated.federation import Federation, Order, Step
from trimtab.edge.worker.federated.weights import Stored, store
from trimtab.features.edge.history import MOST_ENTRIES

AGGREGATOR = """
import numpy as np
from trimtab.edge.worker import federated
def largest(updates):
    return {"w": np.max([each.weights["w"] for each in updates], axis=0)}
federated.aggregate()
"""
TRAINER = """
import os, sys, time
import numpy as np
from trimtab.edge.worker import federated
number = int(sys.argv[1])
def say(word, weights):
    # Under PYTHONUNBUFFERED, print writes a line in pieces, and a log line could come between them.
    os.write(1, f"{word} {weights['w'][0]}\\n".encode())
def fit(weights, dataset):
    say("fit", weights)
    while str(weights["w"][0]) == os.environ.get("PAUSE_AT") and not os.path.exists("go"):
        time.sleep(0.01)
    return federated.Update({"w": weights["w"] + number}, len(dataset), {"loss": number})
say("final", federated.train(fit, initial={"w": np.zeros(2)}))
"""


class Job:
    def __init__(self, directory):
        self.directory, self.processes, self.python = directory, [], sys.executable
        [self.port] = free_ports(1)

    def start(self, name, script, *arguments, **variables):
        shared = {"AGG_IP": "127.0.0.1", "AGG_PORT": self.port, "OWNER_UID": "uid"}
        environment = os.environ | {k: str(v) for k, v in (shared | variables).items()}
        with (self.directory / f"{name}.log").open("a") as log:
            command = [self.python, "-c", script, *arguments]
            options = {"stdout": log, "stderr": log, "cwd": self.directory}
            self.processes.append(subprocess.Popen(command, env=environment, **options))
        return self.processes[-1]

    def aggregator(self, script=AGGREGATOR, numbers=(1, 5), **variables):
        trainers = json.dumps({token_hash(f"token-{n}"): f"trainer-{n}" for n in numbers})
        own = {"AGG_BIND_IP": "127.0.0.1", "AGG_BIND_PORT": self.port, "TRAINERS": trainers}
        own |= {"MODEL_URL": self.directory / "model", "TMPDIR": self.directory}
        return self.start("aggregator", script, **own | variables)

    def trainer(self, number, script=TRAINER, **variables):
        """Number 1 has three samples and number 5 one, so a round of both adds 2."""
        if not (dataset := self.directory / f"{number}.txt").exists():
            dataset.write_text("x\n" * (3 if number == 1 else 1))
        own = {"TRAIN_DATASET_URL": f"{number}.txt", "WORKER_TOKEN": f"token-{number}"}
        return self.start(
            str(number), script, str(number), TMPDIR=self.directory, **own | variables
        )

    def log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def printed(self, name, word):
        """In whole lines only, as the process may be writing the last."""
        return [float(each) for each in re.findall(rf"^{word} (\S+)\n", self.log(name), re.M)]

    def result(self):
        return list(load_file(self.directory / "model/model.safetensors")["w"])

    def send(self, method, path, body=b"", token="token-1"):
        address = ("127.0.0.1", self.port)
        try:
            with http.request(address, method, path, body, token=token, timeout=60) as reply:
                return reply.status, json.load(reply)
        except ConnectionRefusedError:
            return None


@pytest.fixture
def job(tmp_path, agent):
    job = Job(tmp_path)
    yield job
    for process in job.processes:
        process.kill()
        process.wait()


def final_report(agent):
    while (report := agent.reports.get(timeout=60))["status"] != "completed":
        pass
    return report


def test_fedavg_weighs_by_samples_and_keeps_types():
    def update(value, samples):
        half, count = np.full(2, value, np.float16), np.array(value, np.int64)
        return Update({"half": half, "count": count}, samples)

    averaged = fedavg([update(1, 300_000), update(4, 100_000)])
    assert (averaged["half"].tolist(), averaged["half"].dtype) == ([1.75, 1.75], np.float16)
    assert (averaged["count"].tolist(), averaged["count"].dtype) == (2, np.int64)
    with pytest.raises(WorkerError, match="no samples"):
        fedavg([update(1, 0)])


def test_a_killed_aggregator_and_a_killed_trainer_repeat_no_round(job, agent):
    aggregator, first, second = job.aggregator(), job.trainer(1), job.trainer(5, PAUSE_AT=2.0)
    eventually(lambda: job.printed(1, "fit") == job.printed(5, "fit") == [0, 2])
    aggregator.kill()
    second.kill()
    aggregator.wait()
    second.wait()
    processes = [job.aggregator(), first, job.trainer(5)]
    assert [each.wait(60) for each in processes] == [0, 0, 0]
    assert (job.printed(1, "fit"), job.printed(5, "fit")) == ([0, 2, 4], [0, 2, 2, 4])
    assert job.result() == [6, 6] == job.printed(1, "final") + job.printed(5, "final")
    report = final_report(agent)
    assert (report["ownerInfo"]["currentRound"], report["ownerInfo"]["sampleCount"]) == (3, 4)
    assert report["results"][0]["metrics"] == {"loss": 2}
    sites = report["ownerInfo"]["siteResults"].values()
    assert sum(samples * metrics["loss"] for samples, metrics in sites) == 4 * 2


def test_rounds_that_outrun_the_agent_are_all_reported(job, agent):
    agent.refusals += [503] * 3
    aggregator, _, _ = job.aggregator(exit_round=6), job.trainer(1), job.trainer(5)
    assert aggregator.wait(60) == 0
    rounds = [each["ownerInfo"]["currentRound"] for each in agent.reports.queue]
    # A round that is slow is also reported while it lasts.
    assert list(dict.fromkeys(filter(None, rounds))) == [1, 2, 3, 4, 5, 6]


def test_as_many_reports_may_wait_as_a_status_shows():
    assert MOST_WAITING_REPORTS == MOST_ENTRIES


def test_past_the_deadline_a_quorum_is_enough(job, agent):
    aggregator, trainer = job.aggregator(QUORUM=1, ROUND_DEADLINE=0.2), job.trainer(1)
    assert (aggregator.wait(60), job.result()) == (0, [3, 3])
    assert final_report(agent)["ownerInfo"]["trainerCount"] == 1
    trainer.kill()


def test_a_round_with_no_quorum_says_who_is_missing_and_waits(job, agent):
    aggregator = job.aggregator(QUORUM=2, ROUND_DEADLINE=0.01, exit_round=1)
    job.trainer(1)
    wanted = "round 1 has no quorum; it waits for trainer-5"
    while (info := agent.reports.get(timeout=60)["ownerInfo"])["message"] != wanted:
        pass
    assert info["sites"] == {"trainer-1": ["Delivered", 0], "trainer-5": ["Expected", 0]}
    job.trainer(5)
    assert (aggregator.wait(60), job.result()) == (0, [2, 2])


def test_a_pretrained_model_and_an_algorithm_of_the_users(job):
    save_file({"w": np.full(2, 100.0)}, job.directory / "pretrained")
    variables = {"PRETRAINED_MODEL_URL": "pretrained", "aggregation_algorithm": "__main__:largest"}
    aggregator, _, _ = job.aggregator(**variables), job.trainer(1), job.trainer(5)
    assert (aggregator.wait(60), job.result()) == (0, [115, 115])


def test_only_a_sound_update_of_this_round_is_taken(job):
    def update(samples=1, **weights):
        notes = json.dumps({"samples": samples, "metrics": {}})
        return save(weights or {"w": np.zeros(2)}, {"trimtab": notes})

    save_file({"w": np.zeros(2)}, job.directory / "pretrained")
    job.aggregator(PRETRAINED_MODEL_URL="pretrained")
    assert eventually(lambda: job.send("GET", "/v1/turn"))[1]["round"] == 1
    refused = {
        "no safetensors file": pickle.dumps({"w": np.zeros(2)}),
        "w is F64[3], but in the shared model F64[2]": update(w=np.zeros(3)),
        "v is F64[2], but in the shared model absent": update(v=np.zeros(2), w=np.zeros(2)),
        "w holds NaN": update(w=np.array([0, np.nan])),
        "its samples are 0": update(0),
        "far more than the shared model": update(w=np.zeros(10**6)),
    }
    for problem, body in refused.items():
        status, answer = job.send("PUT", "/v1/updates/1", body)
        assert (status, problem in answer["error"]) == (400, True), answer
    assert job.send("GET", "/v1/weights/1", token="other")[0] == 401
    rounds = (2, 1, 1)
    assert [job.send("PUT", f"/v1/updates/{n}", update())[0] for n in rounds] == [409, 200, 409]


@pytest.mark.parametrize(
    ("format", "outcome"), [(1, "going on from the checkpoint of round 3"), (2, "has the format 2")]
)
def test_a_checkpoint_of_format_1_is_resumed_and_a_later_one_refused(job, format, outcome):
    notes = {"format": format, "round": 3, "samples": 4, "trainers": ["trainer-1"], "metrics": {}}
    checkpoint = save({"w": np.full(2, 6.0)}, {"trimtab": json.dumps(notes)})
    append(job.directory / "model/checkpoints/uid.safetensors", checkpoint)
    assert job.aggregator(ROUND_DEADLINE=0.01).wait(60) == format - 1
    assert outcome in job.log("aggregator")
    assert format == 2 or job.result() == [6, 6]


def test_a_directory_with_a_dot_in_its_name_is_written_into_and_not_replaced(job):
    append(job.directory / "v1.2/notes.txt", "the user's")
    aggregator = job.aggregator(MODEL_URL=job.directory / "v1.2", QUORUM=1, ROUND_DEADLINE=0.01)
    job.trainer(1)
    assert aggregator.wait(60) == 0
    names = sorted(each.name for each in (job.directory / "v1.2").iterdir())
    assert names == ["checkpoints", "model.safetensors", "notes.txt"]


def test_an_unknown_algorithm_is_named(job):
    assert job.aggregator(aggregation_algorithm="mistnet").wait(60) == 1
    assert "there is no aggregation algorithm 'mistnet'" in job.log("aggregator").splitlines()[-1]


ODD_TRAINER = """
import sys, ml_dtypes, numpy as np
from trimtab.edge.worker import federated
number = int(sys.argv[1])
initial = {
    "narrow": np.zeros(2, ml_dtypes.bfloat16),
    "tiny": np.zeros(1, ml_dtypes.float8_e4m3fn),
    "mask": np.array([0, -np.inf], np.float32),
    "seed": np.array(2**62 + 1),
    "steps": np.array(0),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 3)),
}
def fit(weights, dataset):
    moved = {name: weights[name] + number * 0.125 for name in ("narrow", "tiny")}
    return federated.Update(weights | moved | {"steps": weights["steps"] + number}, 1)
federated.train(fit, initial=initial)
"""
MEDIAN = """
import numpy as np
from trimtab.edge.worker import federated
def median(updates):
    return federated.fedavg(updates) | {"steps": np.median([e.weights["steps"] for e in updates])}
federated.aggregate(algorithm=median)
"""


def test_narrow_whole_and_infinite_tensors_keep_their_types_and_values(job):
    aggregator = job.aggregator(MEDIAN, exit_round=2)
    for number in (1, 5):
        job.trainer(number, ODD_TRAINER)
    assert aggregator.wait(60) == 0, job.log("aggregator")
    result = Stored(job.directory / "model/model.safetensors")
    assert {name: (each.dtype.name, each.tolist()) for name, each in result.items()} == {
        "narrow": ("bfloat16", [0.75, 0.75]),
        "tiny": ("float8_e4m3fn", [0.75]),
        "mask": ("float32", [0, -np.inf]),
        "seed": ("int64", 2**62 + 1),
        "steps": ("int64", 6),
        "flags": ("bool", [True, False]),
        "empty": ("float64", []),
    }


def test_the_mean_of_bfloat16_is_not_rounded_to_a_whole_number():
    updates = [Update({"w": np.array([each], ml_dtypes.bfloat16)}, 1) for each in (0.25, 0.5)]
    assert fedavg(updates)["w"].tolist() == [0.375]


def test_only_the_shared_models_own_infinities_pass(tmp_path):
    def stored(name, *values):
        store({"w": np.array(values)}, tmp_path / name)
        return Stored(tmp_path / name)

    model = stored("model", 0, -np.inf)
    stored("learned", 1.0, 2.0).check(model)
    for values in ((-np.inf, -np.inf), (0, np.inf), (np.nan, -np.inf)):
        with pytest.raises(ValueError, match="w holds NaN or infinity"):
            stored("update", *values).check(model)
    with pytest.raises(WorkerError, match="_extra_state holds object"):
        store({"_extra_state": {"a": 1}}, tmp_path / "odd")


def test_a_files_header_is_read_once_however_many_arrays_it_has(tmp_path, monkeypatch):
    store({str(each): np.zeros(1) for each in range(100)}, tmp_path / "many")
    stored = Stored(tmp_path / "many")
    monkeypatch.setattr("trimtab.edge.worker.federated.weights.safe_open", None)
    monkeypatch.setattr(json, "loads", None)
    assert len(fedavg([Update(stored, 1)])) == 100


@pytest.mark.parametrize(
    ("fit", "state", "why", "starts"),
    [
        ("federated.Update({'w': w['w'] * np.nan}, 1)", "Refused", "w holds NaN or infinity", 1),
        ("1 / 0", "Failed", "ZeroDivisionError: division by zero", 2),
    ],
)
def test_no_round_waits_for_a_site_that_is_refused_or_keeps_crashing(
    fit, state, why, starts, job, agent
):
    script = f"""
import numpy as np
from trimtab.edge.worker import federated
federated.train(lambda w, _: {fit}, initial={{"w": np.zeros(2)}})
"""
    aggregator, _ = job.aggregator(QUORUM=1, ROUND_DEADLINE=3600), job.trainer(1)
    for _ in range(starts):
        assert job.trainer(5, script).wait(60) == 1
    assert (aggregator.wait(50), job.result()) == (0, [3, 3])
    info = final_report(agent)["ownerInfo"]
    assert info["sites"] == {"trainer-1": ["Delivered", 3], "trainer-5": [state, 0]}
    assert info["problems"]["trainer-5"].endswith(f"round 1: {why}")


def test_an_absent_site_is_waited_for_once_and_again_when_it_is_back():
    def run(round, deadline, *trainers):
        federation.open(step := Step(round, 1, dict.fromkeys("ab", Order("train")), deadline, 1))
        for each in trainers:
            federation.turn(each, 0)
        federation.submit("a", step, "update")
        return threads.submit(lambda: federation.collect(lambda _: None) or list(step.replies))

    federation = Federation("ab")
    with ThreadPoolExecutor() as threads:
        assert run(1, 0.01, "a").result(60) == ["a"]
        assert federation.sites()["b"] == ("Absent", "it never came")
        assert run(2, 100, "a").result(60) == ["a"]
        third = run(3, 100, "a", "b")
        eventually(lambda: federation._changed._waiters)
        assert federation.submit("b", federation.step, "update")
        assert third.result(60) == ["a", "b"]


PICKLING = """
import pickle
from trimtab.edge.worker import federated
federated.aggregate(save=lambda weights, path: path.write_bytes(pickle.dumps(weights)))
"""


@pytest.mark.parametrize(("format", "name"), [("pkl", "model.pkl"), ("", "model.bin")])
def test_another_format_is_not_named_safetensors(format, name, job, agent):
    aggregator = job.aggregator(PICKLING, MODEL_FORMAT=format, QUORUM=1, ROUND_DEADLINE=0.01)
    job.trainer(1)
    assert aggregator.wait(60) == 0
    assert sorted(e.name for e in (job.directory / "model").iterdir()) == ["checkpoints", name]
    assert final_report(agent)["results"][0]["url"].endswith(f"/model/{name}")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (PICKLING, "`save` wrote another format to m.safetensors"),
        (PICKLING.replace("path.write_bytes", "len"), "`save` was to write m.safetensors"),
        (
            AGGREGATOR.replace("aggregate()", "aggregate(algorithm=lambda _: {'w': [np.nan]})"),
            "holds NaN",
        ),
    ],
)
def test_a_result_that_is_wrong_or_missing_is_reported_as_a_failure(script, why, job, agent):
    target = job.directory / "m.safetensors"
    aggregator = job.aggregator(script, MODEL_URL=target, QUORUM=1, ROUND_DEADLINE=0.01)
    job.trainer(1)
    assert (aggregator.wait(60), target.exists()) == (1, False)
    [failure] = [each for each in agent.reports.queue if each["status"] != "running"]
    assert (failure["status"], why in failure["ownerInfo"]["message"]) == ("failed", True)
