"""Query Tasks against servers that run as pods, and so can reach nothing outside the cluster."""

import asyncio
import json

import pytest

from tests.engines.support import environment, example, finish, pods_when
from tests.tasks import task
from trimtab.apis.core.v1 import Pod
from trimtab.apis.task.v1alpha1 import Task

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

TRICKY = "$(HOME) $$ `id` \"ü\"; -- it''s"
TRINO_FILES = {
    "config.properties": "coordinator=true\ndiscovery.uri=http://localhost:8080\n"
    "node.environment=test\nplugin.dir=/plugins\n"
    "catalog.config-dir=/catalogs",
    "tpch.properties": "connector.name=tpch",
}


def serve(cluster, name, port, command, ready, **container):
    main = {"name": name, "image": "ignored", "command": command, "workingDir": "/server"}
    main["readinessProbe"] = ready | {"periodSeconds": 2, "timeoutSeconds": 10}
    volumes = [{"name": "files", "configMap": {"name": name, "optional": True}}]
    pod = {"containers": [main | container], "volumes": volumes}
    service = {"selector": {"app": name}, "ports": [{"port": port}]}
    for kind, spec in (("Pod", pod), ("Service", service)):
        metadata = {"name": name, "labels": {"app": name}}
        body = {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}
        cluster.kubectl("create", "-f-", stdin=json.dumps(body))
    cluster.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=200s")


@pytest.fixture(scope="module")
def trino(cluster):
    prefix = environment("trino")
    home = prefix / "opt/trino-server"
    files = [f"--from-literal={name}={text}" for name, text in TRINO_FILES.items()]
    cluster.kubectl("create", "configmap", "trino", *files)
    java = [f"{prefix}/bin/java", "-Xmx2g", "-Djdk.attach.allowAttachSelf=true"]
    java += [
        "-Dconfig=/files/config.properties",
        "-cp",
        f"{home}/lib/*",
        "io.trino.server.TrinoServer",
    ]
    prepare = 'mkdir /plugins /catalogs; ln -s "$0/plugin/tpch" /plugins; '
    prepare += 'cp /files/tpch.properties /catalogs; exec "$@"'
    # The server says that it has started before its own node can run a query.
    ask = "from trino.dbapi import connect; cursor = connect('localhost', 8080, 'probe').cursor(); "
    ask += "cursor.execute('SELECT name FROM tpch.tiny.region').fetchall()"
    ready = {"exec": {"command": ["python", "-c", ask]}}
    mounts = [{"name": "files", "mountPath": "/files"}]
    serve(
        cluster, "trino", 8080, ["sh", "-c", prepare, str(home), *java], ready, volumeMounts=mounts
    )


@pytest.fixture(scope="module")
def hive(cluster):
    server = "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"
    path = f"PATH={environment('spark')}/bin:/usr/bin:/bin"
    command = ["env", path, "spark-submit", "--master=local[2]", "--class", server]
    command += ["--conf", "spark.sql.thriftServer.interruptOnCancel=true", "spark-internal"]
    command += ["--hiveconf", "hive.server2.thrift.bind.host=0.0.0.0"]
    serve(cluster, "hive", 10000, command, {"tcpSocket": {"port": 10000}})


def query(type, name="task", **custom):
    job = task(type, metadata={"name": name}, template=None)
    job.spec.custom = custom
    return job


async def rows(client, job):
    *_, log = await finish(client, await client.create(job))
    await client.delete(job)
    for pod in await client.list(Pod):
        await client.wait_until_gone(Pod, pod.name)
    return [json.loads(line) for line in log.splitlines() if line.startswith("[")]


async def failure(client, job):
    await client.create(job)
    return (await client.wait_for(Task, job.name, "Failed", timeout=300)).status


async def test_trino_answers_from_the_catalog_and_schema(client, trino):
    found = await rows(client, example(Task, "presto"))
    assert found == [["name", "regionkey"], ["JAPAN", 2], ["JORDAN", 4]]
    statement = f"SELECT '{TRICKY}', current_user, '{{{{ .Namespace }}}}';"
    _, row = await rows(client, query("presto", statement=statement))
    assert row == [TRICKY.replace("''", "'"), client.namespace, client.namespace]


async def test_a_wrong_query_is_the_users_fault_and_a_dead_server_the_systems(client, trino):
    status = await failure(client, query("presto", statement="SELECT nope"))
    assert (status.failure.kind, status.attempts) == ("User", 1)
    assert "Column 'nope' cannot be resolved" in status.failure.message
    status = await failure(
        client, query("presto", "b", statement="SELECT 1", routingGroup="nowhere")
    )
    assert (status.failure.kind, status.failure.reason, status.attempts) == (
        "System",
        "Unreachable",
        4,
    )


async def test_deleting_a_task_cancels_its_query_on_trino(client, trino):
    endless = "SELECT sum(quantity) FROM tpch.sf100000.lineitem"
    job = await client.create(query("presto", "endless", statement=endless))
    states = f"SELECT state, error_code FROM system.runtime.queries WHERE query = '{endless}'"

    async def state_is(wanted):
        async with asyncio.timeout(120):
            while wanted not in (await finish(client, await client.create(asking)))[-1]:
                await client.delete(asking, propagation="Foreground")
                await client.wait_until_gone(Task, "task")
        await client.delete(asking, propagation="Foreground")
        await client.wait_until_gone(Task, "task")

    asking = query("presto", statement=states)
    await state_is("RUNNING")
    await client.delete(job)
    await state_is("USER_CANCELED")


async def test_hive_runs_a_collection_in_order(client, hive):
    assert await rows(client, example(Task, "hive")) == [["squares"], [25]]
    text = '$(HOME) $$ `id` "ü"; -- a'
    _, row = await rows(client, query("hive", query={"query": f"SELECT '{text}' AS a;"}))
    assert row == [text]


async def test_hive_fetches_every_row_and_shows_the_first(client, hive):
    job = await client.create(query("hive", query={"query": "SELECT id FROM range(25000)"}))
    [log] = await finish(client, job)
    assert log.endswith("[999]\n25000 rows, of which 1000 are shown")


async def test_hive_retries_a_query_that_times_out_and_runs_none_after_it(client, hive):
    queries = [
        {"query": "SELECT 'first' AS a"},
        {
            "query": "SELECT reflect('java.lang.Thread', 'sleep', 600000L)",
            "timeoutSec": 2,
            "retryCount": 1,
        },
        {"query": "SELECT 'third'"},
    ]
    status = await failure(client, query("hive", queryCollection={"queries": queries}))
    assert "query 2 of 3: timeoutSec has passed" in status.failure.message
    [pod] = await pods_when(client, lambda pod: pod.status.phase == "Failed", 1)
    log = "\n".join([line async for line in client.logs(pod.name)])
    assert (log.count('["first"]'), log.count("timeoutSec has passed"), "third" in log) == (
        1,
        2,
        False,
    )


async def test_a_hive_statement_with_no_rows_can_fail(client, hive):
    status = await failure(client, query("hive", query={"query": "DROP TABLE nope"}))
    assert "TABLE_OR_VIEW_NOT_FOUND" in status.failure.message
