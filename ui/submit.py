"""Sends a manifest to the API server, and finds the line that each of its remarks is about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import yaml

from trimtab.apis import Unstructured
from trimtab.controller import AlreadyExists, ApiError, Client, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.client.entry import read_entry
from trimtab.controller.documents import Document, ManifestError, parse_documents
from trimtab.controller.rest.connection import Call, warning_text
from trimtab.controller.rest.transport import APPLY
from trimtab.ui.board import address_of

_FILE = "manifest"
_MOST_OBJECTS = 100
_PATH = re.compile(r"\b(?:metadata|spec|data|status)(?:\.[\w-]+|\[[^\]]*\])+|(?<=field \")[^\"]+")
_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")
_NEXT_FAULT = re.compile(r"[,;] (?=unknown field|(?:metadata|spec)\.)")
# What the server puts before its reasons, which says nothing beside a line.
_PREAMBLE = re.compile(r"^.*?(?:strict decoding error|denied the request): ", re.S)


@dataclass(frozen=True)
class Remark:
    line: int
    level: Literal["error", "warning", "ok"]
    text: str
    address: str = ""
    """The address of the object that was stored, if any."""


async def submit(client: Client, manifest: bytes, *, dry_run: bool) -> list[Remark]:
    """Send the objects in order. A dry run checks all, and a real one ends at the first refusal."""
    try:
        documents = parse_documents(manifest, _FILE)
    except ManifestError as error:
        number, text = re.findall(rf"^{_FILE}: (?:line (\d+): )?(.*)", str(error), re.S)[0]
        return [Remark(int(number or 1), "error", text)]
    if len(documents) > _MOST_OBJECTS:
        problem = f"at most {_MOST_OBJECTS} objects can be submitted here; use kubectl for more"
        return [Remark(documents[_MOST_OBJECTS].line, "error", problem)]
    roots, remarks = _roots(manifest), list[Remark]()
    for document in documents:
        root = roots.get(document.line)
        found = await _send(client, document, dry_run)
        remarks += [replace(each, line=_line_of(each, root)) for each in found]
        if not dry_run and any(each.level == "error" for each in found):
            break
    return remarks


async def _send(client: Client, document: Document, dry_run: bool) -> list[Remark]:
    connection, body, line = connection_of(client), document.body, document.line
    metadata = given if isinstance(given := body.get("metadata"), dict) else {}
    query = {"fieldManager": client.field_manager, "fieldValidation": "Strict"}
    query |= {"dryRun": "All"} if dry_run else {}
    try:
        kind = Unstructured.of(body["apiVersion"], body["kind"])
        namespace = str(metadata.get("namespace") or client.namespace)
        call = Call("create", kind, namespace, str(metadata.get("name") or ""), "", query, body)
        try:
            reply, outcome = await connection.ask(call), "created"
        except AlreadyExists:
            call.verb, call.content_type = "patch", APPLY
            call.query = query | {"force": "true"}
            reply, outcome = await connection.ask(call), "updated"
    except (TrimtabError, ValueError) as error:
        return [Remark(line, "error", each) for each in _faults(error)]
    key = read_entry(reply.body).key
    stored = kind.from_dict({"metadata": {"name": key.name, "namespace": key.namespace}})
    text = f"{stored.kind} {key} {'will be' if dry_run else 'was'} {outcome}"
    warnings = [Remark(line, "warning", warning_text(each)) for each in reply.warnings]
    return [Remark(line, "ok", text, "" if dry_run else address_of(stored)), *warnings]


def _faults(error: Exception) -> Iterator[str]:
    causes = error.details.get("causes", ()) if isinstance(error, ApiError) else ()
    # The server adds a cause with the field `<nil>` to say that it skipped further checks.
    if own := [each for each in causes if each.get("field") not in (None, "<nil>")]:
        yield from (f"{each['field']}: {each.get('message')}" for each in own)
    else:
        yield from _NEXT_FAULT.split(_PREAMBLE.sub("", str(error)))


def _roots(manifest: bytes) -> dict[int, yaml.Node]:
    """Each document's tree of positions, by its first line. A stream of JSON objects has none."""
    try:
        roots = yaml.compose_all(manifest, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return {each.start_mark.line + 1: each for each in roots}
    except yaml.YAMLError:
        return {}


def _line_of(remark: Remark, node: yaml.Node | None) -> int:
    """The line of the first field that the remark names, or of as much of its path as is there."""
    line, path = remark.line, _PATH.search(remark.text)
    for index, key in _STEP.findall(path[0]) if path and remark.level != "ok" else ():
        if isinstance(node, yaml.MappingNode):
            inner = {name.value: (name, value) for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            inner = {str(place): (item, item) for place, item in enumerate(node.value)}
        else:
            break
        if (index or key) not in inner:
            break
        start, node = inner[index or key]
        line = start.start_mark.line + 1
    return line
