import codecs
import json
import socket
import struct

import pytest
from h2.connection import H2Connection
from h2.events import TrailersReceived

from tests.trials import LOSS, trial
from trimtab.jobtools.collector import collect
from trimtab.jobtools.collector.push import Receiver
from trimtab.plugins.metrics.collectors import Source
from trimtab.plugins.metrics.lines import JsonLines
from trimtab.plugins.trials.observation import Observer, ambiguities, value_of


class Steps:
    """Stands for the signal to stop. Each look at the files follows one step."""

    def __init__(self, steps):
        self.steps = list(steps)

    def wait(self, _):
        self.steps.pop(0)()
        return not self.steps


def append(file, data):
    def step():
        with file.open("ab") as opened:
            opened.write(data)

    return step


@pytest.fixture
def collected(capsys):
    def run(path, format, steps, names=("loss",)):
        collect(Source(version=1, format=format, names=list(names), path=str(path)), Steps(steps))
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        return [(name, line[name]) for line in lines for name in names if name in line]

    return run


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize(
    ("format", "line"), [("TEXT", "loss={} é"), ("JSON", '{{"loss": {}, "é": 1}}')]
)
def test_a_file_reads_the_same_however_it_is_saved_and_flushed(
    tmp_path, collected, end, encoding, format, line
):
    data = end.join([line.format("0.125"), "{broken", "", line.format("2")]).encode(encoding)
    steps = [lambda: None, *(append(tmp_path / "log", bytes([byte])) for byte in data)]
    assert collected(tmp_path / "log", format, steps) == [("loss", "0.125"), ("loss", "2")]


def test_a_file_that_is_written_anew_is_read_anew(tmp_path, collected):
    file = tmp_path / "log"
    texts = [b"loss=1\n", b"loss=2\n", codecs.BOM_UTF8 + b"loss=3 and more", b"loss=4"]
    steps = [lambda text=text: file.write_bytes(text) for text in texts]
    assert [value for _, value in collected(file, "TEXT", steps)] == ["1", "2", "3", "4"]


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def record(tag, value):
    event = (
        b"\x09" + struct.pack("<d", 1.5) + b"\x10\x07" + field(5, field(1, field(1, tag) + value))
    )
    return struct.pack("<QI", len(event), 0) + event + bytes(4)


def test_scalars_are_read_from_event_files_that_are_still_being_written(tmp_path, collected):
    """tests/engines has files that TensorFlow wrote."""
    tenth = struct.pack("<f", 0.1)
    data = record(b"loss", b"\x15" + tenth) + record(b"loss", b"\xff\xff")
    data += struct.pack("<QI", 2**21, 0) + bytes(2**21 + 4)
    data += record(b"loss", field(8, b"\x08\x02" + field(4, struct.pack("<d", 0.3))))
    data += record(b"loss", field(8, b"\x08\x01" + field(4, tenth * 2)))
    data += record(b"val_loss", b"\x15" + tenth) + record(
        b"acc", field(8, b"\x08\x09" + field(10, b"\x05"))
    )
    (tmp_path / "test").mkdir()
    file = tmp_path / "test" / "events.out.tfevents.1"
    steps = [append(file, part) for part in (data[:20], data[20:-3], data[-3:])]
    found = collected(tmp_path, "TensorFlowEvent", steps, ["loss", "test/acc", "train/acc"])
    assert found == [("loss", "0.1"), ("loss", "0.3"), ("test/acc", "5")]


def test_a_name_is_a_whole_tag_and_not_the_end_of_one(tmp_path, collected):
    tags = {b"acc": 1, b"train/acc": 2, b"pre_train/acc": 3, b"train/loss": 4}
    data = b"".join(record(tag, b"\x15" + struct.pack("<f", value)) for tag, value in tags.items())
    (tmp_path / "run").mkdir()
    names = ["acc", "loss", "train/acc", "run/train/acc", "un/acc"]
    step = append(tmp_path / "run/events.out.tfevents.1", data)
    found = collected(tmp_path, "TensorFlowEvent", [step], names)
    assert found == [("acc", "1.0"), ("train/acc", "2.0"), ("run/train/acc", "2.0")]


@pytest.mark.parametrize(
    ("folders", "name", "value"),
    [
        (["train", "validation"], "loss", None),
        (["train", "validation"], "validation/loss", "2.0"),
        (["20260102-1200/train", "20260102-1200/validation"], "loss", None),
        (["20260102-1200/train", "20260102-1300/train"], "loss", "1.0"),
        (["a/validation", "b/validation"], "validation/loss", None),
        (["top1", "top5"], "loss", None),
        (["rank_0", "rank_1"], "loss", "1.0"),
        (["logs/version_0", "logs/version_1"], "loss", "1.0"),
        (["runs/Jan31_23-59-00_pod-x7k", "runs/Feb01_00-01-00_pod-b2c"], "loss", "1.0"),
        (["eval", "."], "loss", "2.0"),
    ],
)
def test_folders_are_mixed_only_if_they_hold_one_series(tmp_path, capsys, folders, name, value):
    for number, folder in enumerate(folders, 1):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        data = record(b"loss", b"\x15" + struct.pack("<f", number))
        (tmp_path / folder / "events.out.tfevents.1").write_bytes(data)
    source = Source(version=1, format="TensorFlowEvent", names=[name], path=str(tmp_path))
    collect(source, Steps([lambda: None]))
    observer = Observer(own := trial(objective=LOSS | {"objectiveMetricName": name}))
    for line in capsys.readouterr().out.splitlines():
        observer.add(*next(JsonLines([name]).read(line)))
    assert (value_of(own), bool(ambiguities(own))) == (value, value is None)


def grpc_status(address, message):
    session, data = H2Connection(), b"\0" + len(message).to_bytes(4) + message
    session.initiate_connection()
    head = {":method": "POST", ":scheme": "http", ":authority": "sidecar", ":path": "/call"}
    session.send_headers(1, list(head.items()))
    session.send_data(1, data[:3])
    session.send_data(1, data[3:], end_stream=True)
    with socket.create_connection(address) as client, client.makefile("rb") as reply:
        client.sendall(session.data_to_send())
        client.shutdown(socket.SHUT_WR)
        events = session.receive_data(reply.read())
    [end] = [dict(each.headers) for each in events if isinstance(each, TrailersReceived)]
    return int(end[b"grpc-status"])


def test_pushed_reports_are_taken_and_other_calls_are_refused():
    """tests/engines has the calls of Katib's own SDK."""
    entries = [
        field(1, b"1970-01-01T00:00:02Z") + field(2, field(1, name) + field(2, value))
        for name, value in ((b"loss", b"0.5"), (b"loss", b"nan"), (b"other", b"1"))
    ]
    report = field(1, b"trial") + field(2, b"".join(field(1, each) for each in entries))
    receiver = Receiver("127.0.0.1:0", ["loss"])
    messages = b"\xff", field(1, b"trial") + field(2, b"loss"), report
    assert [grpc_status(receiver.server_address, each) for each in messages] == [12, 12, 0]
    assert list(receiver.read(is_last=True)) == [("loss", "0.5", 2, "")]
