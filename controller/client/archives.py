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

    def checked(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        if PurePosixPath(member.name).parts[:1] != (name,) or member.issym():
            raise tarfile.TarError(f"it holds {member.name!r}, which was not asked for")
        return tarfile.data_filter(member, folder)

    archive.seek(0)
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        try:
            with tarfile.open(fileobj=archive, mode="r:") as packed:
                packed.extractall(folder, filter=checked)
        except (tarfile.TarError, KeyError) as error:
            raise TrimtabError(f"the container's archive is unusable: {error}") from None
        if not (unpacked := Path(folder, name)).exists():
            raise TrimtabError(f"the container's archive lacks {name}")
        if unpacked.is_dir():
            shutil.copytree(unpacked, destination, dirs_exist_ok=True)
        else:
            unpacked.replace(destination)
