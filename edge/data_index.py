"""The list of remote files that a set of samples names.

Its first line is their base URL, and each later line a file under it. Blank lines and lines that
start with `#` mean nothing.
"""

import re
from collections.abc import Iterable, Iterator

from trimtab.jobtools.storage import urls

# An extension starts with a letter, so that a label such as 0.5 is no file.
_FILE = re.compile(r"[^#\n\r][^\n\r]*\.[A-Za-z][A-Za-z0-9]{0,15}")


def named_files(fields: Iterable[str]) -> list[str]:
    """The fields of a sample that look like files beside the dataset's."""
    return [
        field
        for field in map(str.strip, fields)
        if _FILE.fullmatch(field) and urls.is_relative(field) and "://" not in field
    ]


def index_lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode(errors="surrogateescape")


def read_index(lines: Iterable[str]) -> tuple[str, Iterator[str]]:
    """The base URL and the files. Raises `ValueError` if there is no such URL."""
    entries = (line for line in map(str.strip, lines) if line and line[0] != "#")
    base = next(entries, "")
    if not urls.is_remote(base):
        raise ValueError("a data index starts with an s3 or http(s) URL")
    return base, entries
