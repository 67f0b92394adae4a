"""An agent whose disk is full, or whose database is damaged."""

import contextlib
import sqlite3
import subprocess
from pathlib import Path

import aiohttp
import pytest

from tests.chaos.world import pid_of
from tests.controller.support import free_address
from tests.edge.support import append
from tests.features.edge import objects
from tests.local.support import trimtab_command
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Secret
from trimtab.apis.sedna.v1alpha1 import Dataset, JointInferenceService
from trimtab.controller.controlplane.processes import Process
from trimtab.edge.agent.database import Database
from trimtab.edge.protocol import Assignment, Owner, Report

STATE = "/var/lib/trimtab"
UNSHARE = ["unshare", "--map-root-user", "--mount"]


def counts(number):
    def does(dataset):
        is_ready = dataset.has_condition("Ready") and not dataset.condition("Blocked")
        return is_ready and dataset.status.number_of_samples == number

    return does


@pytest.fixture
async def small_disk(real):
    """An agent as a process, with its state on a file system of 2 MiB that only it has mounted."""
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this machine allows no user namespaces")
    await real.start_manager()
    (token := real.directory / "token").write_text(await real.token("edge-0"))
    (state := real.file(STATE)).mkdir(parents=True)
    flags = [f"--manager={real.address}", f"--token-file={token}", f"--ca-file={real.authority}"]
    flags += [f"--host-mount={real.file('/')}", f"--worker-bind-address={(at := free_address())}"]
    mounting = ["sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', str(state)]
    command = [*UNSHARE, *mounting, *trimtab_command("agent", "--same-user", *flags)]
    agent = Process(command, real.directory / "agent.log")
    yield agent, lambda: Path(f"/proc/{pid_of(agent)}/root{state}/filler"), at
    agent.kill()


async def test_on_a_full_disk_it_says_so_takes_no_report_and_recovers(real, small_disk):
    async def post():
        body = {"name": "pod", "namespace": real.client.namespace, "ownerName": "service"}
        body |= {"ownerKind": "jointinferenceservice", "ownerInfo": {"inferenceNumber": 7}}
        url, headers = (
            f"http://{address}/sedna/workers/pod/info",
            {"Authorization": f"Bearer {token}"},
        )
        async with aiohttp.request("POST", url, json=body, headers=headers) as reply:
            return reply.status, (await reply.json())["Message"]

    agent, filler, address = small_disk
    append(real.file("/data/set.txt"), "a\n")
    await real.create(*objects.joint_inputs(), objects.joint(), objects.dataset())
    await real.until(Dataset, "set", counts(1))
    await real.until(Deployment, "service-deployment-edge")
    [tokens] = await real.client.list(Secret)
    token = tokens.data["edge"].decode()

    with contextlib.suppress(OSError):
        filler().write_bytes(bytes(2**21))
    # SQLite keeps its journal open, and so has room for a few more small changes.
    journal = filler().with_name("agent.db-journal")
    with contextlib.suppress(OSError):
        journal.write_bytes(b"")
    with contextlib.suppress(OSError), filler().open("ab") as file:
        file.write(bytes(2**21))
    append(real.file("/data/set.txt"), "b\n")
    for kind, name in ((Dataset, "set"), (JointInferenceService, "service")):
        assert "disk is full" in await real.blocked(kind, name, "AgentFailing")
    await real.until(Dataset, "set", lambda e: not e.has_condition("Ready"))
    status, message = await post()
    assert (status, "disk is full" in message) == (503, True)

    filler().unlink()
    await real.until(Dataset, "set", counts(2))

    async def is_taken():
        return await post() == (200, "OK")

    await real.eventually(is_taken)
    await real.until(JointInferenceService, "service", lambda e: e.status.workers)
    assert agent.running and "Traceback" not in (real.directory / "agent.log").read_text()


async def test_with_a_damaged_database_it_says_so_and_starts_afresh(real):
    await real.start_manager()
    append(real.file("/data/set.txt"), "a\n")
    append(real.file(f"{STATE}/agent.db"), "no database" * 100)
    await real.create(objects.dataset())
    await real.start_agent("edge-0")
    message = await real.blocked(Dataset, "set", "AgentFailing")
    await real.until(Dataset, "set", counts(1))
    [kept] = real.file(STATE).glob("agent.db.damaged-*")
    assert (kept.name in message, kept.read_text()) == (True, "no database" * 100)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: 4096 * 3],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data.replace(b'"outcome"', b"\xff\0utcome!"),
        lambda data: data.replace(b"sedna.io", b'sedna"io'),
        lambda data: data.replace(b"TABLE notes", b"TABLE nodes"),
    ],
)
def test_each_kind_of_damage_is_found_at_the_start_and_kept(tmp_path, damage):
    file = tmp_path / "agent.db"
    owner = Owner(api_version="sedna.io/v1alpha1", kind="Dataset", namespace="a", name="a", uid="1")
    with contextlib.closing(Database(file)) as database:
        database.assign(owner, Assignment())
        database.post("1", "topic", Report(outcome="running"))
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.raises(sqlite3.DatabaseError, match="it was damaged"):
        Database(file)
    assert [each.read_bytes() for each in tmp_path.glob("agent.db.damaged-*[0-9]")] == [damaged]
    with contextlib.closing(Database(file)) as database:
        assert database.owners() == []
