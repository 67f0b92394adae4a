"""What a namespace can have an agent do for it, on the real API server."""

import asyncio
import contextlib
import uuid
from pathlib import Path

import pytest

from tests.controller.support import eventually, free_address
from tests.edge.support import append, numbered, web_server
from tests.features.edge import objects
from tests.features.restricted import enforce
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Namespace, Pod, ResourceQuota
from trimtab.apis.sedna.v1alpha1 import Dataset, FederatedLearningJob, IncrementalLearningJob
from trimtab.controller import Forbidden
from trimtab.features.edge.nodes import host_access, hub

POLICY = str(Path(__file__).parents[3] / "examples/teams/host-paths.yaml")


@pytest.fixture(autouse=True)
def _soon(monkeypatch):
    monkeypatch.setattr(hub, "_RECHECK_SECONDS", 0.1)
    monkeypatch.setattr(host_access, "TRUSTED_SECONDS", 0)


def is_not_ready(dataset):
    return (ready := dataset.condition("Ready")) and ready.status == "False"


async def refusal_of_a_pod(client, path, *, read_only=False, pod=None, **container):
    mounts = [{"name": "host", "mountPath": "/host", "readOnly": read_only}]
    spec = {
        "containers": [objects.container(volumeMounts=mounts, **container)],
        "volumes": [{"name": "host", "hostPath": {"path": path}}],
    }
    body = {"metadata": {"name": "pod"}, "spec": spec | (pod or {})}
    try:
        await client.create(Pod.from_dict(body), dry_run=True)
    except Forbidden as error:
        return str(error)
    return ""


async def join_a_team(client):
    """Returns once `POLICY` holds for the client's namespace."""
    labels = {"example.com/team": "a"}
    namespace = await client.get(Namespace, client.namespace)
    await client.patch(namespace, {"metadata": {"labels": labels}})
    await eventually(lambda: refusal_of_a_pod(client, "/"))


async def test_the_example_policy_binds_pods_and_so_the_agent(control_plane, live):
    client, own = live.client, f"/data/{live.client.namespace}"
    control_plane.kubectl("apply", "-f", POLICY)
    await join_a_team(client)
    updates = f"/var/lib/trimtab/hot-update/{uuid.uuid4()}"
    assert not await refusal_of_a_pod(client, own)
    assert not await refusal_of_a_pod(client, updates, read_only=True)
    for path in ("/data", "/data/other", f"{own}/link", updates):
        assert "the only host path" in await refusal_of_a_pod(client, path)
    powers = {"capabilities": {"add": ["SYS_ADMIN"]}}
    assert "hostPID" in await refusal_of_a_pod(client, own, securityContext=powers)
    assert "hostPID" in await refusal_of_a_pod(client, own, pod={"hostPID": True})
    await live.create(objects.dataset(url="/data/other/set.txt"))
    assert "the only host path" in await live.blocked(Dataset, "set", "HostPathRefused")


@pytest.mark.parametrize("level", ["restricted", "baseline"])
async def test_a_namespace_whose_pods_may_not_mount_gets_no_file(live, level):
    await enforce(live.client, level)
    append(live.file("/data/set.txt"), numbered(0, 20))
    await live.create(*objects.incremental_inputs(), objects.incremental())
    await live.create(*objects.federated_inputs(), objects.federated())
    for kind, name, reason in (
        (Dataset, "set", "HostPathRefused"),
        (IncrementalLearningJob, "job", "HostPathRefused"),
        (FederatedLearningJob, "job", "DatasetNotReady"),
    ):
        await live.blocked(kind, name, reason)
    dataset = await live.until(Dataset, "set", is_not_ready)
    assert f'violates PodSecurity "{level}' in dataset.condition("Ready").message
    assert not dataset.status.number_of_samples
    assert [each.name for each in live.directory.glob("*/data/*")] == ["set.txt"]

    await enforce(live.client, "privileged")
    await live.until(
        Dataset, "set", lambda e: e.has_condition("Ready") and not e.condition("Blocked")
    )
    await live.eventually(live.file("/data/out/data/train/1/data.txt").exists)


async def test_a_right_that_is_taken_away_ends_the_work(live):
    append(live.file("/data/set.txt"), "a\n")
    await live.create(objects.dataset())
    await live.until(Dataset, "set", "Ready")
    await enforce(live.client, "restricted")
    append(live.file("/data/set.txt"), "b\n")
    assert (await live.until(Dataset, "set", is_not_ready)).status.number_of_samples == 1


async def test_a_refusal_that_the_agent_has_missed_does_not_last(live):
    append(live.file("/data/set.txt"), "a\n")
    await live.create(objects.dataset())
    await live.until(Dataset, "set", "Ready")
    await live.kill("manager")
    await enforce(live.client, "restricted")
    async with live.manager(free_address()):
        await live.until(Dataset, "set", is_not_ready)
        await enforce(live.client, "privileged")
        await live.until(Dataset, "set", lambda each: not each.condition("Blocked"))
    await live.start_manager()
    await live.until(Dataset, "set", "Ready")


async def test_a_remote_file_needs_no_such_right(live, tmp_path):
    await enforce(live.client, "restricted")
    append(tmp_path / "web/set.txt", "a\n")
    with web_server(tmp_path / "web") as url:
        await live.create(objects.dataset(url=f"{url}/set.txt"))
        await live.until(Dataset, "set", "Ready")


async def test_a_full_quota_is_no_refusal(live):
    none = {"hard": {"pods": "0"}}
    quota = await live.create(ResourceQuota(metadata=ObjectMeta(name="none"), spec=none))
    await live.client.patch(quota, {"status": none | {"used": {"pods": "0"}}}, subresource="status")
    append(live.file("/data/set.txt"), "a\n")
    await live.create(objects.dataset())
    await live.until(Dataset, "set", "Ready")


async def test_a_namespace_has_only_its_own_root(real):
    real.roots, own = ["/data/{namespace}"], f"/data/{real.client.namespace}"
    await real.start_manager()
    await real.start_agent("edge-0")
    for path in (f"{own}/set.txt", "/data/other/set.txt"):
        append(real.file(path), "a\n")
    real.file(f"{own}/link").symlink_to("/data/other")
    urls = {"own": own, "other": "/data/other", "linked": f"{own}/link"}
    await real.create(*(objects.dataset(name, url=f"{url}/set.txt") for name, url in urls.items()))
    await real.until(Dataset, "own", "Ready")
    assert f"allowed roots {own} " in await real.blocked(Dataset, "other", "PathNotAllowed")
    linked = await real.until(Dataset, "linked", is_not_ready)
    assert linked.condition("Ready").message.endswith(f"outside the allowed roots {own}")


async def test_stalled_servers_hold_up_no_other_dataset(live, tmp_path):
    waiting = []
    stalling = await asyncio.start_server(lambda _, writer: waiting.append(writer), "127.0.0.1")
    stalled = f"http://127.0.0.1:{stalling.sockets[0].getsockname()[1]}"
    append(live.file("/data/set.txt"), "a\n")
    with contextlib.closing(stalling), web_server(live.file("/data")) as url:
        try:
            await live.create(*(objects.dataset(f"s{i}", url=f"{stalled}/{i}") for i in range(40)))
            await live.eventually(lambda: len(waiting) >= 8)
            await live.create(objects.dataset(), objects.dataset("web", url=f"{url}/set.txt"))
            for name in ("set", "web"):
                await live.until(Dataset, name, "Ready")
            assert len(waiting) == 8
        finally:
            for each in waiting:
                each.close()
