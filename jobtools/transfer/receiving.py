"""Stores what was sent. Nothing is ever deleted, and a file is replaced only with `force`."""

import errno
import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from trimtab.jobtools.storage import RemotePlace
from trimtab.jobtools.transfer.stream import (
    DIGEST_BYTES,
    DRAFT,
    Entry,
    Refusal,
    pass_on,
    read_list,
)


def receive(stream: BinaryIO, target: Path | RemotePlace, *, is_folder: bool, force: bool) -> None:
    """A folder's files go into `target`. So does a single file, if `target` is a folder."""
    header, entries = read_list(stream)
    if [each.name for each in entries] == [""] and (is_folder or _is_folder(target)):
        entries = [entries[0]._replace(name=header.name)]
    if isinstance(target, Path):
        _to_disk(stream, entries, target.resolve(), force)
    else:
        _to_bucket(stream, entries, target, force)


def writable_folder(path: Path) -> Path:
    """The nearest folder that exists, at or above `path`. Raises `OSError` if it is read-only."""
    nearest = next(each for each in (path, *path.parents) if each.is_dir())
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, "the folder may not be written to", str(nearest))
    return nearest


def _is_folder(target: Path | RemotePlace) -> bool:
    return target.is_dir() if isinstance(target, Path) else bool(_keys(target) - {""})


def _to_disk(stream: BinaryIO, entries: Sequence[Entry], target: Path, force: bool) -> None:
    """All is written to a draft on the same disk, and only renamed once it is whole."""
    _check_room(entries, target, force)
    draft = writable_folder(target) / f"{DRAFT}{secrets.token_hex(4)}"
    try:
        for entry in entries:
            (path := draft / "copy" / entry.name).parent.mkdir(parents=True, exist_ok=True)
            mode = 0o777 if entry.is_executable else 0o666
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                _take(stream, entry, file)
                file.flush()
                os.fsync(file.fileno())
        _check_room(entries, target, force)
        for name in [each.name for each in entries] if target.is_dir() else [""]:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / "copy" / name).replace(target / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _check_room(entries: Sequence[Entry], target: Path, force: bool) -> None:
    paths = [target / each.name for each in entries]
    for folder in {each.parent for each in paths} - {target.parent}:
        if not folder.resolve().is_relative_to(target):
            raise Refusal(f"{folder} leads out of {target} by a link")
    for folder in {each.parent for each in paths}:
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        if not nearest.is_dir():
            raise Refusal(f"{nearest} is a file, and the copy needs a folder there")
        writable_folder(nearest)
    taken = [each for each in paths if os.path.lexists(each)]
    if folders := [each for each in taken if each.is_dir()]:
        raise Refusal(f"{folders[0]} is a folder, and the copy has a file there")
    _check_unused([str(each) for each in taken], force)


def _to_bucket(
    stream: BinaryIO, entries: Sequence[Entry], target: RemotePlace, force: bool
) -> None:
    """S3 cannot rename, so each object appears once it is whole, and a failure takes it back."""
    earlier, added = _keys(target), []
    if "" in earlier and entries[0].name:
        raise Refusal(f"{target.url} is a file, and the copy needs a folder there")
    _check_unused([(target / each.name).url for each in entries if each.name in earlier], force)
    try:
        for entry in entries:
            with (target / entry.name).write() as file:
                _take(stream, entry, file)
            added.append(entry.name)
    except BaseException:
        with suppress(OSError):
            for name in set(added) - earlier:
                (target / name).remove()
        raise


def _keys(target: RemotePlace) -> set[str]:
    with suppress(FileNotFoundError):
        return set(target.files())
    return set()


def _check_unused(taken: Sequence[str], force: bool) -> None:
    if taken and not force:
        others = f", as do {len(taken) - 1} more of the files" * (len(taken) > 1)
        raise Refusal(f"{taken[0]} exists{others}; --force overwrites")


def _take(stream: BinaryIO, entry: Entry, file: BinaryIO) -> None:
    digest = pass_on(stream, entry.size, file)
    if digest != stream.read(DIGEST_BYTES):
        raise Refusal(f"{entry.name or 'the file'} did not arrive whole")
