"""A manager's end is never hidden, and never waits for a server that does not answer."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest


async def test_the_body_of_async_with_ends_when_the_manager_dies(manager):
    entered = asyncio.Event()

    async def service(client):
        await entered.wait()
        raise RuntimeError("the service broke")

    with pytest.raises(RuntimeError, match="the service broke"):
        async with manager(service):
            entered.set()
            await asyncio.Event().wait()
    assert asyncio.current_task().cancelling() == 0


async def test_the_body_goes_on_after_a_stop_that_it_asked_for(manager):
    async with manager() as running:
        running.stop()
        await asyncio.wait([running._task])
        await asyncio.sleep(0)
        assert asyncio.current_task().cancelling() == 0


def test_sigterm_ends_a_manager_that_still_waits_for_the_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        config = {"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}]}
        config["contexts"] = [{"name": "c", "context": {"cluster": "c"}}]
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        program = "from trimtab.controller import Manager; Manager().main()"
        command = [sys.executable, "-c", program, "--kubeconfig", tmp_path / "kubeconfig"]
        with subprocess.Popen(command) as operator, silent.accept()[0]:
            operator.terminate()
            # Left alone, it would fail when its request times out.
            assert operator.wait() == 0
