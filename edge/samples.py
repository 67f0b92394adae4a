"""Reads the samples of a dataset file that may be growing, from any place in it.

A sample is a line, or in CSV a record after the header. It counts once its line end is written.
Blank samples never count.
"""

import codecs
import csv
import hashlib
import io
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO

FORMATS = ("txt", "csv")

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DELIMITERS = (b",", b";", b"\t", b"|")
_GLIMPSE, _BLOCK, _LONGEST_SAMPLE = 2**12, 2**20, 2**24


class SampleFile:
    """Ignores what is appended after it is opened. Raises `ValueError` for an unreadable file."""

    def __init__(self, file: BinaryIO, format: str) -> None:
        if format.lower() not in FORMATS:
            raise ValueError(f"the format {format!r} is neither txt nor csv")
        self._file, self._is_csv = file, format.lower() == "csv"
        self._size = file.seek(0, os.SEEK_END)
        self._head = self._read(0, _GLIMPSE)
        mark = next((each for each in _MARKS if self._head.startswith(each)), b"")
        self._first, self._encoding = len(mark), _MARKS.get(mark, "utf-8")
        if b"\0" in self._in_utf8(self._head[self._first :]):
            raise ValueError("it is not text in UTF-8, nor in UTF-16 with a byte order mark")
        self._delimiter = self._find_delimiter() if self._is_csv else b""
        self.has_unfinished_sample = False
        """Set once `blocks` has reached the end of the file."""

    @cached_property
    def header(self) -> bytes | None:
        """The first record of a CSV file."""
        blocks = self._records(0, self._size) if self._is_csv else iter(())
        return next((records[0] for records, _ in blocks if records), None)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[list[bytes], int]]:
        """Lists of samples in UTF-8, each with the offset at which reading can go on."""
        before_header = self._is_csv and start == 0
        for records, offset in self._records(start, self._size if stop is None else stop):
            if before_header and records:
                before_header, records = False, records[1:]
            if not before_header:
                yield records, offset

    def fields(self, sample: bytes) -> list[str]:
        text = sample.decode(errors="surrogateescape")
        if not self._is_csv:
            return text.split()
        if '"' not in text:
            return [cell.lstrip(" ") for cell in text.split(self._delimiter.decode())]
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_SAMPLE))
        lines = io.StringIO(text, newline=None)
        return next(csv.reader(lines, delimiter=self._delimiter.decode(), skipinitialspace=True))

    def fingerprint(self, offset: int) -> str:
        """A hash of the first and last bytes before `offset`, which appending does not change."""
        if offset == 0:
            return ""
        tail = self._read(max(offset - _GLIMPSE, 0), min(offset, _GLIMPSE))
        parts = [b"csv" if self._is_csv else b"txt", self._head[:offset], tail]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def _records(self, start: int, stop: int) -> Iterator[tuple[list[bytes], int]]:
        offset, size = max(start, self._first), _GLIMPSE
        while offset < stop:
            data = self._read(offset, min(size, stop - offset))
            text = self._in_utf8(data)
            records, used = self._split(text)
            if used:
                offset += self._stored_size(text[:used])
                yield records, offset
            if len(data) < size:
                self.has_unfinished_sample = bool(text[used:].strip())
                return
            if not used and size >= _LONGEST_SAMPLE:
                hint = "; is a quote left open?" if self._is_csv else ""
                raise ValueError(f"the sample at byte {offset} is longer than 16 MiB{hint}")
            size = min(2 * size, _BLOCK) if used else 2 * size

    def _split(self, text: bytes) -> tuple[list[bytes], int]:
        """The whole records that are not blank, and where the last one ends."""
        if self._is_csv and b'"' in text:
            records, used = [], 0
            while found := self._csv_record.match(text, used):
                records.append(found[1])
                used = found.end()
        else:
            used = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
            records = text[:used].splitlines()
        # A spreadsheet writes an empty row as its delimiters.
        blank = b" \t\f\v" + self._delimiter
        return [each for each in records if each.strip(blank)], used

    def _find_delimiter(self) -> bytes:
        head = self._in_utf8(self._head[self._first :])
        if excels_hint := re.match(rb"sep=([,;\t|])[\r\n]", head):
            self._first += self._stored_size(excels_hint[0])
            return excels_hint[1]
        unquoted = re.sub(rb'"[^"]*"', b"", head)
        first_line = b"".join(unquoted.strip().splitlines()[:1])
        return max(_DELIMITERS, key=first_line.count)

    @cached_property
    def _csv_record(self) -> re.Pattern[bytes]:
        # The csv module cannot tell a finished record from one that is still being written.
        delimiter = re.escape(self._delimiter)
        field = rb' *+(?:"(?:[^"]++|"")*+"|(?!"))[^%b\r\n]*+' % delimiter
        return re.compile(rb"(%b(?:%b%b)*+)[\r\n]" % (field, delimiter, field))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(max(min(size, self._size - offset), 0))

    def _in_utf8(self, data: bytes) -> bytes:
        if self._encoding == "utf-8":
            return data
        return codecs.getincrementaldecoder(self._encoding)().decode(data).encode()

    def _stored_size(self, text: bytes) -> int:
        return len(text if self._encoding == "utf-8" else text.decode().encode(self._encoding))
