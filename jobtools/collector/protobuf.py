"""Reads protobuf's wire format. A malformed message raises `IndexError` or `KeyError`."""

from collections.abc import Iterator

_FIXED_SIZES = {1: 8, 5: 4}


def fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(message):
        key, start = varint(message, at)
        if key & 7 == 0:
            at = varint(message, start)[1]
        elif key & 7 == 2:
            length, start = varint(message, start)
            at = start + length
        else:
            at = start + _FIXED_SIZES[key & 7]
        yield key >> 3, message[start:at]


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The value of the varint that starts at `at`, and the offset after it."""
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise IndexError("a varint has at most ten bytes")
