"""`trimtab wait`."""

import asyncio
from contextlib import nullcontext
from unittest.mock import AsyncMock

import pytest

from tests.cli.support import trimtab
from tests.features.edge import objects as edge
from tests.features.support import light_definition, new_namespace, training_definitions
from tests.ops.test_logs import cluster  # noqa: F401 (a fixture)
from tests.training import jobset
from trimtab.cli import jobs
from trimtab.controller import TrimtabError
from trimtab.controller.testing import FakeCluster
from trimtab.features import Summary
from trimtab.ops.status.tree import Node
from trimtab.ops.wait import wait_for_job


def ended(type, message=""):
    condition = {"type": type, "status": "True", "reason": "Over", "message": message}
    return {"status": {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}


async def waiting(client, subject):
    """The task that waits, once it has shown the job."""
    shown = asyncio.Event()
    task = asyncio.create_task(wait_for_job(client, subject, None, lambda _: shown.set()))
    task.add_done_callback(lambda _: shown.set())
    await shown.wait()
    assert not task.done()
    return task


async def test_the_exit_code_tells_success_failure_and_a_timeout(cluster):  # noqa: F811
    async with new_namespace(cluster) as client:
        wait = ["wait", "jobset/set", "--kubeconfig", cluster.kubeconfig, "-n", client.namespace]
        job = await client.create(jobset())
        done = trimtab(*wait, "--timeout=0")
        assert (done.returncode, done.stdout) == (124, "")
        assert "timed out after 0 s: JobSet/set  Pending: no manager has looked" in done.stderr
        await client.patch(job, ended("Failed", "out of \x1b[2Jmemory"), subresource="status")
        done = trimtab(*wait)
        assert done.returncode == 1
        assert done.stderr == "error: JobSet/set  Failed: out of \ufffd[2Jmemory\n"
        await client.patch(job, ended("Completed"), subresource="status")
        done = trimtab(*wait, "--timeout=1h30m")
        assert (done.returncode, done.stdout, done.stderr) == (0, "JobSet/set  Completed\n", "")
        assert trimtab(*wait, "--timeout=soon").returncode == 2


async def test_a_ready_job_is_not_said_to_wait(capsys, monkeypatch):
    job = Node(edge.incremental(), Summary(state="TrainWaiting", is_ready=True), [], "no samples")
    monkeypatch.setattr("trimtab.ops.connecting.connect", lambda *_, **__: nullcontext())
    monkeypatch.setattr("trimtab.ops.wait.wait_for_job", AsyncMock(return_value=job))
    monkeypatch.setattr("trimtab.controller.manager.logs.configure_logs", lambda level: None)
    await asyncio.to_thread(jobs.wait, "il/job")
    assert capsys.readouterr().out == "IncrementalLearningJob/job  TrainWaiting\n"


async def test_a_job_that_is_made_anew_is_not_the_one_that_was_waited_for():
    async with FakeCluster(crds=training_definitions()) as fake:
        job = await fake.client.create(jobset())
        task = await waiting(fake.client, "jobset/set")
        await fake.settle()
        await fake.client.delete(job)
        other = await fake.client.create(jobset())
        await fake.client.patch(other, ended("Completed"), subresource="status")
        with pytest.raises(TrimtabError, match="JobSet/set was deleted before it ended"):
            await task


async def test_a_job_that_is_deleted_as_it_succeeds_has_succeeded():
    async with FakeCluster(crds=training_definitions()) as fake:
        job = await fake.client.create(jobset())
        task = await waiting(fake.client, "jobset/set")
        await fake.settle()
        await fake.client.patch(job, ended("Completed"), subresource="status")
        await fake.client.delete(job)
        assert (await task).has_succeeded


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (edge.joint, {"phase": "Running"}),
        (edge.incremental, {"deployedRound": 1, "conditions": [{"type": "Waiting"}]}),
    ],
)
async def test_a_kind_that_never_ends_is_waited_for_until_it_is_ready(make, status):
    async with FakeCluster(crds=[light_definition(type(make()))]) as fake:
        job = await fake.client.create(make())
        task = await waiting(fake.client, f"{job.kind}/{job.name}")
        await fake.client.patch(job, {"status": status}, subresource="status")
        assert not (await task).has_ended
