"""`trimtab query` with the real clients, against a stand-in. tests/engines has the real servers."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks import planned, task
from trimtab.controller.controlplane.ports import free_ports
from trimtab.jobtools import query
from trimtab.jobtools.query.hive import statements
from trimtab.plugins.tasks.settings import TaskSettings

COLUMN = {"name": "a", "type": "bigint", "typeSignature": {"rawType": "bigint", "arguments": []}}


def request_file(directory, endpoint, **custom):
    [config] = planned(task("presto", custom), settings=TaskSettings(presto={"": endpoint}))[
        0
    ].components
    (directory / "request").write_text(config.data["request.json"])
    return directory / "request"


@pytest.mark.parametrize(("scheme", "prefix"), [("", "X-Trino"), ("presto+", "X-Presto")])
async def test_each_client_sends_the_group_catalog_and_schema(tmp_path, capsys, scheme, prefix):
    seen = []

    async def answer(request):
        reply = {"id": "1", "infoUri": "", "stats": {}}
        if request.method == "POST":
            seen.append((request.headers, await request.text()))
            return web.json_response(reply | {"nextUri": str(request.url)})
        return web.json_response(reply | {"columns": [COLUMN], "data": [[n] for n in range(1002)]})

    application = web.Application()
    application.router.add_route("*", "/v1/statement", answer)
    async with Server(application, host="127.0.0.1") as server:
        custom = {"routingGroup": "etl", "catalog": "c", "schema": "s", "statement": "SELECT 'ü';"}
        file = request_file(tmp_path, f"{scheme}{server.make_url('')}", **custom)
        await asyncio.to_thread(query.run, file, {"QUERY_USER": "me\n"})
    [(headers, statement)], output = seen, capsys.readouterr()
    sent = [headers[f"{prefix}-{name}"] for name in ("Routing-Group", "Catalog", "Schema", "User")]
    assert (sent, statement) == (["etl", "c", "s", "me"], "SELECT 'ü'")
    assert [json.loads(each) for each in output.out.splitlines()] == [
        ["a"],
        *([n] for n in range(1000)),
    ]
    assert output.err == "1002 rows, of which 1000 are shown\n"


def test_nothing_is_sent_to_a_closed_port_and_no_password_in_the_clear(tmp_path):
    file = request_file(tmp_path, f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(query.Unreachable):
        query.run(file, {})
    with pytest.raises(query.QueryFailed, match="only over HTTPS"):
        query.run(file, {"QUERY_PASSWORD": "a"})
    file.write_text('{"version": 2}')
    with pytest.raises(query.QueryFailed, match="no request of version 1"):
        query.run(file, {})


PARTS = ["'a;b'", r"'\';'", '";"', "`;`", "-- ;\n1", "/* ; */ 1", "1 - 2 / 3", "'it''s;'"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map(" ".join), max_size=3))
def test_a_script_is_split_only_at_its_own_semicolons(wanted):
    assert list(statements(" ;\n;".join(wanted) + "; -- the end")) == wanted
