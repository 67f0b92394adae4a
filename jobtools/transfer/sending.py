"""Lists and sends a file or a folder. A link is sent as what it leads to."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trimtab.jobtools.storage import RemotePlace, urls
from trimtab.jobtools.transfer.stream import DRAFT, Entry, Refusal, pass_on, write_list


def listed(source: Path | RemotePlace) -> list[Entry]:
    """Raises `OSError` unless every file can be read."""
    if isinstance(source, RemotePlace):
        sizes = source.sizes().items()
        return [Entry(name, _measured(source) if size is None else size) for name, size in sizes]
    if not (entries := list(_walk(source, ""))):
        raise Refusal(f"{source} holds no files")
    return entries


def send(source: Path | RemotePlace, stream: BinaryIO) -> None:
    entries = listed(source)
    write_list(
        source.name if isinstance(source, Path) else urls.name_of(source.url), entries, stream
    )
    for entry in entries:
        place = source / entry.name
        before = _version(place)
        with place.open("rb") if isinstance(place, Path) else place.open() as file:
            digest = pass_on(file, entry.size, stream)
            is_same = file.seek(0, os.SEEK_END) == entry.size and _version(place) == before
        if digest is None or not is_same:
            raise Refusal(f"{entry.name or 'the file'} changed while it was read; try again")
        stream.write(digest)
    stream.flush()


def _measured(place: RemotePlace) -> int:
    with place.open() as file:
        return file.seek(0, os.SEEK_END)


def _version(place: Path | RemotePlace) -> int | None:
    """S3 needs none, because it refuses to go on with an object that was replaced."""
    return place.stat().st_mtime_ns if isinstance(place, Path) else None


def _walk(path: Path, name: str) -> Iterator[Entry]:
    found = path.stat()
    if stat.S_ISDIR(found.st_mode):
        for inner in sorted(path.iterdir()):
            # Most volumes have a lost+found, which only root may read.
            if inner.name != "lost+found" and not inner.name.startswith(DRAFT):
                yield from _walk(inner, f"{name}/{inner.name}".lstrip("/"))
    elif not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "neither a file nor a folder", str(path))
    else:
        path.open("rb").close()
        yield Entry(name, found.st_size, bool(found.st_mode & stat.S_IXUSR))
