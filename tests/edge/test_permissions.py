"""What the agent lets workers do with a node's files. The kernel is the judge."""

import errno
import os
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.edge.support import append, site_in
from tests.edge.test_duties import OWNER, count
from trimtab.edge.agent.duties import perform
from trimtab.edge.agent.main import Agent
from trimtab.edge.protocol import WORKER_ID, Assignment, PrepareFolder

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture
def site(tmp_path):
    site = site_in(tmp_path, OWNER, Assignment())
    with closing(site.database):
        yield site


def succeeds(script, folder, user=WORKER_ID, groups=()):
    """Like a pod, it starts in the folder, whatever the modes of those above."""
    identity = {"user": user, "group": user, "extra_groups": groups}
    return subprocess.run(["sh", "-c", script], cwd=folder, **identity).returncode == 0


@as_root
@pytest.mark.parametrize(
    ("folder_mode", "mode", "owner"),
    [
        (0o755, 0o644, (0, 0)),
        (0o755, 0o600, (0, 0)),
        (0o700, 0o644, (0, 0)),
        (0o711, 0o644, (0, 0)),
        (0o755, 0o640, (0, WORKER_ID)),
        (0o755, 0o604, (0, WORKER_ID)),
        (0o755, 0o400, (WORKER_ID, 0)),
        (0o755, 0o044, (WORKER_ID, 0)),
    ],
)
def test_a_dataset_is_ready_just_if_a_worker_can_read_it(site, folder_mode, mode, owner):
    append(file := site.host.mount / "data/set.txt", "a\n")
    os.chown(file, *owner)
    file.chmod(mode)
    file.parent.chmod(folder_mode)
    report = count(site)
    assert report.reason == ("Counted" if succeeds("cat set.txt", file.parent) else "NotReadable")
    assert report.details == {"numberOfSamples": 1}


@as_root
@pytest.mark.parametrize("has_acls", [True, False])
def test_a_worker_of_any_uid_may_write_its_outputs_and_no_one_else(site, monkeypatch, has_acls):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    if not has_acls:
        monkeypatch.setattr(os, "setxattr", unsupported)
    duty = PrepareFolder(path="/data/out/model.safetensors", is_model=True)
    assert [perform(duty, site).report.outcome for _ in range(2)] == ["completed"] * 2
    out = site.host.mount / "data/out"
    assert succeeds("touch a checkpoints/b", out, 1234, [WORKER_ID])
    assert not succeeds("touch c", out, 1234)
    assert not succeeds("touch d", out.parent)
    assert (out.stat().st_uid, out.stat().st_mode & stat.S_IWOTH) == (0, 0)


def test_no_directory_outside_the_roots_is_opened_to_workers(site):
    (outside := site.host.mount / "etc").mkdir()
    (site.host.mount / "data/out").symlink_to("/etc")
    before = outside.stat().st_mode
    report = perform(PrepareFolder(path="/data/out/model.safetensors", is_model=True), site).report
    assert "outside the allowed roots" in report.message
    assert (outside.stat().st_mode, list(outside.iterdir())) == (before, [])


def test_a_root_may_be_absent_or_a_link_to_another_disk(tmp_path):
    append(tmp_path / "var/disk/set.txt", "a\n")
    (tmp_path / "data").symlink_to("/var/disk")
    files = {"token": Path("token"), "authority": Path("ca"), "host_mount": tmp_path}
    host = Agent(manager="", address="", roots=["/data", "/absent"], **files)._host()
    assert (host.place("/data/set.txt").exists(), host.place("/absent/a").exists()) == (True, False)
    with pytest.raises(PermissionError):
        host.resolve("/var/other")
