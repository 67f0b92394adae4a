"""Finds the objects in manifest files, however the files were saved."""

import codecs
import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from trimtab.apis import yaml_text
from trimtab.controller.errors import TrimtabError

_SUFFIXES = (".yaml", ".yml", ".json")
_SPACE = re.compile(r"\s*")


class ManifestError(TrimtabError):
    """A file that a user gave is unusable. The text names the file, the object and the field."""


@dataclass(frozen=True)
class Document:
    """One object of a file, not yet checked against its kind."""

    file: str
    line: int
    body: dict[str, Any]

    def __str__(self) -> str:
        metadata = self.body.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        label = " ".join(shown(part) for part in (self.body.get("kind"), name) if part)
        return f"{self.file}: line {self.line}: {label or 'object'}"


def shown(word: object) -> str:
    """Quote a word with spaces or control characters, which could hide or break a message."""
    text = str(word)
    return text if text.isprintable() and " " not in text else repr(text)


def read_documents(paths: Sequence[str | Path]) -> list[Document]:
    """Read the objects in files and in directories of manifests. `-` is standard input."""
    documents = []
    for path in map(Path, paths):
        with _reading(path):
            if str(path) == "-":
                documents += parse_documents(sys.stdin.buffer.read(), "standard input")
            elif path.is_dir():
                files = [file for file in sorted(path.iterdir()) if file.suffix in _SUFFIXES]
                files = [file for file in files if file.is_file() and file.stem != "kustomization"]
                documents += read_documents(files)
            else:
                documents += parse_documents(path.read_bytes(), str(path))
    return documents


def read_values(path: Path) -> list[tuple[int, Any]]:
    """Each document of a file that need not hold objects, with the number of its first line."""
    with _reading(path):
        values, has_stray_bytes = _parse(path.read_bytes(), str(path))
    _check_text(str(path), values, has_stray_bytes)
    return values


def parse_documents(content: bytes, file: str) -> list[Document]:
    values, has_stray_bytes = _parse(content, file)
    documents = [each for line, value in values for each in _objects(file, line, value)]
    for document in documents:
        _check_text(str(document), document.body, has_stray_bytes)
    return documents


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ManifestError(f"{path}: cannot read it: {error.strerror}") from None


def _check_text(where: str, value: Any, has_stray_bytes: bool) -> None:
    """A stray byte in a comment is harmless. In a value, kubectl would silently send U+FFFD."""
    if has_stray_bytes and "\ufffd" in json.dumps(value, ensure_ascii=False):
        raise ManifestError(f"{where}: has text that is not UTF-8; save it as UTF-8")


def _parse(content: bytes, file: str) -> tuple[list[tuple[int, Any]], bool]:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_utf16 else "utf-8-sig"
    text = content.decode(encoding, errors="replace")
    if "\0" in text:
        raise ManifestError(f"{file}: is not text in UTF-8, or in UTF-16 with a byte order mark")
    try:
        return _values(text), text != content.decode(encoding, errors="ignore")
    except yaml_text.YamlError as error:
        raise ManifestError(f"{file}: {error}") from None


def _values(text: str) -> list[tuple[int, Any]]:
    # Files joined with `cat` keep their byte order marks, and kubectl skips those.
    as_yaml = yaml_text.load(re.sub(r"(?m)(^---.*\n)\ufeff", r"\1", text))
    if not text.lstrip().startswith("{"):
        return list(as_yaml)
    try:
        return list(_json_stream(text))
    except RecursionError:
        return list(as_yaml)
    except ValueError as not_json:
        try:
            return list(as_yaml)
        except yaml_text.YamlError:
            if isinstance(not_json, json.JSONDecodeError) and re.match(r'\s*\{\s*"', text):
                problem = f"line {not_json.lineno}: invalid JSON: {not_json.msg}"
                raise yaml_text.YamlError(problem) from None
            raise


def _json_stream(text: str) -> Iterator[tuple[int, Any]]:
    decoder, position = json.JSONDecoder(parse_float=_json_number, parse_constant=_not_json), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield text.count("\n", 0, space.end()) + 1, value


def _json_number(text: str) -> int | float:
    """Read 2.0 as 2, which is what kubectl sends after it has decoded and encoded a file."""
    number = float(text)
    if not math.isfinite(number):
        _not_json(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _not_json(text: str) -> NoReturn:
    """Refuse `NaN` and the like. kubectl reads such a file as YAML, in which they are text."""
    raise ValueError(text)


def _objects(file: str, line: int, value: Any) -> Iterator[Document]:
    if value is None:
        return
    if not isinstance(value, dict):
        found = "a list; put it under `items` of a List" if isinstance(value, list) else "text"
        raise ManifestError(f"{file}: line {line}: expected an object with a kind, found {found}")
    document = Document(file, line, value)
    for field in ("apiVersion", "kind"):
        if not value.get(field) or not isinstance(value[field], str):
            raise ManifestError(f"{document}: {field}: is missing")
    if not value["kind"].endswith("List") or "items" not in value:
        yield document
        return
    if not isinstance(value["items"], list | None):
        raise ManifestError(f"{document}: items: must be a list")
    # The server leaves the kind off the items of a typed list such as ConfigMapList.
    implied = {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
    for item in value["items"] or []:
        yield from _objects(file, line, implied | item if isinstance(item, dict) else item)
