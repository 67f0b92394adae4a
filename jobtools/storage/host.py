"""Files on a node, confined to allowed roots.

Workers can write where the agent reads. So links are first followed by hand, as the node would
follow them, and the result is then walked with links forbidden: a link that appears in between
fails the call, and cannot lead it elsewhere.
"""

import ctypes
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from trimtab.jobtools.storage import urls
from trimtab.jobtools.storage.place import Place

_MOST_LINKS = 40
_DIRECTORY = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", 0)
_RENAME_EXCHANGE = 2


@dataclass(frozen=True)
class Host:
    """A node whose `/` is seen at `mount`. Only what is in `roots` and not `hidden` may be used."""

    mount: Path = Path("/")
    roots: Sequence[str] = ("/",)
    hidden: Sequence[str] = ()

    def place(self, path: str) -> "HostPlace":
        return HostPlace(self, path)

    def resolve(self, path: str) -> list[str]:
        """The names that lead to `path`, none of which is a link."""
        real = self.real_path(path)
        if urls.is_within(real, self.hidden) or not urls.is_within(real, self.roots):
            roots = ", ".join(self.roots)
            raise PermissionError(errno.EACCES, f"outside the allowed roots {roots}")
        return [name for name in real.split("/") if name]

    def real_path(self, path: str) -> str:
        names: list[str] = []
        ahead, links = path.split("/"), 0
        while ahead:
            name = ahead.pop(0)
            if name in ("", "."):
                continue
            if name == "..":
                del names[-1:]
            elif not self.mount.joinpath(*names, name).is_symlink():
                names.append(name)
            else:
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = str(self.mount.joinpath(*names, name).readlink())
                names = [] if target.startswith("/") else names
                ahead[:0] = target.split("/")
        return "/" + "/".join(names)


@dataclass(frozen=True)
class HostPlace(Place):
    host: Host
    url: str

    def at(self, url: str) -> Self:
        return type(self)(self.host, url)

    def open(self) -> BinaryIO:
        with self._directory() as (directory, name):
            # Without O_NONBLOCK, opening a pipe would wait for a writer.
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
            if not stat.S_ISREG(os.fstat(file).st_mode):
                os.close(file)
                raise OSError(errno.EINVAL, "not a regular file")
            return os.fdopen(file, "rb")

    @contextmanager
    def write(self) -> Iterator[BinaryIO]:
        with self._directory(create=True) as (directory, name):
            draft = f".{secrets.token_hex(8)}.part"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with os.fdopen(os.open(draft, flags, 0o644, dir_fd=directory), "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                _rename(directory, draft, name)
            finally:
                _remove(directory, draft)

    def files(self) -> list[str]:
        with self._directory() as (directory, name):
            if not _is_directory(directory, name):
                os.stat(name, dir_fd=directory)
                return [""]
            found = []
            for path, folders, names, inner in os.fwalk(name, dir_fd=directory):
                # A link to a directory is listed, so that a copy fails instead of omitting it.
                links = [each for each in folders if not _is_directory(inner, each)]
                found += [str(Path(path, each).relative_to(name)) for each in (*names, *links)]
            return sorted(found)

    def remove(self) -> None:
        with suppress(FileNotFoundError), self._directory() as (directory, name):
            _remove(directory, name)

    def take(self, source: Place) -> None:
        names = source.files()
        if not names:
            raise FileNotFoundError(errno.ENOENT, "the directory is empty", source.url)
        with self._directory(create=True) as (directory, name):
            draft = f".{name}.incoming"
            path = "/".join(["", *self.host.resolve(self.url)[:-1], draft])
            _remove(directory, draft)
            for each in names:
                (self.at(path) / each).copy_file(source / each)
            if not _exchange(directory, draft, name):
                if names != [""] or _is_directory(directory, name):
                    _remove(directory, name)
                _rename(directory, draft, name)
            _remove(directory, draft)

    @contextmanager
    def directory(self, *, create: bool = False) -> Iterator[int]:
        """This place itself, opened as a directory."""
        with self._directory(create=create) as (parent, name):
            if create and not _is_directory(parent, name):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=parent)
            opened = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            try:
                yield opened
            finally:
                os.close(opened)

    @contextmanager
    def _directory(self, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open directory that holds this place, and the name in it."""
        directory = -1
        try:
            *parents, name = self.host.resolve(self.url) or ["."]
            directory = os.open(self.host.mount.resolve(), _DIRECTORY)
            for parent in parents:
                if create and not _is_directory(directory, parent):
                    with suppress(FileExistsError):
                        os.mkdir(parent, dir_fd=directory)
                outer, directory = directory, os.open(parent, _DIRECTORY, dir_fd=directory)
                os.close(outer)
            yield directory, name
        except OSError as error:
            name = str(error.filename or "")
            if error.errno is None or urls.is_remote(name) or name.startswith("/"):
                raise
            raise OSError(error.errno, error.strerror, self.url) from None
        finally:
            if directory >= 0:
                os.close(directory)


def _is_directory(directory: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False


def _remove(directory: int, name: str) -> None:
    if _is_directory(directory, name):
        shutil.rmtree(name, dir_fd=directory)
    else:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=directory)


def _rename(directory: int, old: str, new: str) -> None:
    os.replace(old, new, src_dir_fd=directory, dst_dir_fd=directory)
    _flush(directory)


def _exchange(directory: int, one: str, other: str) -> bool:
    """Swap two entries atomically, even directories. Returns false if that fails, as on NFS."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    names = directory, os.fsencode(one), directory, os.fsencode(other)
    if renameat2 is None or renameat2(*names, _RENAME_EXCHANGE) != 0:
        return False
    _flush(directory)
    return True


def _flush(directory: int) -> None:
    """Make a rename outlast a power cut, as the stored report about the rename will."""
    readable = os.open(".", os.O_RDONLY, dir_fd=directory)
    try:
        os.fsync(readable)
    finally:
        os.close(readable)
