import json
from subprocess import CompletedProcess

import pytest
from backups import COMMAND, Backup, BackupSpec, Settings, config, manager, store
from monitoring import PrometheusRule

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace, Pod
from trimtab.controller import CommandFailed, Forbidden
from trimtab.controller.testing import FakeCluster, simulate

SETTINGS = config.replaced_by(Settings(store_url="http://store.invalid"))


class MemoryStore(dict):
    async def put(self, path, dump):
        self[path] = dump

    async def has(self, path):
        return path in self


def backup(every="1h"):
    return Backup(metadata=ObjectMeta(name="shop"), spec=BackupSpec(pod="db", every=every))


async def start_database(cluster):
    cluster.on_exec = lambda pod, command, stdin: f"{command[1]} in {pod.name}"
    await cluster.client.create(Namespace(metadata=ObjectMeta(name="monitoring")))
    metadata = {"name": "db", "annotations": {COMMAND: json.dumps(["pg_dump", "shop"])}}
    spec = {"containers": [{"name": "db", "image": "postgres"}]}
    pod = await cluster.client.create(Pod.from_dict({"metadata": metadata, "spec": spec}))
    await cluster.client.patch(pod, {"status": {"phase": "Running"}}, subresource="status")


async def rules(cluster):
    await cluster.settle()
    return await cluster.client.list(PrometheusRule, namespace="monitoring")


@pytest.fixture
def dumps():
    return MemoryStore()


@pytest.fixture
async def cluster(dumps):
    async with FakeCluster(manager, SETTINGS, store.replaced_by(dumps)) as cluster:
        await start_database(cluster)
        yield cluster


async def test_one_dump_is_taken_in_each_interval_even_across_a_restart(cluster, dumps):
    await cluster.client.create(backup())
    await cluster.advance(3500)
    await cluster.restart()
    await cluster.advance(3800)
    assert list(dumps.values()) == [b"shop in db"] * 3
    assert sum(each.resource == "pods/exec" for each in cluster.requests()) == 3


async def test_the_alert_in_another_namespace_is_repaired_and_goes_with_the_backup(cluster):
    made = await cluster.client.create(backup())
    [rule] = await rules(cluster)
    assert "< 7200" in rule.spec.groups[0].rules[0].expr
    await cluster.client.delete(rule)
    assert [each.spec for each in await rules(cluster)] == [rule.spec]
    await cluster.client.delete(made)
    assert await rules(cluster) == []


async def test_a_failed_dump_is_not_stored_and_says_why(cluster, dumps):
    cluster.on_exec = lambda pod, command, stdin: CompletedProcess(command, 1, "half", "no space")
    await cluster.client.create(backup())
    with pytest.raises(CommandFailed):
        await cluster.settle()
    ready = (await cluster.client.get(Backup, "shop")).condition("Ready")
    assert (dumps, ready.status) == ({}, "False")
    assert ready.message == "pg_dump in the pod default/db exited with 1: no space"
    cluster.on_exec = lambda pod, command, stdin: "whole"
    await cluster.client.wait_for(Backup, "shop", "Ready")


async def test_a_dump_that_the_store_loses_is_taken_again(cluster, dumps):
    await cluster.client.create(backup())
    await cluster.settle()
    path, _ = dumps.popitem()
    await cluster.advance(600)
    assert list(dumps) == [path]


async def test_it_backs_up_without_the_prometheus_operator(dumps):
    async with FakeCluster(manager, SETTINGS, store.replaced_by(dumps), crds=[Backup]) as cluster:
        await start_database(cluster)
        await cluster.client.create(backup())
        live = await cluster.client.wait_for(Backup, "shop", "Ready")
        assert live.condition("Monitored").reason == "NoPrometheus"


async def test_too_short_an_interval_is_refused(cluster):
    with pytest.raises(Forbidden, match="at least 0:05:00"):
        await cluster.client.create(backup("10s"))


async def test_no_fault_loses_a_dump_or_leaves_an_alert(dumps):
    async def scenario(cluster):
        dumps.clear()
        await start_database(cluster)
        made = await cluster.client.create(backup())
        await cluster.advance(4000)
        await cluster.client.delete(made)
        return len(dumps), await rules(cluster)

    await simulate(scenario, manager, SETTINGS, store.replaced_by(dumps), random_runs=10)
