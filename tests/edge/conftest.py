import json
import queue

import pytest

from tests.edge.support import running
from trimtab.edge.worker import http
from trimtab.edge.worker.reporting import Courier


@pytest.fixture
def setenv(monkeypatch):
    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return setenv


@pytest.fixture
def agent(setenv, monkeypatch):
    """Stands in for the node's agent. It gives each of `refusals`, and then takes reports."""

    class Agent(http.Handler):
        refusals = []
        reports = queue.Queue()

        def do_POST(self):
            body = json.loads(self.rfile.read(self.body_size))
            assert self.path == "/sedna/workers/pod/info"
            assert self.headers["Authorization"] == "Bearer token"
            if not (status := self.refusals.pop(0) if self.refusals else None):
                self.reports.put(body)
            self.reply(status or 200, {})

    def noting(courier, report):
        couriers.add(courier)
        take(courier, report)

    couriers, take = set(), Courier.take
    monkeypatch.setattr(Courier, "take", noting)
    with running(http.Server("127.0.0.1", 0, Agent)) as port:
        setenv(LC_SERVER=f"http://127.0.0.1:{port}", WORKER_NAME="pod", WORKER_TOKEN="token")
        setenv(NAMESPACE="default", OWNER_NAME="job", OWNER_KIND="kind")
        yield Agent
        # A report that still waits would go to the agent of a later test.
        for each in couriers:
            with each._sending, each._lock:
                each._waiting.clear()
