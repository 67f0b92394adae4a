"""Packs and unpacks the tar archives in which files travel to and from a container."""

import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO

from trimtab.controller.errors import TrimtabError


def split(path: str) -> tuple[str, str]:
    """The directory and the name of a path in a container."""
    pure = PurePosixPath(path)
    if pure.name in ("", ".."):
        raise ValueError(f"{path!r} must end with the name of a file or a directory")
    return str(pure.parent), pure.name


def pack(source: Path, name: str, archive: IO[bytes]) -> None:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(fileobj=archive, mode="w", dereference=True) as packing:
        packing.add(source, name, filter=without_owner)
    archive.seek(0)


def unpack(archive: IO[bytes], name: str, destination: Path) -> None:
    """A container may send anything, so nothing reaches `destination` until all is checked."""
    archive.seek(0)
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        try:
            with tarfile.open(fileobj=archive, mode="r:") as packed:
                for member in packed:
                    _write(packed, member, name, Path(folder))
        except (tarfile.TarError, KeyError) as error:
            raise TrimtabError(f"the container's archive is unusable: {error}") from None
        if not (unpacked := Path(folder, name)).exists():
            raise TrimtabError(f"the container's archive lacks {name}")
        if unpacked.is_dir():
            shutil.copytree(unpacked, destination, dirs_exist_ok=True)
        else:
            unpacked.replace(destination)


def _write(packed: tarfile.TarFile, member: tarfile.TarInfo, name: str, folder: Path) -> None:
    """Only directories and plain files are made, so no later member can pass through a link."""
    parts = PurePosixPath(member.name).parts
    is_plain = member.isdir() or member.isfile() or member.islnk()
    if not is_plain or parts[:1] != (name,) or ".." in parts:
        raise tarfile.TarError(f"it holds {member.name!r}, which was not asked for")
    path, content = folder.joinpath(*parts), packed.extractfile(member)
    (path.parent if content else path).mkdir(parents=True, exist_ok=True)
    if content:
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o755 | 0o600)
