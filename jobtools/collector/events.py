"""Reads the scalars in TensorFlow's event files: protobuf messages in TFRecord frames."""

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO

from trimtab.jobtools.collector.protobuf import fields, varint
from trimtab.plugins.metrics.lines import Report

# A record is a head (a length and its checksum), the message, and a foot (the message's checksum).
_HEAD, _FOOT = struct.Struct("<QI"), 4
# A larger record is a graph or an image.
_LARGEST = 1 << 20
# For each type of tensor: the format of an item, and the field that lists such items.
_FLOATS = {1: ("<f", 5), 2: ("<d", 6)}
_INTEGERS = {3: ("<i", 7), 9: ("<q", 10)}


def scalars(file: BinaryIO, size: int) -> Iterator[Report]:
    """Read on from the file's position, and leave it before the first incomplete record."""
    while (start := file.tell()) + _HEAD.size <= size:
        length, _ = _HEAD.unpack(file.read(_HEAD.size))
        if (end := file.tell() + length + _FOOT) > size:
            file.seek(start)
            return
        record = file.read(length) if length <= _LARGEST else b""
        file.seek(end)
        try:
            yield from list(_of_event(record))
        except (IndexError, KeyError, TypeError, struct.error):
            continue


def _of_event(record: bytes) -> Iterator[Report]:
    event = dict(fields(record))
    [time] = struct.unpack("<d", event.get(1, bytes(8)))
    for number, body in fields(event.get(5, b"")):
        entry = dict(fields(body)) if number == 1 else {}
        value = _shortest("<f", entry[2]) if 2 in entry else _of_tensor(entry.get(8, b""))
        if value and math.isfinite(time):
            yield Report(entry[1].decode(errors="replace"), value, time)


def _of_tensor(body: bytes) -> str | None:
    tensor = dict(fields(body))
    kind = varint(tensor.get(1, b"\0"), 0)[0]
    if kind not in _FLOATS | _INTEGERS:
        return None
    form, field = (_FLOATS | _INTEGERS)[kind]
    if kind in _INTEGERS and 4 not in tensor:
        number, end = varint(tensor[field], 0)
        return str(number - (number >> 63 << 64)) if end == len(tensor[field]) else None
    data = tensor.get(4) or tensor.get(field, b"")
    return _shortest(form, data) if len(data) == struct.calcsize(form) else None


def _shortest(form: str, data: bytes) -> str:
    """The shortest text for a float, so that a 32-bit 0.1 does not read as 0.10000000149."""
    [value] = struct.unpack(form, data)
    for digits in range(1, 9) if form == "<f" and abs(value) < 1e38 else ():
        if struct.pack(form, short := float(f"{value:.{digits}g}")) == data:
            return repr(short)
    return repr(value)
