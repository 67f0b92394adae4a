"""Exec, attach, port-forward, copy, eviction and ephemeral containers, through a real kubelet."""

import asyncio
import random

import aiohttp
import pytest

from tests.cluster.images import SLIM
from tests.cluster.support import running_pod
from tests.controller.support import eventually
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import EphemeralContainer, Pod
from trimtab.apis.policy.v1 import PodDisruptionBudget
from trimtab.controller import CommandFailed, ServerError, TooManyRequests, TrimtabError

pytestmark = pytest.mark.cluster

NOISE = random.Random(0).randbytes(5_000_000)


async def output_until(process, text):
    output = b""
    async for _, data in process:
        if text in (output := output + data):
            return output
    raise AssertionError(output)


async def test_exec(client):
    await running_pod(client, "a")
    words = ["", "a b", "$HOME;&=é", "-n"]
    done = await client.exec("a", ["printf", "[%s]", *words])
    assert done.stdout.decode() == "".join(f"[{each}]" for each in words)
    assert (await client.exec("a", ["cat"], stdin=NOISE)).stdout == NOISE
    assert (await client.exec("a", ["cat"], stdin=b"")).stdout == b""
    script = ["sh", "-c", "echo out; echo err >&2; exit 3"]
    done = await client.exec("a", script, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (b"out\n", b"err\n", 3)
    with pytest.raises(CommandFailed, match=r"exited with 3: err$"):
        await client.exec("a", script)
    with pytest.raises(ServerError, match="executable file not found"):
        await client.exec("a", ["absent"])
    with pytest.raises(TrimtabError, match="over 64 MiB"):
        await client.exec("a", ["head", "-c70M", "/dev/zero"])

    async with client.spawn("a", ["sh"], stdin=True, tty=True) as shell:
        await shell.resize(columns=99, rows=33)
        await shell.write(b'until [ "$(stty size)" = "33 99" ]; do sleep 0.1; done; stty size\n')
        await output_until(shell, b"33 99\r\n")
        await shell.write(b"exit 7\n")
        assert await shell.wait() == 7


async def test_attach_and_an_ephemeral_container(client):
    await running_pod(
        client, "a", "sh", "-c", "while read line; do echo got $line; done", stdin=True
    )
    async with client.attach("a", stdin=True) as process:
        await process.write(b"this\n")
        await output_until(process, b"got this\n")

    debug = EphemeralContainer(
        name="debug", image=SLIM, command=["sleep", "600"], target_container_name="main"
    )
    for _ in range(2):
        pod = await client.add_ephemeral_container("a", debug)
    assert [each.name for each in pod.spec.ephemeral_containers] == ["debug"]
    await client.wait_for(
        Pod, "a", lambda e: any(s.state.running for s in e.status.ephemeral_container_statuses)
    )
    done = await client.exec("a", ["cat", "/proc/1/cmdline"], container="debug")
    assert b"while read line" in done.stdout


async def test_copy_and_port_forward(client, tmp_path):
    server = ["python", "-u", "-m", "http.server", "-d", "/tmp", "8000"]
    await running_pod(client, "a", *server, says="Serving")
    (source := tmp_path / "source/inner").mkdir(parents=True)
    (source / "-é b").write_bytes(NOISE)
    (source / "run").write_text("#!/bin/sh\necho ran")
    (source / "run").chmod(0o755)
    (source / "link").symlink_to("run")
    await client.copy_to("a", source.parent, "/tmp/-there")
    await client.copy_to("a", source / "-é b", "/tmp/noise")
    assert (await client.exec("a", ["/tmp/-there/inner/link"])).stdout == b"ran\n"
    await client.exec("a", ["ln", "-s", "/tmp/noise", "/tmp/-there/far"])
    await client.copy_from("a", "/tmp/-there/", tmp_path / "back")
    await client.copy_from("a", "/tmp/noise", tmp_path / "one")
    for copy in ("back/inner/-é b", "back/far", "one"):
        assert (tmp_path / copy).read_bytes() == NOISE
    with pytest.raises(CommandFailed, match="No such file"):
        await client.copy_from("a", "/absent", tmp_path / "one")
    with pytest.raises(CommandFailed, match="/absent: Cannot open"):
        await client.copy_to("a", source, "/absent/a")
    with pytest.raises(CommandFailed, match="Permission denied"):
        await client.copy_to("a", source / "run", "/etc/run")
    assert (tmp_path / "one").read_bytes() == NOISE

    async def download(port):
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/noise") as reply:
            return await reply.read()

    async with client.port_forward("a", 8000) as port:
        assert await asyncio.gather(*(download(port) for _ in range(3))) == [NOISE] * 3
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET /noise HTTP/1.0\r\n\r\n")
        writer.write_eof()
        assert (await reader.read()).endswith(NOISE)
        writer.close()
    with pytest.raises(aiohttp.ClientError, match="connection refused"):
        async with client.port_forward("a", 1) as port:
            await download(port)


async def test_scale_and_evict(client):
    labels = {"matchLabels": {"app": "a"}}
    container = {"name": "a", "image": SLIM, "command": ["sleep", "600"]}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}}
    named = {"metadata": {"name": "a"}}
    made = await client.create(
        Deployment.from_dict(named | {"spec": {"selector": labels, "template": template}})
    )
    spec = {"minAvailable": 1, "selector": labels}
    await client.create(PodDisruptionBudget.from_dict(named | {"spec": spec}))
    await client.wait_for(PodDisruptionBudget, "a", lambda e: e.status.current_healthy == 1)
    [pod] = await eventually(lambda: client.list(Pod))
    with pytest.raises(TooManyRequests, match="disruption budget"):
        await client.evict(pod.name)
    await client.scale(made, 2)
    await client.wait_for(PodDisruptionBudget, "a", lambda e: e.status.disruptions_allowed == 1)
    assert (await client.scale(made)).status.replicas == 2
    await client.evict(pod.name, grace_seconds=1)
    await client.wait_until_gone(Pod, pod.name, timeout=25)
