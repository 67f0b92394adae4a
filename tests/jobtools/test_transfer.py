"""The two ends of `trimtab cp`, joined by a buffer."""

import hashlib
import io
import os

import pytest

from trimtab.jobtools.transfer.receiving import receive
from trimtab.jobtools.transfer.sending import send
from trimtab.jobtools.transfer.stream import Entry, Refusal, write_list

FILES = {"a": b"first", "inner/-é b\n": b"", "inner/deep/c": b"third"}


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def content(folder):
    return {str(e.relative_to(folder)): e.read_bytes() for e in folder.rglob("*") if e.is_file()}


def sent(source):
    send(source, stream := io.BytesIO())
    return stream.getvalue()


def store(data, target, *, is_folder=False, force=False):
    receive(io.BytesIO(data), target, is_folder=is_folder, force=force)


def test_a_folders_files_go_into_the_target_and_links_become_files(tmp_path):
    source = fill(tmp_path / "source", FILES | {"lost+found/x": b""})
    (source / "latest").symlink_to("inner/deep")
    (source / "a").chmod(0o700)
    store(sent(source), tmp_path / "new/copy")
    assert content(tmp_path / "new") == {
        f"copy/{name}": data for name, data in (FILES | {"latest/c": b"third"}).items()
    }
    assert os.access(tmp_path / "new/copy/a", os.X_OK)


def test_a_file_becomes_the_target_unless_that_is_a_folder(tmp_path):
    data, out = sent(fill(tmp_path / "source", FILES) / "a"), tmp_path / "out"
    store(data, out / "renamed")
    store(data, out)
    store(data, out / "new", is_folder=True)
    assert content(out) == dict.fromkeys(["renamed", "a", "new/a"], b"first")


def test_only_force_overwrites_and_nothing_is_deleted(tmp_path):
    data, mine = sent(fill(tmp_path / "source", FILES)), {"inner/deep/c": b"mine", "own": b"mine"}
    out = fill(tmp_path / "out", mine)
    with pytest.raises(Refusal, match="inner/deep/c exists; --force overwrites"):
        store(data, out)
    assert content(out) == mine
    store(data, out, force=True)
    assert content(out) == mine | FILES


@pytest.mark.parametrize(("mine", "problem"), [("a/own", "is a folder"), ("inner", "is a file")])
def test_even_force_swaps_no_folder_and_file(tmp_path, mine, problem):
    out = fill(tmp_path / "out", {mine: b"mine"})
    with pytest.raises(Refusal, match=problem):
        store(sent(fill(tmp_path / "source", FILES)), out, force=True)
    assert content(out) == {mine: b"mine"}


def test_a_stream_that_is_cut_anywhere_or_damaged_changes_nothing(tmp_path):
    data, out = sent(fill(tmp_path / "source", FILES)), fill(tmp_path / "out", {"a": b"mine"})
    for broken in (*(data[:end] for end in range(len(data))), data.replace(b"third", b"thirt")):
        with pytest.raises(Refusal):
            store(broken, out, force=True)
        assert (list(out.iterdir()), content(out)) == ([out / "a"], {"a": b"mine"})


@pytest.mark.parametrize(
    ("name", "inner"),
    [("x", "../a"), ("x", "a/../../a"), ("x", "{}/a"), ("x", "link/a"), ("../a", ""), (".", "")],
)
def test_no_name_leads_out_of_the_target(tmp_path, name, inner):
    (out := tmp_path / "out").mkdir()
    (out / "link").symlink_to(tmp_path)
    write_list(name, [Entry(inner.format(tmp_path), 0)], stream := io.BytesIO())
    with pytest.raises(Refusal, match=r"no path inside|leads out"):
        store(stream.getvalue() + hashlib.sha256().digest(), out, force=True)
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_that_changes_while_it_is_read_is_not_passed_as_whole(tmp_path):
    class Meddling(io.BytesIO):
        def write(self, data):
            if data == b"first":
                (tmp_path / "a").write_bytes(b"first, and more")
            return super().write(data)

    with pytest.raises(Refusal, match="a changed while it was read"):
        send(fill(tmp_path, {"a": b"first"}), Meddling())


def test_what_cannot_be_sent_is_named_and_not_left_out(tmp_path):
    with pytest.raises(Refusal, match="holds no files"):
        sent(tmp_path)
    (tmp_path / "dangling").symlink_to("absent")
    with pytest.raises(FileNotFoundError, match="dangling"):
        sent(tmp_path)
    os.mkfifo(tmp_path / "absent")
    with pytest.raises(OSError, match="neither a file nor a folder"):
        sent(tmp_path)
