"""The worker library of lifelong jobs. A model is the list of values that it has seen."""

import json

import pytest

from tests.edge.support import append, downloaded
from trimtab.edge.worker import WorkerError, lifelong


def load(path):
    return json.loads(path.read_text())


def save(model, path):
    path.write_text(json.dumps(model))


def fit(model, dataset):
    return (model or []) + [int(value) for _, value in dataset]


def mean(model, _):
    return sum(model) / len(model)


class Job:
    """Gives each stage what the manager would."""

    def __init__(self, directory, setenv, agent):
        self.directory, self.setenv, self.agent, self.round = directory, setenv, agent, 0
        setenv(KNOWLEDGE_URL="", SERVED_KNOWLEDGE_URL="")

    def train(self, text, name="data.txt", **options):
        self.round += 1
        self.setenv(MODEL_ROUND=self.round)
        options = {"task_of": lambda fields: fields[0], "load": load, "save": save} | options
        with_fit = options.pop("fit", fit)
        return self.run("train", name, text, lambda: lifelong.train(with_fit, **options))

    def evaluate(self, text, score=mean, **options):
        options |= {"task_of": lambda fields: fields[0], "load": load}
        info = self.run("eval", "data.txt", text, lambda: lifelong.evaluate(score, **options))
        self.setenv(SERVED_KNOWLEDGE_URL=self.directory / f"eval/{self.round}")
        return info["isChanged"], {each["name"]: each["message"] for each in info["tasks"]}

    def run(self, stage, name, text, work):
        output = self.directory / f"{stage}/{self.round}"
        append(data := self.directory / f"data/{stage}/{self.round}/{name}", text)
        self.setenv(OUTPUT_URL=output, TRAIN_DATASET_URL=data, TEST_DATASET_URL=data)
        self.setenv(DATASET_FORMAT=data.suffix[1:])
        work()
        self.setenv(KNOWLEDGE_URL=output)
        self.report = self.agent.reports.get_nowait()
        return self.report["ownerInfo"]


@pytest.fixture
def job(tmp_path, setenv, agent):
    return Job(tmp_path, setenv, agent)


def test_each_task_has_its_own_model_and_only_a_worse_one_is_kept_out(job, tmp_path):
    job.train("a 4\nb 4\nc 4\nd 4\n")
    assert job.evaluate("a 0\n") == (True, dict.fromkeys("abcd", "learned"))
    first = downloaded(tmp_path / "eval/1")
    job.train("a 8\nb 0\nc 8\n../e 1\n")
    assert job.evaluate("a 0\nb 0\nd 0\nunknown 0\n")[1] == {
        "a": "replaced, as the new model scores 6 against 4",
        "b": "kept, as the new model scores 2 against 4",
        "c": "kept, as no held-out sample can judge the new model",
        "d": "",
        "../e": "learned",
    }
    assert job.report["results"][0]["metrics"] == {"a": 6, "b": 4, "d": 4}
    described = job.report["ownerInfo"]["tasks"]
    assert [(each["round"], each["samples"]) for each in described[:2]] == [(2, 2), (1, 1)]
    assert lifelong.served(load) == {"a": [4, 8], "b": [4], "c": [4], "d": [4], "../e": [1]}
    assert downloaded(tmp_path / "eval/1") == first


@pytest.mark.parametrize(
    ("score", "minimize", "is_changed"),
    [
        (mean, True, False),
        (lambda model, _: -len(model), True, True),
        (lambda *_: 1, False, True),
        (lambda model, _: float("nan") if model[1:] else 0, False, False),
        (lambda model, _: 0 if model[1:] else float("nan"), False, True),
    ],
)
def test_what_counts_as_worse(job, score, minimize, is_changed):
    job.train("a 4\n")
    job.evaluate("a 0\n")
    job.train("a 8\n")
    assert job.evaluate("a 0\n", score, minimize=minimize)[0] == is_changed


def test_a_task_whose_evaluation_never_ended_is_judged_in_the_next_round(job):
    job.train("a 1\n")
    job.train("b 2\n")
    assert job.evaluate("b 0\n") == (True, {"a": "learned", "b": "learned"})


def test_a_model_may_be_a_directory_and_a_tasks_samples_keep_their_header(job):
    def save_both(model, path):
        append(path / "columns", " ".join(model))
        append(path / "name", path.name)

    options = {"fit": lambda _, dataset: dataset.columns, "save": save_both, "file_name": "m.keras"}
    job.train('place,value\n"a,b",1\nc,2\n', "data.csv", **options)
    job.setenv(SERVED_KNOWLEDGE_URL=job.directory / "train/1")
    files = {"columns": b"place value", "name": b"m.keras"}
    assert lifelong.served(downloaded) == {"a,b": files, "c": files}


def test_a_corrupt_sample_is_left_out(job):
    info = job.train("a 1\n" * 20 + "a oops\n" + "b 1\n" * 20)
    assert "sample 21 (ValueError" in info["message"]
    assert job.evaluate("a 0\n")[1] == {"a": "learned", "b": "learned"}


@pytest.mark.parametrize(
    ("text", "options", "problem"),
    [
        ("a 1\n", {"fit": lambda *_: None}, "must return the model"),
        ("a 1\n", {"save": lambda *_: None}, "`save` was to write model"),
        ("a 1\n", {"task_of": len}, "must return a text of 1 to 63 bytes, not 2"),
        ("".join(f"{n} 1\n" for n in range(251)), {}, "251 tasks, and a job may have 250"),
    ],
    ids=["fit", "save", "task_of", "tasks"],
)
def test_a_mistake_in_the_script_is_named(job, text, options, problem):
    with pytest.raises(WorkerError, match=problem):
        job.train(text, **options)


def test_metrics_by_name_and_a_later_format_are_refused(job):
    job.train("a 1\n")
    with pytest.raises(WorkerError, match="must return one number"):
        job.evaluate("a 0\n", lambda *_: {"accuracy": 1})
    (job.directory / "train/1/index.json").write_text('{"version": 2}')
    with pytest.raises(WorkerError, match="has version 2"):
        job.evaluate("a 0\n")
