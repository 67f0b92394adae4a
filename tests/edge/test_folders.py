"""Datasets that are folders, as the agent, a worker and its init container see them."""

import csv

import pytest

from tests.edge.support import append, downloaded
from tests.edge.test_duties import data, site  # noqa: F401
from trimtab.apis.edge.rounds import Batch
from trimtab.apis.edge.triggers import Trigger
from trimtab.edge import fetch, protocol, worker
from trimtab.edge.agent.duties import perform
from trimtab.edge.protocol import Location
from trimtab.jobtools.storage import place_at

SAMPLES = ["cat/a.jpg", "cat/deep/b.JPEG", 'dog, big/"c" d.png', "#7/é.webp", "total/e;f.png"]
LITTER = [".DS_Store", "cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", ".git/x/y.png"]
LEFT_OUT = ["README.md", "cat/labels.txt", "cat/two\nlines.png"]
FOLDER = Location(url="/data/pets")


@pytest.fixture
def pets(data):  # noqa: F811
    return data / "pets"


def add(folder, *names):
    for name in names:
        append(folder / name, name)


def count(site):  # noqa: F811
    return perform(protocol.CountSamples(dataset=FOLDER, format="Folder"), site).report


class Rounds:
    def __init__(self, site):  # noqa: F811
        self.site, self.trained = site, []

    def next(self, *, succeeds=True):
        """The files to train on and those held out, or else why the round waits."""
        duty = protocol.PrepareRound(
            dataset=FOLDER,
            format="folder",
            train_prob=0.8,
            trigger=Trigger(),
            trained=self.trained,
            train_data=Location(url="/data/out/train.csv"),
            eval_data=Location(url="/data/out/eval.csv"),
            ledger=Location(url="/data/out/samples.csv"),
        )
        self.report = perform(duty, self.site).report
        if self.report.outcome != "completed":
            return self.report.message
        self.trained += [Batch.from_dict(self.report.details["batch"])] * succeeds
        return [self._files(each) for each in ("train", "eval")]

    def _files(self, name):
        with (self.site.host.mount / f"data/out/{name}.csv").open() as file:
            rows = list(csv.DictReader(file))
        assert all(each["file"].split("/")[1] == each["label"] for each in rows)
        return [each["file"].removeprefix("pets/") for each in rows]


def test_the_status_counts_the_samples_and_names_what_it_leaves_out(site, pets):  # noqa: F811
    assert count(site).reason == "FileNotFound"
    add(pets, *SAMPLES, *LITTER, *LEFT_OUT, "_unlabelled/g.png")
    assert count(site).details == {"numberOfSamples": 5}
    assert count(site).message == (
        "5 samples; classes: 4; waiting in _unlabelled for a label: 1; "
        f"left out, as no sample of a class: 3, such as {LEFT_OUT}"
    )


def test_a_file_is_no_folder(site, pets):  # noqa: F811
    append(pets, "text")
    assert count(site).message == "/data/pets: it is a file, but the Dataset's format is folder"
    with pytest.raises(worker.WorkerError, match="it is a file"):
        len(worker.Dataset(pets, "folder"))


def test_a_worker_and_its_init_container_take_the_same_samples(pets, tmp_path):
    add(pets, *SAMPLES, *LITTER, *LEFT_OUT)
    fetch.fetch_dataset(place_at(str(pets)), copy := tmp_path / "downloads/pets", "folder")
    assert sorted(downloaded(copy)) == sorted(SAMPLES)
    for dataset in (worker.Dataset(each, "folder") for each in (pets, copy)):
        read = {dataset.file(name).read_text(): label for name, label in dataset}
        assert (read, len(dataset)) == ({each: each.split("/")[0] for each in SAMPLES}, 5)


def test_each_file_is_used_once_wherever_it_sorts_and_the_classes_are_mixed(site, pets):  # noqa: F811
    rounds, first = Rounds(site), [f"{label}/m{n}.png" for label in "bc" for n in range(20)]
    add(pets, *first, *SAMPLES)
    train, held = rounds.next()
    assert (sorted(train + held), len(held)) == (sorted(first + SAMPLES), 9)
    assert {"b", "c"} <= {each[0] for each in train[:10]}
    assert rounds.next() == "there is no new sample to train on"
    add(pets, *(second := [f"{label}/a{n}.png" for label in "ab" for n in range(5)]))
    train, all_held = rounds.next()
    assert all_held[:9] == held and sorted(train + all_held[9:]) == second


def test_a_moved_file_is_a_new_sample_and_a_deleted_one_is_none(site, pets):  # noqa: F811
    rounds = Rounds(site)
    add(pets, *(f"a/{n}.png" for n in range(10)), *(f"_unlabelled/{n}.png" for n in range(5)))
    _, (deleted, relabelled) = rounds.next()
    (pets / deleted).unlink()
    (pets / "_unlabelled").rename(pets / "b")
    (pets / relabelled).rename(pets / "b/moved.png")
    rounds.next(succeeds=False)
    (pets / "b/0.png").unlink()
    train, held = rounds.next()
    assert sorted(train + held) == ["b/1.png", "b/2.png", "b/3.png", "b/4.png", "b/moved.png"]
    assert rounds.report.message == "4 new samples to train on"


def test_a_lost_ledger_makes_all_samples_new_and_says_so(site, pets, data):  # noqa: F811
    rounds = Rounds(site)
    add(pets, *(f"a/{n}.png" for n in range(10)))
    rounds.next()
    (data / "out/samples.csv").unlink()
    add(pets, *(f"a/{n}.png" for n in range(10, 15)))
    assert sum(map(len, rounds.next())) == 15
    assert rounds.report.message.endswith("samples was replaced, so all of it is new")
