"""The courier that takes a worker's reports to the agent."""

import os
import threading

import pytest

from trimtab.edge.worker import WorkerError
from trimtab.edge.worker.reporting import Courier, Report


def report(number):
    return Report("train", "running", {"number": number})


def stored(agent):
    return [each["ownerInfo"]["number"] for each in agent.reports.queue]


def test_each_report_arrives_once_and_in_order_though_one_is_under_way(agent, monkeypatch):
    under_way, released, reply = threading.Event(), threading.Event(), agent.reply

    def held_reply(*arguments):
        under_way.set()
        assert released.wait(60)
        reply(*arguments)

    monkeypatch.setattr(agent, "reply", held_reply)
    courier = Courier(keeps=20)
    for number in range(20):
        courier.take(report(number))
    assert under_way.wait(60)
    released.set()
    courier.finish(report(20))
    assert stored(agent) == list(range(21))


@pytest.mark.parametrize(("variable", "mark"), [("LC_SERVER", "/"), ("WORKER_NAME", ".")])
def test_the_token_that_ends_a_variable_stays_out_of_the_url(agent, setenv, variable, mark):
    setenv(**{variable: f"{os.environ[variable]}{mark}token{os.environ['WORKER_TOKEN']}"})
    report(0).send()
    assert agent.reports.get_nowait()["name"] == "pod"


def test_finishing_outlasts_an_agent_that_is_away(agent):
    agent.refusals += [503, 503]
    courier = Courier()
    courier.take(report(0))
    courier.finish(report(1))
    assert stored(agent) == [0, 1]


def test_finishing_fails_if_the_final_report_is_refused(agent):
    agent.refusals += [None, 400]
    courier = Courier()
    courier.take(report(0))
    with pytest.raises(WorkerError, match="refused a report"):
        courier.finish(report(1))
    assert stored(agent) == [0]
