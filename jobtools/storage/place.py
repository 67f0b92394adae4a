"""What can be done with a file or directory, wherever it lies."""

import errno
import hashlib
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import BinaryIO, Self

from trimtab.jobtools.storage import urls

_CHUNK = 8 * 2**20


class Place(ABC):
    """A file or directory. Its methods raise `OSError`, with the URL as the file name."""

    url: str

    @abstractmethod
    def at(self, url: str) -> Self:
        """Another place, reached in the same way."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """The file, for reading and seeking."""

    @abstractmethod
    def write(self) -> AbstractContextManager[BinaryIO]:
        """The file appears whole when the block ends, or else stays as it was."""

    @abstractmethod
    def files(self) -> list[str]:
        """The relative names of all files in a directory. For a file it is `[""]`."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the file or directory, if there is one."""

    @abstractmethod
    def take(self, source: "Place") -> None:
        """Become a verified copy of the file or directory `source`."""

    def __truediv__(self, name: str) -> Self:
        return self.at(urls.join(self.url, name)) if name else self

    @property
    def parent(self) -> Self:
        return self.at(urls.parent(self.url))

    def exists(self) -> bool:
        try:
            self.files()
        except FileNotFoundError:
            return False
        return True

    def copy_file(self, source: "Place") -> None:
        sent, stored = hashlib.sha256(), hashlib.sha256()
        with source.open() as original, self.write() as copy:
            while chunk := original.read(_CHUNK):
                sent.update(chunk)
                copy.write(chunk)
        with self.open() as copy:
            while chunk := copy.read(_CHUNK):
                stored.update(chunk)
        if stored.digest() != sent.digest():
            raise OSError(errno.EIO, f"the copy differs from {urls.shown(source.url)}", self.url)


def explain(error: Exception) -> str:
    """One line for a status or a log."""
    if isinstance(error, OSError) and error.filename:
        return f"{urls.shown(str(error.filename))}: {error.strerror}"
    return str(error) or type(error).__name__
