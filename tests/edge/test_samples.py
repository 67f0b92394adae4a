import codecs
import csv
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.edge.samples import SampleFile
from trimtab.edge.worker import Dataset, WorkerError

TXT = "a.jpg 1\nb é.jpg 0\n"
CSV = 'text,label\n"two\nlines, one cell",1\n5" nail,0\n'
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "blank lines": lambda text: f"\n \n{text}\n\t\n".encode(),
    "half-written": lambda text: f"{text}c.j".encode(),
}


def rows(data, format, start=0, is_settled=False):
    file = SampleFile(io.BytesIO(data), format)
    file.is_settled = is_settled
    blocks = list(file.blocks(start))
    found = [file.fields(sample) for samples, _ in blocks for sample in samples]
    return found, blocks[-1][1] if blocks else start


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(how):
    assert rows(SAVED[how](TXT), "txt")[0] == [["a.jpg", "1"], ["b", "é.jpg", "0"]]
    assert rows(SAVED[how](CSV), "CSV")[0] == [["two\nlines, one cell", "1"], ['5" nail', "0"]]


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
def test_a_spreadsheets_delimiter_and_empty_rows(delimiter):
    text = 'a,"b"\n1,"x\ny"\n,\n2,z\n'.replace(",", delimiter)
    assert rows(text.encode(), "csv")[0] == [["1", "x\ny"], ["2", "z"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_excels_separator_line_and_spaces_after_separators(encoding):
    text = 'sep=;\r\na,b,c; d\n1; "x\ny"\n2; z\n'
    assert rows(text.encode(encoding), "csv")[0] == [["1", "x\ny"], ["2", "z"]]


@pytest.mark.parametrize("text", ["", "\n\n", "a,b", "a,b\n", 'a,b\n1,"open\n'])
def test_a_csv_file_with_no_whole_record_has_no_sample(text):
    assert rows(text.encode(), "csv")[0] == []


CELLS = st.text('ab,;"\n é😀', max_size=6).map(lambda text: f"x{text}")


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(CELLS, CELLS).map(list), max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.lists(st.integers(4, 200), max_size=6),
)
def test_what_the_csv_module_writes_is_read_once_wherever_the_writer_pauses(table, encoding, cuts):
    text = io.StringIO()
    csv.writer(text).writerows([["first", "second"], *table])
    data, found, offset = text.getvalue().encode(encoding), [], 0
    for cut in [*sorted(cuts), len(data)]:
        more, offset = rows(data[:cut], "csv", offset)
        found += more
    assert found == table


def test_a_long_line_is_one_sample_and_an_endless_one_is_an_error():
    assert len(rows(b"a\n" + b"x" * 3_000_000 + b"\nb\n", "txt")[0]) == 3
    with pytest.raises(ValueError, match="at byte 4 is longer than 16 MiB; is a quote left open"):
        rows(b'a,b\n"' + b"x\n" * 2**23, "csv")


def test_the_fingerprint_stays_as_it_is():
    """Statuses hold it. With another, a later release would take each file for a new one."""
    file = SampleFile(io.BytesIO(b"a 1\n" * 3000), "txt")
    assert file.fingerprint(10_000) == "6ec68c261e789cce"


def test_a_binary_file_and_an_unknown_format_are_named():
    with pytest.raises(ValueError, match="not text in UTF-8"):
        rows("1 2\n".encode("utf-16-le"), "txt")
    with pytest.raises(ValueError, match="'parquet' is neither txt nor csv"):
        rows(b"", "parquet")


def test_a_worker_reads_a_dataset_and_only_the_files_beside_it(tmp_path, capsys):
    (tmp_path / "data.csv").write_text(f"{CSV}unended")
    os.utime(tmp_path / "data.csv", (0, 0))
    dataset = Dataset(tmp_path / "data.csv", "csv")
    assert (dataset.columns, len(dataset)) == (["text", "label"], 2)
    assert [label for _, label in dataset] == ["1", "0"]
    assert "leaving out the last sample" in capsys.readouterr().err
    assert dataset.file("images/a.jpg") == tmp_path / "images/a.jpg"
    for name in ("../a.jpg", "/etc/a.jpg"):
        with pytest.raises(WorkerError, match="outside the dataset's directory"):
            dataset.file(name)


@pytest.mark.parametrize(
    "how", [each for each in SAVED if each not in ("half-written", "blank lines")]
)
def test_a_last_row_with_no_line_end_counts_once_when_the_file_has_settled(how):
    for text, format in ((TXT, "txt"), (CSV, "csv")):
        whole, data = rows(SAVED[how](text), format)[0], SAVED[how](text.rstrip("\n"))
        assert rows(data, format)[0] == whole[:-1]
        found, offset = rows(data, format, is_settled=True)
        assert found == whole
        for rest in ("", "7", '7,"x\ny"' * (format == "csv")):
            grown = SAVED[how](f"{text[:-1]}{rest}\nnext,1\n")
            assert [each[0][:4] for each in rows(grown, format, offset)[0]] == ["next"]
            file = SampleFile(io.BytesIO(grown), format)
            assert [file.fields(e) for block, _ in file.blocks(0, offset) for e in block] == whole


@settings(derandomize=True, database=None, max_examples=100, deadline=None)
@given(st.integers(0, 8), st.sampled_from(["\n", "\r\n"]), st.lists(st.integers(0, 80), max_size=8))
def test_no_pause_of_a_writer_changes_the_count(count, end, cuts):
    data = end.join(["a,b", *(f"{n}00,{n}11" for n in range(count))]).encode()
    found, offset = [], 0
    for cut in [*sorted(cuts), len(data)]:
        more, offset = rows(data[:cut], "csv", offset, is_settled=True)
        found += more
    assert [each[0] for each in found] == [f"{n}00" for n in range(count)]


@pytest.mark.parametrize(
    "above",
    [
        "Sales 2024\n",
        "Sales, by month\n\n",
        "Sales;;\n;;\n",
        "# made by a tool\n# a; b\n",
        '"Sales"\n',
    ],
)
def test_a_title_or_a_comment_above_the_header_is_left_out(above):
    file = SampleFile(io.BytesIO(f"{above}a;b;c\n1,5;2;3\n# checked\n4;5;6\n".encode()), "csv")
    assert [each for block, _ in file.blocks() for each in block] == [b"1,5;2;3", b"4;5;6"]
    assert (file.header, file.oddities) == (b"a;b;c", {"comments": 1})


@pytest.mark.parametrize("header", ["features", ",a,b", "# x,y,z", "a,,"])
def test_an_unusual_header_is_no_title(header):
    assert rows(f"{header}\n1,2,3\n4,5,6\n".encode(), "csv")[0] == [list("123"), list("456")]


def test_a_worker_reads_the_last_row_unless_it_is_being_written(tmp_path, monkeypatch):
    (path := tmp_path / "data.csv").write_text("a,b\n1,2\n3,4")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    assert len(Dataset(path, "csv")) == 2
    monkeypatch.setattr("time.sleep", lambda seconds: path.write_text("a,b\n1,2\n3,45"))
    assert len(Dataset(path, "csv")) == 1
