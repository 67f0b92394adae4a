"""Real aggregator and trainer processes on loopback. A trainer adds its number to the weights."""

import json
import os
import pickle
import re
import subprocess
import sys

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
        self.directory, self.processes = directory, []
        [self.port] = free_ports(1)

    def start(self, name, script, *arguments, **variables):
        shared = {"AGG_IP": "127.0.0.1", "AGG_PORT": self.port, "OWNER_UID": "uid"}
        environment = os.environ | {k: str(v) for k, v in (shared | variables).items()}
        with (self.directory / f"{name}.log").open("a") as log:
            command = [sys.executable, "-c", script, *arguments]
            options = {"stdout": log, "stderr": log, "cwd": self.directory}
            self.processes.append(subprocess.Popen(command, env=environment, **options))
        return self.processes[-1]

    def aggregator(self, **variables):
        trainers = json.dumps({token_hash(f"token-{n}"): f"trainer-{n}" for n in (1, 5)})
        own = {"AGG_BIND_IP": "127.0.0.1", "AGG_BIND_PORT": self.port, "TRAINERS": trainers}
        own |= {"MODEL_URL": self.directory / "model", "TMPDIR": self.directory}
        return self.start("aggregator", AGGREGATOR, **own | variables)

    def trainer(self, number, **variables):
        """Number 1 has three samples and number 5 one, so a round of both adds 2."""
        (self.directory / f"{number}.txt").write_text("x\n" * (3 if number == 1 else 1))
        own = {"TRAIN_DATASET_URL": f"{number}.txt", "WORKER_TOKEN": f"token-{number}"}
        return self.start(
            str(number), TRAINER, str(number), TMPDIR=self.directory, **own | variables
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


def test_rounds_that_outrun_the_agent_are_all_reported(job, agent):
    agent.refusals += [503] * 3
    aggregator, _, _ = job.aggregator(exit_round=6), job.trainer(1), job.trainer(5)
    assert aggregator.wait(60) == 0
    rounds = [each["ownerInfo"]["currentRound"] for each in agent.reports.queue]
    assert rounds == [1, 2, 3, 4, 5, 6]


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
    message = agent.reports.get(timeout=60)["ownerInfo"]["message"]
    assert message.startswith("round 1 has no quorum; it waits for") and "trainer-5" in message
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
