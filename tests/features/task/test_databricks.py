"""The real SDK and a real API server, against a stand-in for the Jobs API on loopback."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from databricks.sdk.service.jobs import Run, RunLifeCycleState, RunResultState, RunState

from tests.features.support import event
from tests.tasks import task
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Event, Secret
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.task.v1alpha1 import Task
from trimtab.ops.manager import build_manager
from trimtab.plugins.tasks.settings import TaskSettings

TOKEN = "dummy-canary"


class Workspace:
    def __init__(self):
        self.bodies, self.states, self.paths = [], [], set()
        self.submitted, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()

    def end(self, result):
        self.states[-1] = RunState(
            life_cycle_state=RunLifeCycleState.TERMINATED, result_state=RunResultState[result]
        )

    async def handle(self, request):
        self.paths.add(request.path)
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return refusal(
                403, "PERMISSION_DENIED", f"invalid {request.headers.get('Authorization')}"
            )
        if request.path.endswith("/get"):
            number = int(request.query["run_id"])
            run = Run(run_id=number, state=self.states[number], run_page_url=f"/runs/{number}")
            return web.json_response(run.as_dict())
        body = await request.json()
        if request.path.endswith("/cancel"):
            assert body == {"run_id": len(self.states) - 1}
            self.end("CANCELED")
            return web.json_response({})
        if "wrong" in body["new_cluster"]:
            return refusal(400, "INVALID_PARAMETER_VALUE", "no such cluster")
        tokens = [each["idempotency_token"] for each in self.bodies]
        if body["idempotency_token"] not in tokens:
            self.bodies.append(body)
            self.states.append(RunState(life_cycle_state=RunLifeCycleState.RUNNING))
            self.submitted.set()
            await self.may_answer.wait()
        return web.json_response({"run_id": self.bodies.index(body)})

    @property
    def results(self):
        return [each.result_state and each.result_state.name for each in self.states]


def refusal(status, code, message):
    return web.json_response({"error_code": code, "message": message}, status=status)


@pytest.fixture
async def workspace():
    workspace, application = Workspace(), web.Application()
    application.router.add_route("*", "/{path:.*}", workspace.handle)
    async with Server(application, host="127.0.0.1") as server:
        workspace.host = str(server.make_url("/").origin())
        yield workspace
        workspace.may_answer.set()


@pytest.fixture
def manager(manager_kubeconfig, client, workspace):
    settings = TaskSettings(databricks=[workspace.host])
    options = {"kubeconfig": manager_kubeconfig, "namespaces": [client.namespace]}
    return lambda: build_manager(["task"], {"tasks": settings}, **options)


def secret(name="databricks-token", token=TOKEN):
    return Secret(metadata=ObjectMeta(name=name), string_data={"token": f"{token}\r\n"})


async def until(client, phase, attempts=1):
    def is_there(live):
        return live.status and (live.status.phase, live.status.attempts) == (phase, attempts)

    return (await client.wait_for(Task, "task", is_there)).status


async def test_a_run_waits_for_its_secret_and_a_failed_one_is_retried(client, manager, workspace):
    arguments = {"args": ["$(a) `b`"]}
    custom = {"secrets": {"databricks_token": "mine"}, "sparkConf": {"a": "b"}}
    async with manager():
        await client.create(task("databricks", custom, container=arguments, retries=1))
        assert "no Secret 'mine'" in (await event(client, "FailedCreate")).message
        await client.create(secret("mine"))
        await until(client, "Running")
        workspace.end("FAILED")
        await until(client, "Running", 2)
        workspace.end("SUCCESS")
        assert (await until(client, "Succeeded", 2)).workload.databricks.url == "/runs/1"
    first, _ = workspace.bodies
    assert first["spark_python_task"] == {"python_file": "dbfs:/a.py", "parameters": ["$(a) `b`"]}
    assert first["new_cluster"] == {
        "docker_image": {"url": "example.com/image"},
        "spark_conf": {"a": "b"},
    }
    assert workspace.paths == {"/api/2.1/jobs/runs/submit", "/api/2.1/jobs/runs/get"}


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_a_runs_id_that_was_never_stored_leaves_one_run_across_managers(
    client, manager, workspace, is_deleted
):
    await client.create(secret())
    job = await client.create(task("databricks"))
    workspace.may_answer.clear()
    async with manager():
        await workspace.submitted.wait()
        # After this, its write of the run's id meets a conflict.
        await client.patch(job, {"metadata": {"labels": {"changed": "true"}}})
        if is_deleted:
            await client.delete(job)
        workspace.may_answer.set()
    async with manager():
        await (client.wait_until_gone(Task, "task") if is_deleted else until(client, "Running"))
    assert workspace.results == ["CANCELED" if is_deleted else None]


async def test_suspension_timeout_and_deletion_each_cancel_the_run(client, manager, workspace):
    def is_stopped(live):
        return live.status.workload is None

    token = await client.create(secret())
    async with manager():
        job = await client.create(task("databricks"))
        await until(client, "Running")
        await client.patch(job, {"spec": {"suspend": True}})
        await client.wait_for(Task, "task", is_stopped)
        await client.patch(job, {"spec": {"suspend": False}})
        await until(client, "Running", 2)
        await client.patch(job, {"spec": {"timeoutSeconds": 1}})
        assert (await client.wait_for(Task, "task", is_stopped)).status.failure.reason == "TimedOut"
        await client.delete(job)
        await client.wait_until_gone(Task, "task")

        job = await client.create(task("databricks"))
        await until(client, "Running")
        await client.delete(token)
        await client.delete(job)
        await client.wait_until_gone(Task, "task")
    assert workspace.results == ["CANCELED"] * 3


async def test_a_refused_run_is_final_and_no_token_is_told(client, manager, workspace, capsys):
    wrong = {"databricksToken": TOKEN, "databricksConf": {"new_cluster": {"wrong": 1}}}
    async with manager():
        await client.create(task("databricks", wrong, retries=3))
        assert "no such cluster" in (await until(client, "Failed")).failure.message
        assert "prefer a Secret" in (await event(client, "SpecWarning")).message
        await client.create(
            task("databricks", {"databricksToken": "other-canary"}, metadata={"name": "b"})
        )
        assert "invalid Bearer ***" in (await event(client, "FailedCreate")).message
    told = [each.to_dict() for each in await client.list(Event)]
    told += [each.status.to_dict() for each in await client.list(Task)]
    assert "canary" not in json.dumps(told) + "".join(capsys.readouterr())


async def test_a_pod_that_the_server_would_refuse_fails_the_task_at_once(client, manager):
    """Pitfall 1."""
    async with manager():
        await client.create(task(container={"name": "No_Name"}, retries=3))
        status = await until(client, "Failed")
    assert status.failure.message.startswith("spec.template.spec.containers[0].name: Invalid value")
    assert (status.failure.permanent, await client.list(JobSet)) == (True, [])
