"""A Trial's sidecar: logs the metrics that its job writes to files or pushes."""

import codecs
import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from trimtab.jobtools.collector import events, push
from trimtab.plugins.metrics.collectors import LISTENING_FILE, Source
from trimtab.plugins.metrics.lines import PREFIX_KEY, Report, is_number

_POLL_SECONDS = 0.5
_CHUNK = 1 << 20


def collect(source: Source, stop: threading.Event) -> None:
    """Print metrics as JSON lines for the manager, until `stop` is set and the files are read."""
    reader, is_last = _reader(source), False
    while not is_last:
        is_last = stop.wait(_POLL_SECONDS)
        for name, value, time, prefix in reader.read(is_last=is_last):
            print(json.dumps({"timestamp": time, PREFIX_KEY: prefix, name: value}), flush=True)


def _reader(source: Source) -> "push.Receiver | _EventFiles | _TextFile":
    if source.format == "Push":
        receiver = push.Receiver(source.path or "", source.names)
        Path(LISTENING_FILE).touch()
        return receiver
    return _EventFiles(source) if source.format == "TensorFlowEvent" else _TextFile(source)


class _TextFile:
    def __init__(self, source: Source) -> None:
        self._path, self._lines = Path(source.path or ""), source.lines()
        self._start(b"")

    def _start(self, head: bytes) -> None:
        is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_wide else "utf-8-sig"
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._offset, self._rest, self._tail = 0, "", b""

    def read(self, *, is_last: bool) -> Iterator[Report]:
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            # If the bytes that were read last are no longer there, the file has been written anew.
            file.seek(self._offset - len(self._tail))
            if self._offset < 2 or file.read(len(self._tail)) != self._tail:
                yield from self._lines.read(self._rest if self._offset >= 2 else "")
                file.seek(0)
                self._start(file.read(2))
            file.seek(self._offset)
            while chunk := file.read(_CHUNK):
                self._offset, self._tail = self._offset + len(chunk), (self._tail + chunk)[-256:]
                *whole, self._rest = re.split("[\r\n]", self._rest + self._decoder.decode(chunk))
                if len(self._rest) > _CHUNK:
                    whole, self._rest = [*whole, self._rest], ""
                for line in whole:
                    yield from self._lines.read(line)
        if is_last:
            yield from self._lines.read(self._rest)


class _EventFiles:
    def __init__(self, source: Source) -> None:
        self._directory, self._names = Path(source.path or ""), source.names
        self._offsets: dict[Path, int] = {}

    def read(self, *, is_last: bool) -> Iterator[Report]:
        for path in filter(Path.is_file, sorted(self._directory.rglob("*tfevents*"))):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                for tag, value, time, _ in events.scalars(file, path.stat().st_size):
                    for name in self._names:
                        if _is_name_of(name, tag, path.parent) and is_number(value):
                            yield Report(name, value, time, self._prefix(name, tag, path.parent))
                self._offsets[path] = file.tell()

    def _prefix(self, name: str, tag: str, directory: Path) -> str:
        """The folders that lead to `directory` and that `name` leaves out."""
        folders = directory.relative_to(self._directory).parts
        left_out = max(len(folders) - name.removesuffix(tag).count("/"), 0)
        return "".join(f"{each}/" for each in folders[:left_out])


def _is_name_of(name: str, tag: str, directory: Path) -> bool:
    """A name is a whole tag, which the file's directory may precede, as in `test/accuracy`."""
    folders = name.removesuffix(f"/{tag}")
    return name == tag or (folders != name and f"/{directory}".endswith(f"/{folders}"))
