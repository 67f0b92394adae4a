"""Runs each target on its seeds, and on the inputs that once broke its parser."""

import math
import struct

import pytest

from tests.fuzz.targets import TARGETS, record


def refusal(body):
    return b"HTTP/1.1 500 X\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


ONE = record(b"\x15" + struct.pack("<f", 1))
FINDINGS = {
    "http_replies": [
        refusal(b'{"code":"x","reason":[],"message":{},"details":1}'),
        refusal(b'{"message":"\xff"}'),
        refusal(b'{"details":{"a":' + b"[" * 5000 + b"]" * 5000 + b"}}"),
    ],
    "yaml": [
        b"0x" + b"f" * 5000,
        b"- &a0 []\n"
        + b"".join(b"- &a%d %s*a%d%s\n" % (n + 1, b"[" * 150, n, b"]" * 150) for n in range(9)),
    ],
    "quantities": [b"9" * 5000],
    "event_files": [ONE.replace(struct.pack("<d", 1.5), struct.pack("<d", math.nan))],
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_promises(name):
    check, seeds = TARGETS[name]
    for data in (*seeds, *FINDINGS.get(name, ())):
        check(data)
        check(data[: len(data) // 2])
