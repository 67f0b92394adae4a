"""Workers with the last release's library, beside today's. It needs the git history."""

import pytest

from tests.edge.test_federated import TRAINER, final_report, job  # noqa: F401
from tests.local.support import eventually
from tests.released import released  # noqa: F401

pytestmark = pytest.mark.slow

EVALUATING = TRAINER.replace("initial=", "evaluate=lambda w, _: {'w': w['w'][0]}, initial=")


def test_a_released_trainer_trains_while_a_new_one_also_evaluates(job, agent, released):  # noqa: F811
    processes = job.aggregator(), job.trainer(1, **released), job.trainer(5, EVALUATING)
    assert [each.wait(60) for each in processes] == [0, 0, 0]
    assert (job.printed(1, "fit"), job.printed(1, "final")) == ([0, 2, 4], [6])
    report = final_report(agent)
    assert (report["results"][0]["metrics"], report["ownerInfo"]["problems"]) == ({"w": 6}, {})


def test_a_new_trainer_serves_a_released_aggregator(job, released):  # noqa: F811
    configured = TRAINER.replace("fit(weights, dataset)", "fit(weights, dataset, config)")
    processes = job.aggregator(**released), job.trainer(1, configured), job.trainer(5, EVALUATING)
    assert [each.wait(60) for each in processes] == [0, 0, 0]
    assert job.result() == [6, 6] == job.printed(1, "final") + job.printed(5, "final")


@pytest.mark.parametrize("is_upgrade", [True, False])
def test_either_aggregator_resumes_the_others_checkpoint(is_upgrade, job, released):  # noqa: F811
    first, second = (released, {}) if is_upgrade else ({}, released)
    aggregator = job.aggregator(**first)
    trainers = job.trainer(1, **released), job.trainer(5, PAUSE_AT=2.0)
    eventually(lambda: job.printed(1, "fit") == job.printed(5, "fit") == [0, 2])
    aggregator.kill()
    aggregator.wait()
    (job.directory / "go").touch()
    assert [each.wait(60) for each in (job.aggregator(**second), *trainers)] == [0, 0, 0]
    assert "going on from the checkpoint of round 1" in job.log("aggregator")
    assert (job.result(), job.printed(1, "fit")) == ([6, 6], [0, 2, 4])
