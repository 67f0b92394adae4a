"""What the page's server does, against the real API server and with no browser."""

import contextlib
import csv
import io
import itertools
import json

import aiohttp
import pytest
from yarl import URL

from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import train_job
from tests.trials import experiment, trial
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.controller import Client
from trimtab.features import Summary
from trimtab.ops.status.tree import Node
from trimtab.ui import actions, rows
from trimtab.ui.board import address_of
from trimtab.ui.server import serving
from trimtab.ui.submit import submit

NUMBERS = itertools.count()
JOB = """\
# A comment, and then a job.
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: job
spec:
  runtimeRef:
    name: runtime
  trainer:
    numNodes: 2
    env:
      - name: A
        value: a
      - name: B
        value: b
"""
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: one}\n"


@pytest.fixture
async def client(control_plane, manager_kubeconfig):
    async with Client(control_plane.kubeconfig, namespace=f"page-{next(NUMBERS)}") as client:
        await client.create(Namespace(metadata=ObjectMeta(name=client.namespace)))
        yield client


@contextlib.asynccontextmanager
async def page_of(client):
    """Yields a session, and the query that has the token."""
    async with serving(client, client.namespace) as link:
        url = URL(link)
        async with aiohttp.ClientSession(url.origin()) as session:
            yield session, {"token": url.fragment.removeprefix("token=")}


async def test_only_a_request_with_the_token_from_the_page_itself_gets_in(client):
    async with page_of(client) as (session, token), page_of(client) as (_, another):

        async def code(path, query=token, method="GET", **headers):
            return (await session.request(method, path, params=query, headers=headers)).status

        assert await code("/api/ping") == 200
        assert await code("/api/ping", Host="localhost:9", Origin="http://localhost:9") == 200
        for query in ({}, {"token": ""}, {"token": "é"}, another):
            assert await code("/api/ping", query) == await code("/api/view/jobs", query) == 401
            assert await code("/api/submit", query, "POST") == 401
        for path in ("/", "/api/ping", "/api/view/jobs"):
            for host in ("example.com", "127.0.0.1.example.com", "a@localhost", "[", "a:b"):
                assert await code(path, Host=host) == 403
            for origin in ("http://example.com", "http://127.0.0.1:9", "null"):
                assert await code(path, Origin=origin) == 403
        assert await code("/server.py") == await code(URL("/%2e%2e/server.py", encoded=True)) == 404
        for path in ("/", "/app.js", "/vue.js", "/plotly.js"):
            reply = await session.get(path)
            assert reply.ok
            assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
            assert token["token"].encode() not in await reply.read()


async def test_the_list_is_sent_once_and_then_only_what_changes_and_actions_take_effect(client):
    first = await client.create(train_job("first"))
    second = await client.create(kubeflow_job(PyTorchJob, {"Master": role()}))
    async with (
        page_of(client) as (session, token),
        session.ws_connect("/api/view/jobs", params=token) as socket,
    ):

        async def message():
            found = json.loads(await socket.receive_bytes())
            return list(found["changed"]), found["gone"]

        async def act(action, job, uid=None):
            query = token | {"of": address_of(job), "uid": uid or job.metadata.uid}
            reply = await session.post(f"/api/{action}", params=query)
            return reply.status, await reply.text()

        assert await message() == ([address_of(second), address_of(first)], [])
        assert "replaced by another" in (await act("delete", first, uid="earlier"))[1]
        assert "in its present state" in (await act("resume", first))[1]
        assert await act("suspend", first) == await act("suspend", second) == (200, "")
        assert (await client.get(type(first), first.name)).spec.suspend
        assert (await client.get(PyTorchJob, second.name)).spec.run_policy.suspend
        assert await act("delete", first) == (200, "")
        assert await message() == ([], [address_of(first)])
        assert await act("delete", first) == (404, "the job is gone")


def test_a_job_in_a_queue_or_with_no_switch_can_only_be_deleted():
    queued = train_job()
    queued.metadata.labels[QUEUE_LABEL] = "team"
    assert actions.offered(queued) == actions.offered(experiment()) == ["delete"]
    assert actions.offered(train_job(suspend=True)) == ["resume", "delete"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", [(3, "will be created")]),
        ("numNodes", "numNode", [(11, 'unknown field "spec.trainer.numNode"')]),
        ("value:", "valu:", [(14, "env[0].valu"), (16, "env[1].valu")]),
        ("numNodes: 2", "numNodes: two", [(11, "must be of type integer")]),
        ("value: b", "value: 1", [(16, "must be of type string")]),
        ("    name: runtime\n", "    kind: TrainingRuntime\n", [(8, "Required value")]),
        ("name: job", "name: Job", [(6, "lowercase RFC 1123")]),
        ("spec:", "spek:", [(7, 'unknown field "spek"')]),
        ("kind: TrainJob", "kind: TrainJobs", [(3, "has no kind TrainJobs")]),
        ("kind: TrainJob\n", "", [(3, "kind: is missing")]),
        ("    numNodes", "\tnumNodes", [(11, "indent with spaces")]),
    ],
)
@pytest.mark.parametrize("saved", [str.encode, lambda e: e.replace("\n", "\r\n").encode("utf-16")])
async def test_the_servers_remarks_are_beside_their_lines(client, old, new, expected, saved):
    remarks = await submit(client, saved(JOB.replace(old, new)), dry_run=True)
    for remark, (line, words) in zip(remarks, expected, strict=False):
        assert (remark.line, remark.level) == (line, "error" if old else "ok"), remark
        assert words in remark.text
    assert len(remarks) >= len(expected)
    assert not await client.list(type(train_job()))


async def test_a_submission_ends_at_the_first_refusal_and_may_be_sent_again(client):
    wrong = (
        f"{SETTINGS}{JOB.replace('numNodes', 'numNode')}---\n{SETTINGS.replace('settings', 'b')}"
    )
    assert [e.level for e in await submit(client, wrong.encode(), dry_run=False)] == ["ok", "error"]
    assert [each.name for each in await client.list(ConfigMap)] == ["settings"]
    again = await submit(client, (SETTINGS.replace("one", "two") + JOB).encode(), dry_run=False)
    assert [each.text.split()[-1] for each in again] == ["updated", "created"]
    assert again[1].address == f"{client.namespace}/TrainJob.trainer.kubeflow.org/job"
    assert (await client.get(ConfigMap, "settings")).data == {"a": "two"}
    [refusal] = await submit(client, f"{SETTINGS}---\n".encode() * 101, dry_run=False)
    assert (refusal.line, refusal.text[:19]) == (501, "at most 100 objects")


def test_the_csv_has_every_value_and_no_formula():
    def node(parameters, **metrics):
        return Node(trial(), Summary(state="Succeeded", parameters=parameters, metrics=metrics), [])

    odd = ['=cmd("a,b")', "+a", "-a", "@a", "\t=a", "\r=a", "-1e-3", "+2", 'é "a"\nb']
    found = [node({"=name": each}, loss=[1, -0.123456789]) for each in odd] + [node({"b": "1"})]
    text = rows.trials_as_csv(Node(experiment(), Summary(state="Running"), found))
    head, *table = csv.reader(io.StringIO(text, newline=""))
    assert head == ["name", "state", "'=name", "b", "loss"]
    assert [each[2] for each in table] == [*(f"'{each}" for each in odd[:6]), *odd[6:], ""]
    assert (table[0][3:], table[-1][3:]) == (["", "-0.123456789"], ["1", ""])
