import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from tests.edge.support import append, running
from tests.local.support import eventually
from trimtab.controller.controlplane.ports import free_ports
from trimtab.edge import worker
from trimtab.edge.worker import http, joint_inference


def test_it_imports_only_the_standard_library():
    script = """
import sys
before = set(sys.modules)
import trimtab.edge.worker
new = set(sys.modules) - before
print(*sorted(m for m in new if m.split(".")[0] not in sys.stdlib_module_names))
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "trimtab.edge.worker" in found.split()
    ours = ("trimtab.edge", "trimtab.jobtools")
    assert [m for m in found.split() if m != "trimtab" and not m.startswith(ours)] == []


def test_parameters_come_from_either_form_with_their_defaults_type(setenv):
    setenv(batch_size=32, RATE="0.5", empty="", PARAMETERS='[{"key": "a b", "value": "True"}]')
    assert worker.parameter("batch_size") == "32"
    assert (worker.parameter("batch_size", 1), worker.parameter("rate", 1.0)) == (32, 0.5)
    assert (worker.parameter("a b", False), worker.parameter("empty", 7)) == (True, 7)
    with pytest.raises(worker.WorkerError, match=r"rate is '0\.5', which is no int"):
        worker.parameter("rate", 1)


@pytest.fixture
def round_files(tmp_path, setenv):
    append(tmp_path / "base/model.txt", "base")
    append(tmp_path / "data.txt", "a 1\nb 2\n")
    setenv(DATA_PATH_PREFIX=tmp_path, MODEL_URL=tmp_path / "train/1", MODEL_FORMAT="text")
    setenv(BASE_MODEL_URL=tmp_path / "base/model.txt", TRAIN_DATASET_URL=tmp_path / "data.txt")
    return tmp_path


def save(model, path):
    path.write_text(model)


def test_a_round_is_trained_once_though_its_worker_restarts(round_files, agent):
    calls = []

    def fit(model, dataset):
        calls.append(model)
        return model + "".join(name for name, _ in dataset)

    agent.refusals += [401, 503]
    for _ in range(2):
        worker.train(fit, load=Path.read_text, save=save)
        results = agent.reports.get_nowait()["results"]
        assert results == [{"url": "/train/1/model.txt", "format": "text"}]
    assert (calls, (round_files / "train/1/model.txt").read_text()) == (["base"], "baseab")


def test_a_model_is_saved_in_several_formats_and_as_a_directory(round_files, agent):
    savers = {"m.pb": save, "m.ckpt": lambda model, path: append(path / "weights", model)}
    worker.train(lambda model, _: model, load=Path.read_text, save=savers)
    assert [each["format"] for each in agent.reports.get_nowait()["results"]] == ["pb", "ckpt"]
    assert (round_files / "train/1/m.ckpt/weights").read_text() == "base"


def test_mistakes_in_a_script_are_named(round_files, agent):
    with pytest.raises(worker.WorkerError, match="must return the model"):
        worker.train(lambda *_: None, load=Path.read_text, save=save)
    with pytest.raises(worker.WorkerError, match=r"was to write model\.txt, and did not"):
        worker.train(lambda *_: "", load=Path.read_text, save=lambda *_: None)
    with pytest.raises(worker.WorkerError, match="TEST_DATASET_URL is not set"):
        worker.evaluate(lambda *_: {}, load=Path.read_text)
    (round_files / "base/model.txt").unlink()
    with pytest.raises(worker.WorkerError, match=r"there is no model at /base/model\.txt"):
        worker.train(lambda *_: "", load=Path.read_text, save=save)
    assert agent.reports.empty()


def test_an_evaluation_reports_the_new_model_and_then_the_old(round_files, agent, setenv):
    append(round_files / "new", "longer")
    setenv(NEW_MODEL_URL=round_files / "new", OLD_MODEL_URL=round_files / "base/model.txt")
    setenv(TEST_DATASET_URL=round_files / "data.txt")

    def score(model, dataset):
        return {"size": np.float32(len(model)), "each": np.array([len(dataset), np.nan])}

    worker.evaluate(score, load=Path.read_text)
    metrics = [each["metrics"] for each in agent.reports.get_nowait()["results"]]
    assert metrics == [{"size": 6, "each": [2, None]}, {"size": 4, "each": [2, None]}]


SERVER = """
import sys
from trimtab.edge import worker
model = worker.ServedModel(lambda path: int(path.read_text()))
worker.serve(lambda x: [model.round, model.current / x], host="127.0.0.1", port=int(sys.argv[1]))
"""


def test_a_server_reloads_and_keeps_its_model_if_the_next_is_broken(tmp_path, agent, setenv):
    def offer(round, text):
        append(tmp_path / str(round), text)
        config = {"model_path": str(tmp_path / str(round)), "model_update_time": str(round)}
        append(tmp_path / "draft", json.dumps({"model_config": config}))
        (tmp_path / "draft").rename(tmp_path / "config")
        report = agent.reports.get(timeout=60)
        return report["status"], report["ownerInfo"]

    def ask(body):
        try:
            with http.request(("127.0.0.1", port), "POST", "/m/predict", body, timeout=60) as reply:
                return reply.status, json.load(reply)
        except ConnectionRefusedError:
            return None

    append(tmp_path / "first", "10")
    setenv(MODEL_URL=tmp_path / "first", MODEL_HOT_UPDATE_CONFIG=tmp_path / "config")
    setenv(MODEL_POLL_PERIOD_SECONDS=0.01)
    [port] = free_ports(1)
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)]) as server:
        try:
            assert agent.reports.get(timeout=60)["ownerInfo"] == {"round": 0}
            assert eventually(lambda: ask(b'{"data": 2}')) == (200, {"result": [0, 5]})
            assert offer(1, "30") == ("completed", {"round": 1})
            status, info = offer(2, "broken")
            assert (status, info["message"][:27]) == ("failed", "ValueError: invalid literal")
            assert ask(b'{"data": 2}') == (200, {"result": [1, 15]})
            chunked = HTTPConnection("127.0.0.1", port, timeout=60)
            with closing(chunked):
                chunked.request("POST", "/", iter([b'{"data"', b": 3}"]))
                assert json.load(chunked.getresponse()) == {"result": [1, 10]}
            assert [ask(body)[0] for body in (b"[]", b'{"data": 0}')] == [400, 500]
        finally:
            server.terminate()
    assert server.returncode == 0


class Cloud(http.Handler):
    def do_POST(self):
        data = json.loads(self.rfile.read(self.body_size))["data"]
        self.reply(*((500, {"error": "bad"}) if data == "poison" else (200, {"result": "cloud"})))


@pytest.fixture
def infer(setenv, agent, monkeypatch):
    """Makes a joint inference whose inputs are hard unless they are `easy`."""
    agent.at_exit = []
    monkeypatch.setattr(joint_inference.atexit, "register", agent.at_exit.append)

    def make(port, **options):
        setenv(BIG_MODEL_IP="127.0.0.1", BIG_MODEL_PORT=port, LC_PERIOD=10**6)
        return worker.JointInference("edge {}".format, miner=lambda x: "easy" not in x, **options)

    return make


@pytest.mark.parametrize("mode", ["inference-then-mining", "mining-then-inference"])
def test_hard_inputs_go_to_the_cloud_and_each_counts_once(infer, agent, setenv, mode):
    setenv(MINING_MODE=mode)
    with running(http.Server("127.0.0.1", 0, Cloud)) as port:
        ask = infer(port, timeout=60)
        answers = [ask(each) for each in ("easy", "poison", "hard")]
    assert answers == [
        worker.Answer("edge easy", False, False, "edge easy"),
        worker.Answer("edge poison", True, False, "edge poison"),
        worker.Answer("cloud", True, True, "edge hard" if mode[0] == "i" else None),
    ]
    assert ask("hard").result == "edge hard"
    agent.at_exit[0]()
    counts = agent.reports.get_nowait()["ownerInfo"]
    del counts["startTime"]
    assert "Connection refused" in counts.pop("cloudError")
    assert counts == {"inferenceNumber": 4, "hardExampleNumber": 3, "cloudFailureNumber": 2}


def test_the_clouds_error_and_an_input_that_cannot_be_sent_are_reported(infer, agent):
    with running(http.Server("127.0.0.1", 0, Cloud)) as port:
        ask = infer(port, timeout=60)
        for data, error in (("poison", "it answered 500: bad"), ({1}, "a set cannot be sent")):
            assert ask(data).result == f"edge {data}"
            agent.at_exit[0]()
            assert agent.reports.get_nowait()["ownerInfo"]["cloudError"].startswith(error)


def test_bytes_reach_the_cloud_and_come_back(infer):
    [port] = free_ports(1)
    serve = f"worker.serve(lambda data: [data], host='127.0.0.1', port={port})"
    script = f"from trimtab.edge import worker; {serve}"
    with subprocess.Popen([sys.executable, "-c", script]) as cloud:
        try:
            ask = infer(port, timeout=60)
            eventually(lambda: ask("hard").from_cloud)
            for data in (b"\xff\xd8", {"image": [b""], "a": 1}, {"$base64": "plain"}):
                assert ask(data).result == [data]
        finally:
            cloud.terminate()


def test_a_silent_cloud_is_given_up_on_and_left_alone_for_a_while(infer, monkeypatch):
    monkeypatch.setattr(joint_inference.time, "monotonic", lambda: 0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ask = infer(silent.getsockname()[1], timeout=0.2)
        assert [ask("hard").result for _ in range(3)] == ["edge hard"] * 3
        silent.accept()[0].close()
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_name_look_up_that_hangs_is_given_up_on_too(infer, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: released.wait() and [])
    assert infer(1, timeout=0.05)("hard").result == "edge hard"
    released.set()


def by_rows(model, dataset):
    return str(sum(float(row[0]) for row in dataset))


def at_once(model, dataset):
    return str(np.array(list(dataset), dtype=float).sum())


def by_path(model, dataset):
    rows = np.loadtxt(dataset.path)
    if len(rows) < 6:
        raise ValueError("too few classes")
    return str(rows.sum())


@pytest.mark.parametrize(
    ("fit", "bad"),
    [
        (by_rows, {7: "oops"}),
        (by_rows, {1: "oops", 20: "?", 40: "x"}),
        (at_once, {1: "1 2"}),
        (at_once, {39: "oops", 11: "1 2"}),
        (by_path, {23: "oops"}),
    ],
)
def test_training_gets_past_corrupt_samples_and_names_them(fit, bad, round_files, agent):
    (round_files / "data.txt").write_text("".join(f"{bad.get(n, n)}\n" for n in range(1, 41)))
    for _ in range(2):
        worker.train(fit, load=Path.read_text, save=save)
        told = agent.reports.get_nowait()["ownerInfo"]["message"]
        assert set(map(int, re.findall(r"sample (\d+) \(ValueError", told))) == set(bad)
    assert float((round_files / "train/1/model.txt").read_text()) == 820 - sum(bad)


@pytest.mark.parametrize(
    "fails", [lambda rows: True, *(lambda r, n=n: len(r) > n for n in (8, 20))]
)
def test_a_fault_that_no_sample_causes_leaves_none_out(fails, round_files, agent):
    def fit(model, dataset):
        if fails(list(dataset)):
            raise RuntimeError("out of memory")
        return model

    (round_files / "data.txt").write_text("1\n" * 40)
    with pytest.raises(RuntimeError, match="out of memory"):
        worker.train(fit, load=Path.read_text, save=save)
    assert agent.reports.empty()


def test_too_many_corrupt_samples_fail_the_training(round_files, agent):
    (round_files / "data.txt").write_text("x\n" * 11 + "1\n" * 100)
    with pytest.raises(ValueError, match="could not convert"):
        worker.train(by_rows, load=Path.read_text, save=save)


def test_both_models_are_scored_without_a_corrupt_sample(round_files, agent, setenv):
    (round_files / "data.txt").write_text("1\noops\n2\n3\n")
    base = round_files / "base/model.txt"
    setenv(NEW_MODEL_URL=base, OLD_MODEL_URL=base, TEST_DATASET_URL=round_files / "data.txt")
    worker.evaluate(lambda *given: {"sum": float(by_rows(*given))}, load=Path.read_text)
    report = agent.reports.get_nowait()
    assert [each["metrics"] for each in report["results"]] == [{"sum": 6}] * 2
    assert "sample 2 (ValueError: could not convert" in report["ownerInfo"]["message"]
