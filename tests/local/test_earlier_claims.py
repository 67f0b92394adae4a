"""A new start sets aside the files of the last run's claims."""

import pytest

from tests.local.support import eventually
from trimtab.controller.errors import ConfigError
from trimtab.local import LocalCluster
from trimtab.local.directory import ClusterDirectory


def start_after(directory, files):
    """Leave `files` in the claims, as a run would, and take the directory for the next."""
    with directory.held():
        for name, content in files.items():
            (directory.claims / name).parent.mkdir(parents=True, exist_ok=True)
            (directory.claims / name).write_text(content)
    with directory.held():
        assert not directory.claims.exists()


def files_in(folder):
    found = (each for each in folder.rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_text() for each in found}


def test_claims_are_set_aside_under_their_namespace_and_name(local_cluster, ns, tmp_path, capsys):
    def new_volume(claim):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        ns.apply("PersistentVolumeClaim", claim, spec=spec)
        return eventually(lambda: ns.kubectl("get", "pvc", claim, "-ojsonpath={.spec.volumeName}"))

    # The length of the second name is stored as the byte of a digit, and the third's in two bytes.
    names = ["model", "m" * 48, "a.b-" * 63 + "c"]
    volumes = [new_volume(name) for name in names]
    ns.kubectl("delete", "pvc", "model")
    again = new_volume("model")

    directory = ClusterDirectory(tmp_path)
    with directory.held():
        directory.etcd.symlink_to(ClusterDirectory(local_cluster.directory).etcd)
        for volume in [*volumes, again, "pvc-unknown"]:
            (directory.claims / volume).mkdir(parents=True)
            (directory.claims / volume / "file").write_text(volume)
        (directory.claims / "pvc-empty").mkdir()
        (directory.claims / again).chmod(0)
    with directory.held():
        [folder] = directory.earlier_claims.iterdir()
    assert capsys.readouterr().err == f"The files of the last run's claims are now in {folder}\n"
    first, second = sorted([volumes[0], again])
    assert files_in(folder) == {
        f"{ns.name}/model/file": first,
        f"{ns.name}/model-{second}/file": second,
        f"{ns.name}/{names[1]}/file": volumes[1],
        f"{ns.name}/{names[2]}/file": volumes[2],
        "pvc-unknown/file": "pvc-unknown",
    }
    assert not (folder / "pvc-empty").exists()


def test_what_an_earlier_start_set_aside_stays(tmp_path):
    directory = ClusterDirectory(tmp_path)
    for run in "123":
        start_after(directory, {"pvc-1/model": run})
    saved = [files_in(each) for each in sorted(directory.earlier_claims.iterdir())]
    assert saved == [{"pvc-1/model": run} for run in "123"]


def test_nothing_is_said_or_made_when_no_claim_has_files(tmp_path, capsys):
    directory = ClusterDirectory(tmp_path)
    with directory.held():
        (directory.claims / "pvc-1").mkdir(parents=True)
    start_after(directory, {})
    assert (capsys.readouterr().err, directory.earlier_claims.exists()) == ("", False)


def test_claims_that_cannot_be_moved_are_not_erased(tmp_path):
    directory = ClusterDirectory(tmp_path)
    directory.earlier_claims.touch()
    with pytest.raises(ConfigError, match=r"cannot move .* nothing was erased"):
        start_after(directory, {"pvc-1/model": "weights"})
    assert files_in(directory.claims) == {"pvc-1/model": "weights"}


def test_nothing_to_resume_is_said_and_nothing_is_made(tmp_path):
    with pytest.raises(ConfigError, match="there is nothing to resume in"):
        LocalCluster(tmp_path / "new", resume=True).start()
    assert not (tmp_path / "new").exists()
