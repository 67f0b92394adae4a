"""What passes from the sender to the receiver."""

import hashlib
import json
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from trimtab.jobtools.storage import urls

# The exit code of a check that another user might pass. Its output is a `Denial`.
DENIED = 13
# The variables that hold the keys of an S3 Secret begin with this.
S3_PREFIX = "TRIMTAB_S3_"
# A folder whose name begins with this holds a copy that is under way.
DRAFT = ".trimtab-cp-"
DIGEST_BYTES = hashlib.sha256().digest_size
_VERSION, _CHUNK, _LONGEST_LIST = 1, 8 << 20, 1 << 28


class Refusal(Exception):
    """The copy cannot go on, for the reason in the text."""


class Header(NamedTuple):
    version: int
    name: str
    """The last part of the source's path."""
    files: int
    size: int


class Entry(NamedTuple):
    name: str
    """The path inside the folder that is copied. It is empty if a single file is copied."""
    size: int
    is_executable: bool = False


class Denial(NamedTuple):
    """Whose file or folder was in the way."""

    user: int
    group: int
    is_empty: bool


def write_list(name: str, entries: Sequence[Entry], stream: BinaryIO) -> None:
    header = Header(_VERSION, name, len(entries), sum(each.size for each in entries))
    stream.write(f"{json.dumps(header)}\n{json.dumps(entries)}\n".encode())


def header_in(line: bytes) -> Header:
    try:
        version, name, files, size = json.loads(line)
        if version == _VERSION:
            return Header(version, str(name), int(files), int(size))
    except (ValueError, TypeError):
        pass
    raise Refusal("the two ends do not match; give an --image of this command's release")


def read_list(stream: BinaryIO) -> tuple[Header, list[Entry]]:
    """The sender may run in any image, so no name is trusted."""
    header = header_in(stream.readline(_LONGEST_LIST))
    try:
        listed = json.loads(stream.readline(_LONGEST_LIST))
        entries = [Entry(str(name), int(size), bool(runs)) for name, size, runs in listed]
    except (ValueError, TypeError):
        raise Refusal("the list of files broke off") from None
    names = [each.name for each in entries]
    for name in [header.name] if names == [""] else names:
        if not urls.is_relative(name) or {"", "."} & set(name.split("/")):
            raise Refusal(f"the source holds {name!r}, which is no path inside the destination")
    return header, entries


def pass_on(source: BinaryIO, size: int, target: BinaryIO) -> bytes | None:
    """Copy `size` bytes and return their digest, or `None` if there are fewer."""
    digest = hashlib.sha256()
    while size > 0:
        if not (chunk := source.read(min(size, _CHUNK))):
            return None
        digest.update(chunk)
        target.write(chunk)
        size -= len(chunk)
    return digest.digest()
