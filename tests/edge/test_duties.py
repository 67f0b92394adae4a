import json
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.edge.support import NOON, append, numbered, numbers_in, site_in, web_server
from trimtab.apis.edge.rounds import Batch
from trimtab.apis.edge.triggers import Trigger
from trimtab.edge import protocol
from trimtab.edge.agent.duties import perform
from trimtab.edge.protocol import Assignment, Location, Owner
from trimtab.jobtools.storage.host import HostPlace

OWNER = Owner(api_version="sedna.io/v1alpha1", kind="Dataset", namespace="a", name="b", uid="1")
NIGHT = {"start": "22:00", "end": "23:00"}


@pytest.fixture
def site(tmp_path):
    site = site_in(tmp_path, OWNER, Assignment())
    with closing(site.database):
        yield site


@pytest.fixture
def data(site):
    return site.host.mount / "data"


def count(site, url="/data/set.txt"):
    return perform(protocol.CountSamples(dataset=Location(url=url), format="txt"), site).report


def prepare(site, trained=(), url="/data/set.txt", format="txt", **trigger):
    duty = protocol.PrepareRound(
        dataset=Location(url=url),
        format=format,
        train_prob=0.8,
        trigger=Trigger.from_dict(trigger),
        trained=[Batch.from_dict(each.report.details["batch"]) for each in trained],
        train_data=Location(url="/data/train/data"),
        eval_data=Location(url="/data/eval/data"),
    )
    return perform(duty, site)


def deploy(site, new=0.9, round=1, **timer):
    condition = {"metric": "accuracy_delta", "operator": ">", "threshold": 0.1}
    swap = protocol.Swap(source=Location(url="/data/new"), target=Location(url="/data/model"))
    duty = protocol.DeployModel(
        round=round,
        trigger=Trigger.from_dict({"condition": condition, **timer}),
        new_metrics={"accuracy": new},
        old_metrics={"accuracy": 0.5},
        swaps=[swap],
    )
    return perform(duty, site).report


def test_a_count_follows_appends_truncation_and_replacement(site, data):
    assert count(site).message == "/data/set.txt: No such file or directory"
    append(data / "set.txt", "a\nb\nhalf")
    assert count(site).message.startswith("2 samples; one more is counted once its line is ended")
    append(data / "set.txt", " a line\n")
    assert count(site).details == {"numberOfSamples": 3}
    for text, samples in (("x\n", 1), ("one long line in its place\n", 1), ("", 0)):
        (data / "set.txt").write_text(text)
        assert count(site).message == f"{samples} samples"


def test_an_unended_row_counts_once_when_the_file_rests_and_odd_rows_are_named(site, data):
    def counted(seconds):
        duty = protocol.CountSamples(dataset=Location(url="/data/set.csv"), format="csv")
        return perform(
            duty, replace(site, now=lambda: NOON + timedelta(seconds=seconds))
        ).report.message

    append(data / "set.csv", "a,b\n1,2\n3,4")
    assert [counted(each).split(";")[0] for each in (0, 9, 10)] == ["1 samples"] * 2 + ["2 samples"]
    append(data / "set.csv", "5\n6,7\n8")
    assert counted(11).startswith("3 samples; one more")
    assert (
        counted(30)
        == "3 samples; the last row is not counted, as it lacks a field or a closing quote"
    )
    (data / "set.csv").write_text("Sales\na,b\n1,2\n# checked\n3,4\nTotal,6\n")
    told = (
        "3 samples; left out above the header: 1; left out as comments: 1; "
        "counted, though they look like a total or a comment: 1"
    )
    assert [counted(31), counted(50)] == [told, told]
    (data / "set.csv").write_text("a,b\nkg,cm\n1,2\n3,4\n")
    assert counted(51).endswith("though it looks like a second header")


def test_a_later_count_reads_only_what_was_appended(site, data):
    append(data / "set.txt", numbered(0, 200_000))
    sent = []
    with web_server(data, sent=sent) as url:
        assert count(site, f"{url}/set.txt").details == {"numberOfSamples": 200_000}
        assert sum(sent) > 1_000_000
        sent.clear()
        append(data / "set.txt", numbered(0, 10))
        assert count(site, f"{url}/set.txt").details == {"numberOfSamples": 200_010}
    assert sum(sent) < 20_000


def test_lines_that_come_one_at_a_time_reach_the_trigger(site, data):
    condition = {"metric": "num_of_samples", "operator": ">=", "threshold": 8}
    for number in range(8):
        append(data / "set.txt", numbered(number, number + 1))
        report, again_in = prepare(site, condition=condition, checkPeriodSeconds=7)
        assert (report.outcome, again_in) == ("waiting", 7)
    assert report.message == "num_of_samples is 7, and the trigger needs >= 8"
    append(data / "set.txt", numbered(8, 10))
    assert prepare(site, condition=condition).report.message == "8 new samples to train on"


