"""The agent's database, and the endpoint that fills its outbox."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

from tests.controller.support import eventually, free_address
from trimtab.controller.listening import listening
from trimtab.edge.agent.database import Database
from trimtab.edge.agent.endpoint import worker_routes
from trimtab.edge.agent.models import PUBLISHED
from trimtab.edge.protocol import Assignment, Owner, Report
from trimtab.edge.tokens import token_hash

KIND = "IncrementalLearningJob"
OWNER = Owner(api_version="sedna.io/v1alpha1", kind=KIND, namespace="default", name="job", uid="1")
TOKEN = "0123456789abcdef" * 4
BODY = {
    "name": "train-worker-x1y2z",
    "namespace": "default",
    "ownerName": "job",
    "ownerKind": "incrementallearningjob",
    "kind": "train",
    "status": "Completed",
    "ownerInfo": None,
    "results": [{"format": "pb", "url": "/out/train/1/m.pb", "metrics": None, "classes": None}],
}


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "agent.db")) as database:
        database.assign(OWNER, Assignment(workers={"train-1": token_hash(TOKEN)}))
        yield database


@pytest.fixture
async def post(database):
    address = free_address()

    async def post(body=BODY, token=TOKEN, project="sedna", name=BODY["name"]):
        url = f"http://{address}/{project}/workers/{name}/info"
        content = {"data": body} if isinstance(body, bytes) else {"json": body}
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.request("POST", url, headers=headers, **content) as reply:
            answer = await reply.json()
        assert answer["Status"] == reply.status
        return reply.status, answer["Message"]

    post.problem = lambda: ""
    routes = worker_routes(lambda: database, lambda: None, lambda: post.problem())
    async with listening("workers", address, routes):
        yield post


@pytest.mark.parametrize("project", ["sedna", "neptune"])
async def test_a_report_is_on_disk_when_it_is_answered(post, database, tmp_path, project):
    assert await post(project=project) == (200, "OK")
    database.close()
    with closing(Database(tmp_path / "agent.db")) as reopened:
        [message] = reopened.oldest_reports()
    assert (message.owner, message.report.source) == (OWNER, "train-1")
    assert (message.report.outcome, message.report.models[0].format) == ("completed", "pb")


@pytest.mark.parametrize(
    ("project", "name"), [(f"token{TOKEN}/sedna", "pod"), ("sedna", f"pod.token{TOKEN}")]
)
async def test_sednas_library_has_its_token_in_the_url(post, database, project, name):
    # It knows neither a service's name nor a federated job's kind, and sends any metrics.
    results = [{"format": "pkl", "url": "/out/m.pkl", "metrics": [0.5, 0.25]}]
    body = BODY | {"name": name, "ownerName": "sedna", "ownerKind": "default", "results": results}
    assert await post(body, token=None, project=project, name=name) == (200, "OK")
    [message] = database.oldest_reports()
    assert message.report.worker == "pod"
    assert message.report.models[0].metrics == {"result": [0.5, 0.25]}
    assert TOKEN not in message.model_dump_json()


async def test_sednas_library_waits_for_its_refusal_while_its_token_may_be_on_the_way(post):
    asked, late = [], {"token": None, "project": f"token{TOKEN[::-1]}/sedna"}
    post.problem = lambda: asked.append(True) or "not connected"
    held = asyncio.create_task(post(**late))
    await eventually(lambda: len(asked) > 1)
    assert (await post(token="another"))[0] == 401
    assert not held.done()
    post.problem = lambda: ""
    assert (await held)[0] == 401


@pytest.mark.parametrize(("info", "round"), [(None, 3), ({"round": 4}, 4)])
async def test_a_reload_that_names_no_round_is_of_the_model_on_offer(post, database, info, round):
    database.note(OWNER.uid, PUBLISHED, 3)
    await post(BODY | {"kind": "deploy", "ownerInfo": info, "results": None})
    assert [each.report.details for each in database.oldest_reports()] == [{"round": round}]


@pytest.mark.parametrize(
    ("arguments", "status", "problem"),
    [
        ({"token": "another"}, 401, "no worker of this node has that token"),
        ({"token": None}, 401, "no worker of this node has that token"),
        ({"token": None, "project": f"token{TOKEN[::-1]}/sedna"}, 401, "has that token"),
        ({"body": BODY | {"ownerName": "other"}}, 403, f"the token is for {KIND} default/job"),
        ({"body": BODY | {"name": "other"}}, 400, "not the one in the path"),
        ({"body": BODY | {"status": "done"}}, 400, "status: Input should be"),
        ({"body": b'{"ownerInfo": %s}' % (b"[" * 199 + b"]" * 199)}, 400, "at most 64 deep"),
        ({"body": b"{"}, 400, "Invalid JSON"),
        ({"body": BODY | {"ownerInfo": {"a": "x" * 2**17}}}, 413, "up to 131072"),
    ],
)
async def test_a_bad_report_is_refused_with_its_cause(post, database, arguments, status, problem):
    found, message = await post(**arguments)
    assert found == status
    assert problem in message
    assert database.oldest_reports() == []


def test_reports_wait_in_order_and_a_topic_keeps_its_latest(database):
    for topic, message in (("count", "1"), ("end", "done"), ("count", "2"), ("count", "3")):
        database.post(OWNER.uid, topic, Report(outcome="running", message=message))
    delivered = []
    while waiting := database.oldest_reports():
        delivered += [each.report.message for each in waiting]
        database.delivered(waiting[0].number)
    assert delivered == ["done", "3"]


def test_a_second_agent_cannot_open_the_database(database, tmp_path):
    with (
        closing(sqlite3.connect(tmp_path / "agent.db", timeout=0)) as second,
        pytest.raises(sqlite3.OperationalError, match="locked"),
    ):
        second.execute("SELECT * FROM outbox")


def test_format_1_opens_whole_and_a_later_one_is_refused(tmp_path):
    def write(script):
        with closing(sqlite3.connect(tmp_path / "old.db")) as file:
            file.executescript(script)

    write(Path(__file__).with_name("agent-format-1.sql").read_text())
    with closing(Database(tmp_path / "old.db")) as database:
        assert database.worker(token_hash("token")) == (OWNER, "train-1")
        assert database.is_finished("1", "prepare:1")
        assert database.recall("1", "scanned")["samples"] == 10
        assert [each.report.reason for each in database.oldest_reports()] == ["TriggerFired"]
    write("PRAGMA user_version = 99")
    with pytest.raises(sqlite3.DatabaseError, match="its format is 99, and this agent reads 1"):
        Database(tmp_path / "old.db")
