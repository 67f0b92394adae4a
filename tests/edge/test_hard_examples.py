import json
import re

import numpy as np
import pytest

from tests.edge.support import running
from tests.edge.test_worker import Cloud, infer  # noqa: F401
from trimtab.edge import worker
from trimtab.edge.worker import hard_examples, http
from trimtab.edge.worker.hard_examples import Keeper, job_keeper

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def folder(tmp_path, setenv, agent):
    setenv(HARD_EXAMPLES_URL=tmp_path / "hard")
    job_keeper.cache_clear()
    yield tmp_path / "hard"
    job_keeper.cache_clear()


def kept(folder, keeper=None):
    """Each file's class, the end of its name and its content, oldest first."""
    (keeper or job_keeper()).flush()
    files = sorted(folder.glob("*/*"), key=lambda each: each.name)
    return [(e.parent.name, e.name.partition(".")[2], e.read_bytes()) for e in files]


def problem(agent, pattern):
    while not re.search(pattern, told := agent.reports.get(timeout=60)["ownerInfo"]["keepError"]):
        pass
    return told


def test_examples_become_a_dataset_and_say_that_a_model_labelled_them(folder):
    worker.keep_example(np.array([1, 2]), np.int64(7))
    worker.keep_example(PNG)
    worker.keep_example(b"raw", "big cat")
    assert kept(folder) == [
        ("7", "model-labelled.json", b"[1, 2]"),
        ("_unlabelled", "png", PNG),
        ("big cat", "model-labelled.bin", b"raw"),
    ]
    dataset = worker.Dataset(folder, "folder")
    samples = {label: dataset.file(name).read_bytes() for name, label in dataset}
    assert (samples, dataset.columns) == ({"7": b"[1, 2]", "big cat": b"raw"}, ["file", "label"])


def test_a_repeated_example_is_kept_once_and_gets_a_late_label(folder):
    for label in (None, None, "a", "b", None):
        worker.keep_example(1, label)
    assert kept(folder) == [("a", "model-labelled.json", b"1")]
    (restarted := Keeper()).keep(1)
    assert len(kept(folder, restarted)) == 1


@pytest.mark.parametrize("limit", [{"HARD_EXAMPLES_COUNT": 3}, {"HARD_EXAMPLES_BYTES": 7}], ids=str)
def test_the_oldest_go_also_after_a_restart_but_none_that_somebody_labelled(folder, setenv, limit):
    setenv(**limit)
    for number in range(10, 15):
        worker.keep_example(number, None if number % 2 else "model")
    assert [each[2] for each in kept(folder)] == [b"12", b"13", b"14"]
    [waiting] = folder.glob("_unlabelled/*")
    waiting.rename(folder / "model" / waiting.name)
    (folder / "model/own.json").write_text("0")
    restarted = Keeper()
    for number in range(15, 20):
        restarted.keep(number)
    assert [each[2] for each in kept(folder, restarted)] == [b"13", b"17", b"18", b"19", b"0"]


@pytest.mark.parametrize(
    "label", ["../up", "a/b", ".hidden", "", "_unlabelled", 0.5, [1], "x" * 300]
)
def test_a_label_that_is_no_folders_name_is_reported(folder, agent, label):
    worker.keep_example(1, label)
    assert problem(agent, "the label") and kept(folder.parent) == []


def test_a_folder_that_cannot_be_written_is_reported_until_it_can(folder, agent):
    folder.write_text("a file is in the way")
    worker.keep_example(1)
    assert problem(agent, ".") == f"{folder}: Not a directory"
    folder.unlink()
    worker.keep_example(2)
    assert problem(agent, "^$") == "" and len(kept(folder)) == 1


def test_only_so_much_waits_for_a_slow_disk(folder, agent, monkeypatch):
    monkeypatch.setattr(hard_examples, "_MOST_WAITING_BYTES", 2)
    with job_keeper()._changed:
        for number in range(10):
            worker.keep_example(number)
        assert problem(agent, "faster")
    assert len(kept(folder)) == 3


def test_without_a_folder_nothing_is_kept(folder, monkeypatch):
    monkeypatch.delenv("HARD_EXAMPLES_URL")
    worker.keep_example(1)
    assert job_keeper() is None and not folder.exists()


def test_joint_inference_keeps_hard_inputs_with_the_clouds_label(folder, infer):  # noqa: F811
    with running(http.Server("127.0.0.1", 0, Cloud)) as port:
        ask = infer(port, timeout=60, label=str.upper)
        assert [ask(each).from_cloud for each in ("easy", "poison", "hard")] == [False, False, True]
    assert [(label, json.loads(data)) for label, _, data in kept(folder)] == [
        ("_unlabelled", "poison"),
        ("CLOUD", "hard"),
    ]


def test_a_mistake_in_label_costs_no_answer(folder, infer, agent):  # noqa: F811
    with running(http.Server("127.0.0.1", 0, Cloud)) as port:
        assert infer(port, timeout=60, label=int)("hard").result == "cloud"
    assert problem(agent, "`label` raised ValueError")
