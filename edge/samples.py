"""Reads the samples of a dataset file that may be growing, from any place in it.

A sample is a line, or in CSV a record after the header. It counts once its line end is written, or
once the file has stopped changing. Blank samples never count, nor do a CSV file's comments.
"""

import codecs
import csv
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from statistics import multimode
from typing import BinaryIO

FORMATS = ("txt", "csv")

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DELIMITERS = (b",", b";", b"\t", b"|")
_GLIMPSE, _BLOCK, _LONGEST_SAMPLE = 2**12, 2**20, 2**24
# The header is sought among this many records.
_FIRST_RECORDS = 20
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_ODD = re.compile(rb'[\s",;|]*(#|(grand |sub-?)?totals?\b)', re.IGNORECASE)


class SampleFile:
    """Ignores what is appended after it is opened. Raises `ValueError` for an unreadable file."""

    def __init__(self, file: BinaryIO, format: str) -> None:
        if format.lower() not in FORMATS:
            raise ValueError(f"the format {format!r} is neither txt nor csv")
        self._file, self._is_csv = file, format.lower() == "csv"
        self.size = file.seek(0, os.SEEK_END)
        self._head = self._read(0, _GLIMPSE)
        mark = next((each for each in _MARKS if self._head.startswith(each)), b"")
        self._first, self._encoding = len(mark), _MARKS.get(mark, "utf-8")
        if b"\0" in self._in_utf8(self._head[self._first :]):
            raise ValueError("it is not text in UTF-8, nor in UTF-16 with a byte order mark")
        self._delimiter = self._find_delimiter() if self._is_csv else b""
        self.is_settled = False
        """Set it if the file has stopped changing. A last sample with no line end then counts."""
        self.has_unfinished_sample = False
        """Set once `blocks` has reached the end of the file."""
        self.oddities = Counter[str]()
        """How many `comments` `blocks` has left out, and how many `odd` samples it has yielded."""

    @property
    def header(self) -> bytes | None:
        """The first record of a CSV file that is no title or comment."""
        return self._first_records[self.titles] if self._first_records else None

    @cached_property
    def titles(self) -> int:
        """How many records of a CSV file stand above its header."""
        rows = list(map(self.fields, self._first_records))
        width = max(multimode(map(len, rows)), default=0)
        for number, row in enumerate(rows):
            # A spreadsheet pads a title with empty cells.
            is_padded = width > 2 and row[0].strip() and not "".join(row[1:]).strip()
            if not (is_padded or (len(row) != width and (len(row) == 1 or row[0][:1] == "#"))):
                # Above a row of numbers, even a short row is the header.
                has_names = not any(map(_NUMBER.fullmatch, row))
                return number if has_names or not number else number - 1
        return 0

    @property
    def may_have_second_header(self) -> bool:
        """Whether the first sample alone has no number, as a row of units would."""
        records = [each for each in self._first_records[self.titles + 1 :] if not _ODD.match(each)]
        numeric = [any(map(_NUMBER.fullmatch, self.fields(each))) for each in records]
        return len(numeric) > 2 and not numeric[0] and all(numeric[1:])

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[list[bytes], int]]:
        """Lists of samples in UTF-8, each with the offset at which reading can go on.

        `stop` is such an offset. One that lies within a line is where a settled file once ended.
        """
        unwanted = self.titles + 1 if self._is_csv and start == 0 else 0
        # No offset is given before the first sample, as more lines may show a header to be a title.
        has_begun = not unwanted
        is_final = self.is_settled or stop is not None
        for records, offset, is_odd in self._records(start, stop, is_final):
            if unwanted:
                records, unwanted = records[unwanted:], max(unwanted - len(records), 0)
            records = list(filter(self._is_sample, records)) if is_odd else records
            if has_begun := has_begun or bool(records):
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

    @cached_property
    def _first_records(self) -> list[bytes]:
        blocks = self._records(0, None, is_final=False) if self._is_csv else ()
        return list(islice(chain.from_iterable(each[0] for each in blocks), _FIRST_RECORDS))

    def _is_sample(self, record: bytes) -> bool:
        """A row that only looks like a total or a comment may be a sample, so it stays one."""
        if not (odd := _ODD.match(record)):
            return True
        is_comment = self._is_csv and odd[1] == b"#" and self._surplus_fields(record) != 0
        self.oddities["comments" if is_comment else "odd"] += 1
        return not is_comment

    def _surplus_fields(self, record: bytes) -> int:
        return len(self.fields(record)) - len(self.fields(self.header or b""))

    def _records(
        self, start: int, stop: int | None, is_final: bool
    ) -> Iterator[tuple[list[bytes], int, bool]]:
        """Each block's records that are not blank, its end, and whether it may hold an odd one."""
        offset, size, stop = max(start, self._first), _GLIMPSE, self.size if stop is None else stop
        # Within a line, the rest belongs to a sample that was counted while the file ended there.
        ends = tuple(each.encode(self._encoding) for each in "\r\n")
        before = self._read(max(offset - 2, 0), min(offset, 2))
        is_rest = offset > self._first and not before.endswith(ends)
        # A spreadsheet writes an empty row as its delimiters.
        blank = b" \t\f\v" + self._delimiter
        while offset < stop:
            data = self._read(offset, min(size, stop - offset))
            text = self._in_utf8(data)
            records, used = self._split(text)
            if is_final and len(data) < size and text[used:].strip(blank):
                last = self._split(text[used:] + b"\n")[0]
                if last and ((is_rest and not records) or self._surplus_fields(last[0]) >= 0):
                    records, used = records + last, len(text)
            if used:
                offset += self._stored_size(text[:used])
                records, is_rest = records[1:] if is_rest else records, False
                is_odd = b"#" in text or b"otal" in text or b"OTAL" in text
                yield [each for each in records if each.strip(blank)], offset, is_odd
            if len(data) < size:
                self.has_unfinished_sample = bool(text[used:].strip(blank)) and not is_rest
                return
            if not used and size >= _LONGEST_SAMPLE:
                hint = "; is a quote left open?" if self._is_csv else ""
                raise ValueError(f"the sample at byte {offset} is longer than 16 MiB{hint}")
            size = min(2 * size, _BLOCK) if used else 2 * size

    def _split(self, text: bytes) -> tuple[list[bytes], int]:
        """The whole records, and where the last one ends."""
        if self._is_csv and b'"' in text:
            records, used = [], 0
            while found := self._csv_record.match(text, used):
                records.append(found[1])
                used = found.end()
        else:
            used = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
            records = text[:used].splitlines()
        return records, used

    def _find_delimiter(self) -> bytes:
        head = self._in_utf8(self._head[self._first :])
        if excels_hint := re.match(rb"sep=([,;\t|])[\r\n]", head):
            self._first += self._stored_size(excels_hint[0])
            return excels_hint[1]
        unquoted = re.sub(rb'"[^"]*"', b"", head)
        lines = [each for each in unquoted.splitlines() if each.strip()][:_FIRST_RECORDS] or [b""]

        def fitness(delimiter: bytes) -> tuple[int, int]:
            """How many lines have it equally often. A title has none, or another."""
            counts = Counter(filter(None, (each.count(delimiter) for each in lines)))
            return max(counts.values(), default=0), lines[0].count(delimiter)

        return max(_DELIMITERS, key=fitness)

    @cached_property
    def _csv_record(self) -> re.Pattern[bytes]:
        # The csv module cannot tell a finished record from one that is still being written.
        delimiter = re.escape(self._delimiter)
        field = rb' *+(?:"(?:[^"]++|"")*+"|(?!"))[^%b\r\n]*+' % delimiter
        return re.compile(rb"(%b(?:%b%b)*+)[\r\n]" % (field, delimiter, field))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(max(min(size, self.size - offset), 0))

    def _in_utf8(self, data: bytes) -> bytes:
        if self._encoding == "utf-8":
            return data
        return codecs.getincrementaldecoder(self._encoding)().decode(data).encode()

    def _stored_size(self, text: bytes) -> int:
        return len(text if self._encoding == "utf-8" else text.decode().encode(self._encoding))
