"""What the slim image lacks, and what each program says there.

The programs run in processes that can import only what trimtab's base dependencies and the slim
image's few others bring.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.controller.support import eventually, fetch, free_address
from tests.features.conftest import client  # noqa: F401 (a fixture)
from tests.tasks import task
from tests.trials import experiment
from trimtab.apis.katib.v1beta1 import Experiment
from trimtab.apis.task.v1alpha1 import Task

SLIM = ("trimtab", "fsspec", "s3fs", "tzdata", "google-re2")
FULL = "trimtab's full image, not the slim one, or the extra trimtab[%s]"


@cache
def absent_modules():
    present, waiting = set(), list(SLIM)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in (*present, "kubernetes-asyncio"):
            present.add(name)
            with suppress(PackageNotFoundError):
                needs = map(Requirement, requires(name) or ())
                waiting += [
                    e.name for e in needs if not e.marker or e.marker.evaluate({"extra": ""})
                ]
    owners = packages_distributions()
    return [top for top in owners if not present & set(map(canonicalize_name, owners[top]))]


def slim(*arguments):
    # Python refuses to import a module that is None in `sys.modules`.
    program = f"import sys; sys.modules.update(dict.fromkeys({absent_modules()})); "
    program += "from trimtab.cli import main; main()"
    return [sys.executable, "-c", program, *map(str, arguments)]


def failure_of(*arguments, **env):
    done = subprocess.run(slim(*arguments), capture_output=True, text=True, env=os.environ | env)
    [line] = done.stderr.splitlines()
    return done.returncode, line


async def test_the_manager_starts_whole_and_fails_only_what_needs_more(client, control_plane):  # noqa: F811
    probes = free_address()
    flags = ["--kubeconfig", control_plane.kubeconfig, "--namespace", client.namespace]
    flags += ["--databricks-host", f"http://{free_address()}", "--log-level=warning"]
    command = slim("manager", *flags, "--health-probe-bind-address", probes)
    process = await asyncio.create_subprocess_exec(*command, stderr=subprocess.PIPE)
    try:
        await client.create(experiment())
        await client.create(task("databricks"))
        search = await client.wait_for(Experiment, "search", "Failed")
        assert FULL % "tuning" in search.condition("Failed").message
        run = await client.wait_for(Task, "task", "Failed")
        assert FULL % "tasks" in run.status.message

        async def is_ready():
            return (await fetch(probes, "/readyz"))[0] == 200

        await eventually(is_ready)
    finally:
        process.terminate()
        _, log = await process.communicate()
    assert b"stands aside" not in log


@pytest.mark.parametrize(("engine", "scheme"), [("presto", "http"), ("hive", "hive")])
def test_a_query_names_the_image_that_it_needs(engine, scheme, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"{scheme}://127.0.0.1:{server.getsockname()[1]}"
        request = {"version": 1, "engine": engine, "endpoint": endpoint, "user": "a"}
        request |= dict.fromkeys(("catalog", "schema", "routingGroup", "statement"), "")
        (tmp_path / "request.json").write_text(json.dumps(request))
        code, line = failure_of("query", tmp_path / "request.json")
    assert (code, FULL % "tasks" in line) == (1, True), line


def test_a_download_from_the_hub_names_the_image_and_is_not_retried(tmp_path):
    hub = {"STORAGE_URI": "hf://a/b", "HF_ENDPOINT": f"http://{free_address()}"}
    code, line = failure_of("download", "model", "--to", tmp_path, **hub)
    assert (code, FULL % "initializers" in line) == (2, True), line
