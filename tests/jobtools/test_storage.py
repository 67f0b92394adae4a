import io
import os
import tarfile
import zipfile

import pytest

from tests.edge.support import append, web_server
from trimtab.edge import fetch
from trimtab.edge.data_index import named_files, read_index
from trimtab.jobtools.storage import Host, explain, host, place_at, urls


@pytest.fixture
def node(tmp_path):
    append(tmp_path / "data/a.txt", "allowed")
    append(tmp_path / "data-old/a.txt", "private")
    append(tmp_path / "data/state/a.txt", "private")
    return Host(tmp_path, ["/data"], hidden=["/data/state"])


def content(place):
    with place.open() as file:
        return file.read().decode()


def test_links_are_followed_as_the_node_would(node):
    (node.mount / "data/absolute").symlink_to("/data/a.txt")
    (node.mount / "data/relative").symlink_to("../data")
    assert content(node.place("/data/absolute")) == "allowed"
    assert content(node.place("/data/relative/a.txt")) == "allowed"


@pytest.mark.parametrize(
    "path", ["/data-old/a.txt", "/data/../data-old/a.txt", "/data/out/a.txt", "/data/state/a.txt"]
)
def test_nothing_outside_the_roots_is_read_written_or_removed(node, path):
    (node.mount / "data/out").symlink_to("/data-old")
    place, source = node.place(path), node.place("/data/a.txt")
    for action in (place.open, place.files, place.remove, lambda: place.take(source)):
        with pytest.raises(PermissionError) as refusal:
            action()
        assert explain(refusal.value) == f"{path}: outside the allowed roots /data"
    assert (node.mount / "data-old/a.txt").read_text() == "private"


def test_a_link_that_appears_after_the_check_leads_nowhere(node, monkeypatch):
    append(node.mount / "data/folder/a.txt", "allowed")
    resolve = Host.resolve

    def resolve_and_swap(self, path):
        names = resolve(self, path)
        (node.mount / "data/folder").rename(node.mount / "data/moved")
        (node.mount / "data/folder").symlink_to(node.mount / "data-old")
        return names

    monkeypatch.setattr(Host, "resolve", resolve_and_swap)
    with pytest.raises(NotADirectoryError):
        node.place("/data/folder/a.txt").open()


def test_a_pipe_and_a_loop_of_links_are_errors_and_no_hang(node):
    os.mkfifo(node.mount / "data/pipe")
    (node.mount / "data/loop").symlink_to("loop")
    for name, problem in (("pipe", "not a regular file"), ("loop", "Too many levels")):
        with pytest.raises(OSError, match=problem):
            node.place(f"/data/{name}").open()


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("old", ["model", "model/old"])
@pytest.mark.parametrize("new", ["new", "new/inner/weights"])
def test_a_copy_replaces_all_that_was_there(node, monkeypatch, can_exchange, old, new):
    if not can_exchange:
        monkeypatch.setattr(host, "_exchange", lambda *_: False)
    append(node.mount / "data/out" / old, "the old and longer model")
    append(node.mount / "data" / new, "new")
    target = node.place("/data/out/model")
    target.take(node.place("/data/new"))
    assert [content(target / name) for name in target.files()] == ["new"]
    assert [each.name for each in (node.mount / "data/out").iterdir()] == ["model"]


def test_a_copy_that_fails_halfway_changes_nothing(node):
    append(node.mount / "data/model/weights", "old")
    append(node.mount / "data/new/a", "new")
    (node.mount / "data/new/b").symlink_to("/data-old/a.txt")
    with pytest.raises(PermissionError, match="/data/new/b"):
        node.place("/data/model").take(node.place("/data/new"))
    assert node.place("/data/model").files() == ["weights"]


@pytest.mark.parametrize("url", ["data/a", "ftp://host/a", "s3://", "/data/../etc", "s3://b/../a"])
def test_unusable_urls(url):
    with pytest.raises(ValueError, match=r"no absolute path|no bucket|may not contain"):
        urls.checked(url)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_web_file_can_be_read_from_any_place(tmp_path, ranges):
    append(tmp_path / "a.txt", "0123456789")
    with web_server(tmp_path, ranges=ranges) as url, place_at(f"{url}/a.txt").open() as file:
        assert file.seek(0, os.SEEK_END) == 10
        file.seek(4)
        assert file.read(3) == b"456"


def test_a_web_servers_refusal_is_named_without_the_signature(tmp_path):
    problems = {"missing": "No such file or directory", "forbidden": "the server answered 403"}
    with web_server(tmp_path) as url:
        for name, problem in problems.items():
            with pytest.raises(OSError) as error:
                place_at(f"{url}/{name}?signature=secret").open()
            assert explain(error.value) == f"{url}/{name}: {problem}"


def pack(file, name):
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, "weights")
        return
    with tarfile.open(file, "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = 7
        archive.addfile(member, io.BytesIO(b"weights"))


@pytest.mark.parametrize("archive", ["model.zip", "model.tar.gz"])
def test_an_archive_is_unpacked_unless_a_member_leads_out(tmp_path, archive):
    target = tmp_path / "downloads/host" / archive
    with web_server(tmp_path) as url:
        pack(tmp_path / archive, "inner/w")
        fetch.fetch_model(place_at(f"{url}/{archive}"), target)
        assert (target / "inner/w").read_text() == "weights"
        pack(tmp_path / archive, "../w")
        with pytest.raises(ValueError, match=r"its member '\.\./w' leads out"):
            fetch.fetch_model(place_at(f"{url}/{archive}"), target)
    assert not (target.parent / "w").exists()


def test_the_files_that_samples_name():
    fields = ["images/a.jpg", "0.5", "7", "../b.jpg", "/etc/c.conf", "https://x.org/d.png", "e.7z"]
    assert named_files(fields) == ["images/a.jpg"]


def test_a_data_index_is_read_and_held_to_its_directory(tmp_path):
    base, names = read_index(["# files\r\n", "\r\n", "s3://b/set\r\n", "a.jpg\r\n"])
    assert (base, list(names)) == ("s3://b/set", ["a.jpg"])
    append(tmp_path / "set/images/a.jpg", "pixels")
    index, target = tmp_path / "index.txt", tmp_path / "downloads"
    with web_server(tmp_path) as url:
        arguments = place_at(str(index)), place_at(f"{url}/set"), target
        index.write_text(f"{url}/set\nimages/a.jpg\nexample.com\n")
        fetch.fetch_indexed(*arguments)
        assert place_at(str(target)).files() == ["images/a.jpg"]
        for text, problem in ((f"{url}/set\n../index.txt", "leads out"), (url, "outside")):
            index.write_text(text)
            with pytest.raises(ValueError, match=problem):
                fetch.fetch_indexed(*arguments)


def test_a_remote_dataset_comes_with_its_files(tmp_path):
    append(tmp_path / "set/a.jpg", "pixels")
    append(tmp_path / "set/train.txt", "a.jpg 1\n")
    with web_server(tmp_path) as url:
        fetch.fetch_dataset(place_at(f"{url}/set/train.txt"), tmp_path / "to/train.txt", "txt")
    assert place_at(str(tmp_path / "to")).files() == ["a.jpg", "train.txt"]
