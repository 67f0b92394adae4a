"""A dataset that is a folder, with a folder for each class. Each file in a class is a sample."""

import csv
import hashlib
import io
import mimetypes
from collections.abc import Iterable
from typing import NamedTuple

from trimtab.jobtools.storage import Place, urls

FOLDER = "folder"
# Files in this folder wait for someone to move them into a class.
UNLABELLED = "_unlabelled"
COLUMNS = ["file", "label"]
_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    rows: list[list[str]]
    """Each sample's file, relative to the folder's parent, and its class."""
    unlabelled: int
    left_out: list[str]
    """Files in no class, with a line break in the name, or that are no image among images."""


def is_folder(format: str) -> bool:
    return format.lower() == FOLDER


def list_samples(folder: Place) -> Listing:
    """The order mixes the classes, since a model that learns in steps would forget the first."""
    if (names := folder.files()) == [""]:
        raise ValueError("it is a file, but the Dataset's format is folder")
    names = [each for each in names if not any(map(_is_litter, each.split("/")))]
    labelled = [each for each in names if not each.startswith(f"{UNLABELLED}/")]
    samples = [each for each in labelled if "/" in each and not {*"\r\n"} & {*each}]
    if 2 * len(images := list(filter(_is_image, samples))) > len(samples):
        samples = images
    samples.sort(key=lambda each: hashlib.sha256(each.encode(errors="surrogateescape")).digest())
    rows = [[f"{urls.name_of(folder.url)}/{each}", each.partition("/")[0]] for each in samples]
    return Listing(rows, len(names) - len(labelled), sorted({*labelled} - {*samples}))


def as_csv(rows: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _is_image(name: str) -> bool:
    # Python 3.11 does not know WebP.
    return name.lower().endswith(".webp") or (mimetypes.guess_type(name)[0] or "")[:6] == "image/"
