"""Downloads one input of a worker. It runs as an init container: `python -m trimtab.edge.fetch`.

`SOURCE` is the URL, and the arguments say what kind of input it is and where it goes:

- `model PATH`: a file or directory. An archive is unpacked into a directory.
- `file PATH`: a file, as it is.
- `dataset PATH FORMAT`: a dataset file, and beside it the files that its samples name, or the
  samples of a folder.
- `index DIRECTORY`: the files that a data index lists. `DATA` is the URL that they must lie under.
"""

import io
import os
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from trimtab.edge import folders
from trimtab.edge.data_index import named_files, read_index
from trimtab.edge.samples import SampleFile
from trimtab.edge.worker.environment import place_in
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import Place, explain, place_at, urls

_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def fetch_model(source: Place, target: Path) -> None:
    if not target.name.endswith((".zip", *_TAR)):
        place_at(str(target)).take(source)
        return
    archive = target.with_name(f".{target.name}")
    place_at(str(archive)).take(source)
    shutil.rmtree(target, ignore_errors=True)
    try:
        if target.suffix == ".zip":
            with zipfile.ZipFile(archive) as members:
                _refuse_escapes(members.namelist())
                members.extractall(target)
        else:
            with tarfile.open(archive) as tar:
                _refuse_escapes(tar.getnames())
                tar.extractall(target, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, ValueError) as error:
        raise ValueError(f"cannot unpack {urls.shown(source.url)}: {error}") from None
    archive.unlink()


def fetch_dataset(source: Place, target: Path, format: str) -> None:
    if folders.is_folder(format):
        names = (name for name, _ in folders.list_samples(source).rows)
        _fetch_files(source.parent, names, target.parent)
        return
    place_at(str(target)).take(source)
    with target.open("rb") as file:
        dataset = SampleFile(file, format)
        rows = (dataset.fields(each) for samples, _ in dataset.blocks() for each in samples)
        _fetch_files(source.parent, (n for row in rows for n in named_files(row)), target.parent)


def fetch_indexed(index: Place, data: Place, target: Path) -> None:
    with index.open() as file:
        text = file.read().decode("utf-8-sig", errors="surrogateescape")
    base, names = read_index(io.StringIO(text))
    if base != urls.shown(data.url):
        raise ValueError(f"{urls.shown(index.url)} lists files outside {urls.shown(data.url)}")
    _fetch_files(data, names, target)


def _fetch_files(base: Place, names: Iterable[str], target: Path) -> None:
    for name in dict.fromkeys(names):
        try:
            with (base / name).open() as file, (place_at(str(target)) / name).write() as copy:
                shutil.copyfileobj(file, copy, 8 * 2**20)
        except FileNotFoundError as error:
            # Text such as example.com looks like a file too.
            print(f"passing over {explain(error)}")


def _refuse_escapes(names: Iterable[str]) -> None:
    for name in names:
        if not urls.is_relative(name):
            raise ValueError(f"its member {name!r} leads out of it")


def main(what: str, path: str, format: str = "") -> None:
    heed_sigterm()
    source, target = place_in("SOURCE"), Path(path)
    try:
        if what == "model":
            fetch_model(source, target)
        elif what == "dataset":
            fetch_dataset(source, target, format)
        elif what == "index":
            fetch_indexed(source, place_in("DATA"), target)
        else:
            place_at(path).take(source)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot fetch: {explain(error)}")
    print(f"fetched {urls.shown(os.environ['SOURCE'])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
