"""Each target takes any bytes, and fails on an error that its parser does not promise."""

import asyncio
import gzip
import io
import json
import math
import struct
from contextlib import suppress

from pydantic import ValidationError

from trimtab.apis import yaml_text
from trimtab.apis.quantity import Quantity
from trimtab.apis.selectors import Selector
from trimtab.controller.errors import api_error, is_outage
from trimtab.controller.rest.http.wire import Wire
from trimtab.edge.protocol import Downward, Hello, Upward, encode
from trimtab.jobtools.collector.events import scalars
from trimtab.plugins.metrics.lines import JsonLines, TextLines
from trimtab.plugins.trials.gjson import Expression

TARGETS = {}
LOOP = asyncio.new_event_loop()


def target(*seeds):
    def register(function):
        TARGETS[function.__name__] = function, seeds
        return function

    return register


def text_of(data):
    return data.decode(errors="replace")


STATUS = b'{"code":409,"reason":"AlreadyExists","message":"m","details":{"causes":[{"field":"f"}]}}'
ZIPPED = gzip.compress(STATUS, mtime=0)


@target(
    b"HTTP/1.1 409 Conflict\r\nContent-Length: %d\r\nWarning: 299 - x\r\n\r\n%s"
    % (len(STATUS), STATUS),
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 500 X\r\nRetry-After: 1\r\n\r\n" + STATUS,
    b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    + b"%x\r\n%s\r\n0\r\n\r\n" % (len(ZIPPED), ZIPPED),
    b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    + b"\x01\x7e\x00\x01{\x89\x01p\x80\x01}\x88\x00",
)
def http_replies(data):
    async def exchange():
        wire = Wire()
        wire.connection_made(Quiet())
        wire.begin(b"", may_upgrade=True)
        wire.data_received(data[: len(data) // 2])
        wire.data_received(data[len(data) // 2 :])
        wire.connection_lost(None)
        await wire.head()
        return wire.code, await wire.read_all()

    with suppress(OSError):
        code, body = LOOP.run_until_complete(exchange())
        # A watch's error has its code in the body alone.
        for error in (api_error("ask", code, body), api_error("watch", 0, body)):
            assert isinstance(is_outage(error), bool)
            assert (type(error.code), type(error.reason), type(error.details)) == (int, str, dict)
            str(error).encode()


class Quiet:
    write = abort = pause_reading = resume_reading = is_closing = lambda *_: None


@target(
    b"a: &a {b: [1, 0x1f, 1e3, y, ~, '2']}\nc:\n  <<: *a\n  d: |\n    text\n---\n- !!binary aGk=\n",
    b'? "k\\u00e9"\n: !!int "3"\n1.5: >-\n  x\n',
)
def yaml(data):
    try:
        documents = [value for _, value in yaml_text.load(text_of(data))]
    except yaml_text.YamlError:
        return
    json.dumps(documents, allow_nan=False, ensure_ascii=False).encode()
    assert [value for _, value in yaml_text.load(yaml_text.dump(documents))] == documents


JOB = {"status": {"n": 2, "conditions": [{"type": "Complete", "status": "True", "ok": True}, 1.5]}}


@target(
    b'status.conditions.#(type=="Complete")#|#(status%"T*")#',
    b"[@this].#(status.n>=1.5e0)|status.conditions.0",
)
def gjson(data):
    try:
        expression = Expression(text_of(data))
    except ValueError:
        return
    assert isinstance(expression.match(JOB), dict | None)


@target(b"app=web,tier in (a, b),!canary,n>3,example.com/x!=y,z notin (),here")
def selectors(data):
    try:
        selector = Selector(text_of(data))
    except ValueError:
        return
    again, labels = Selector(str(selector)), {"app": "web", "n": "4", "z": ""}
    assert again == selector
    assert again.matches(labels) == selector.matches(labels)


@target(b"500m", b"1.5Gi", b"-12e-3", b"+.5E")
def quantities(data):
    try:
        amount = Quantity(text_of(data))
    except ValueError:
        return
    assert Quantity(str(amount)) == amount
    assert amount + amount == amount * 2
    assert amount + 1 - amount == 1
    assert abs(int(amount)) >= abs(amount.value)


READERS = [
    TextLines(["loss", "a/b"]),
    TextLines(["loss"], [r"(\w+): (\S*)", r"(x)?(y)?"]),
    JsonLines(["loss"]),
]


@target(
    b"2026-01-02T03:04:05.678+01:00 loss=1e-3 a/b = .5 train.loss=nan loss: 2",
    b'{"loss": 0.25, "timestamp": "2026-01-02T03:04:05Z", "x": [NaN]}',
)
def metric_lines(data):
    for reader in READERS:
        for report in reader.read(text_of(data)):
            assert math.isfinite(float(report.value))
            assert math.isfinite(report.time or 0)


def record(value):
    entry = b"\x0a\x04loss" + value
    summary = b"\x0a" + bytes([len(entry)]) + entry
    event = b"\x09" + struct.pack("<d", 1.5) + b"\x2a" + bytes([len(summary)]) + summary
    return struct.pack("<QI", len(event), 0) + event + bytes(4)


@target(
    record(b"\x15" + struct.pack("<f", 0.1)) * 2,
    record(b"\x42\x0c\x08\x02\x22\x08" + struct.pack("<d", 0.1)),
    record(b"\x42\x04\x08\x09\x50\x07"),
)
def event_files(data):
    file = io.BytesIO(data)
    for scalar in scalars(file, len(data)):
        float(scalar.value)
        assert math.isfinite(scalar.time)
    assert file.tell() <= len(data)


OWNER = b'{"apiVersion":"sedna.io/v1alpha1","kind":"Dataset","namespace":"n","name":"d","uid":"1"}'


@target(
    b'{"held":[%s],"problem":"full"}' % OWNER,
    b'{"number":1,"owner":%s,"report":{"outcome":"failed","reason":"R","details":{"a":[1.5,null]},'
    b'"models":[{"format":"f","url":"/m","metrics":{"x":1e3}}]}}' % OWNER,
    b'{"owner":%s,"assignment":{"workers":{"r":"h"},"duties":[{"type":"expire","about":"a",'
    b'"seconds":1},{"type":"count","format":"csv","dataset":{"url":"/d"}}]}}' % OWNER,
)
def agent_messages(data):
    for model in (Hello, Upward, Downward):
        try:
            message = model.from_json(text_of(data))
        except ValidationError:
            continue
        # The agent stores what it has encoded, and has to read it again.
        stored = encode(model.from_json(encode(message)))
        assert encode(model.from_json(stored)) == stored