def test_each_round_trains_on_new_samples_and_evaluates_on_all_held_out(site, data):
    rounds, trained = [], []
    for start, stop in ((0, 13), (13, 5000), (5000, 5010)):
        append(data / "set.txt", numbered(start, stop))
        rounds.append(prepare(site, rounds))
        trained += numbers_in(data / "train/data")
        assert sorted(trained + numbers_in(data / "eval/data")) == list(range(stop))
    assert prepare(site, rounds).report.message == "there is no new sample to train on"


def test_a_replaced_file_is_all_new(site, data):
    append(data / "set.txt", numbered(0, 10))
    first = prepare(site)
    (data / "set.txt").write_text(numbered(100, 120))
    assert "was replaced" in prepare(site, [first]).report.message
    found = numbers_in(data / "train/data") + numbers_in(data / "eval/data")
    assert sorted(found) == list(range(100, 120))


def test_training_waits_for_its_window_and_for_something_to_evaluate_on(site, data):
    append(data / "set.txt", numbered(0, 1))
    assert prepare(site).report.message == "no sample has been held out for evaluation yet"
    append(data / "set.txt", numbered(1, 10))
    report, again_in = prepare(site, timer=NIGHT, checkPeriodSeconds=86400)
    assert (report.message, again_in) == ("training waits for 22:00 to 23:00 UTC", 10 * 3600)
    night = replace(site, now=lambda: NOON + timedelta(hours=10))
    assert prepare(night, timer=NIGHT).report.outcome == "completed"


def test_a_remote_csv_round_keeps_its_header_and_lists_its_files(site, data):
    append(data / "images/set.csv", "\ufeffimage,score\r\n" + "a b.jpg,0.5\r\n" * 5)
    with web_server(data) as url:
        prepare(site, url=f"{url}/images/set.csv?signature=secret", format="csv")
    assert (data / "eval/data").read_bytes() == b"image,score\na b.jpg,0.5\n"
    assert (data / "eval/dataIndex.txt").read_text() == f"{url}/images\na b.jpg\n"


@pytest.fixture
def models(data):
    append(data / "model", "the old and longer model")
    append(data / "new", "new")
    return lambda: [file.read_text() for file in sorted(data.glob("model*"))]


def test_a_deploy_keeps_the_previous_model_however_often_it_runs(site, models):
    for _ in range(2):
        assert deploy(site).reason == "Swapped"
        assert models() == ["new", "the old and longer model"]
    for _ in range(2):
        perform(protocol.RestoreModel(targets=[Location(url="/data/model")]), site)
        assert models()[0] == "the old and longer model"


def test_a_deploy_that_was_cut_short_is_carried_through(site, models, monkeypatch):
    take = HostPlace.take

    def fail_on_the_model(self, source):
        if self.url == "/data/model":
            raise OSError(28, "No space left on device", self.url)
        take(self, source)

    with monkeypatch.context() as patch:
        patch.setattr(HostPlace, "take", fail_on_the_model)
        assert deploy(site).message == "/data/model: No space left on device"
    assert models()[0] == "the old and longer model"
    assert deploy(site, timer=NIGHT).reason == "Swapped"
    assert models() == ["new", "the old and longer model"]


def test_each_reason_not_to_deploy_is_its_own(site, data, models):
    skipped = deploy(site, new=0.4)
    assert (
        skipped.message == "accuracy_delta is -0.1 (from 0.5 to 0.4), and the trigger needs > 0.1"
    )
    reports = [skipped, deploy(site, new="high"), deploy(site, timer=NIGHT)]
    (data / "new").unlink()
    assert [(each.outcome, each.reason) for each in (*reports, deploy(site))] == [
        ("completed", "NotDeployed"),
        ("failed", "UnusableMetrics"),
        ("waiting", "WindowClosed"),
        ("failed", "ModelMissing"),
    ]
    assert models() == ["the old and longer model"]


def test_hot_updates_keep_two_models(site, models):
    for round in (0, 1, 2, 5):
        perform(protocol.PublishModel(round=round, model=Location(url="/data/new")), site)
    assert site.hot_updates.files() == ["2/new", "5/new", "model_config.json"]
    config = json.loads((site.host.mount / "hot/model_config.json").read_text())["model_config"]
    assert config == {"model_path": "/model-hot-update/5/new", "model_update_time": "5"}


def test_an_expiry_counts_from_when_it_was_first_seen(site):
    duty = protocol.Expire(id="a", about="deploy-1", seconds=60)
    assert perform(duty, site) == (None, 60)
    later = replace(site, now=lambda: NOON + timedelta(seconds=60))
    assert perform(duty, later).report.outcome == "failed"
