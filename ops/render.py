"""Checks manifests and works out what their jobs become, with no cluster."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from trimtab.apis import Resource
from trimtab.apis.kinds import BUILT_IN_VERSIONS, built_in_kinds
from trimtab.apis.schema import describe
from trimtab.controller import TerminalError
from trimtab.controller.documents import Document, ManifestError, read_documents, shown
from trimtab.features import Rendering
from trimtab.features.registry import load_features
from trimtab.ops.refusals import SUBDOMAIN_RULE, is_subdomain, refusals


def render(
    paths: Sequence[str | Path],
    *,
    operators: Sequence[str] = (),
    tell: Callable[[str], object] = lambda note: None,
) -> list[Resource]:
    """Raises `ManifestError` for the first object that is wrong. `tell` is given the notes."""
    documents = read_documents(paths)
    if not documents:
        raise ManifestError(f"{', '.join(map(str, paths))}: holds no objects")
    features = {kind: feature for feature in load_features() for kind in feature.kinds}
    objects = [_read(document, list(features)) for document in documents]
    rendered: list[Resource] = []
    for document, obj in zip(documents, objects, strict=True):
        if feature := features.get(type(obj)):
            rendering = Rendering(objects=objects, operators=operators)
            try:
                rendered += feature.render(obj, rendering)
            except TerminalError as error:
                raise ManifestError(f"{document}: {error}") from None
            if not is_subdomain(obj.name):
                raise ManifestError(f"{document}: metadata.name: {SUBDOMAIN_RULE}")
            for note in rendering.notes:
                tell(f"{document}: {note}")
    return rendered


def _read(document: Document, served: list[type[Resource]]) -> Resource:
    try:
        obj = _kind_of(document, served).from_dict(document.body, strict=True)
    except ValidationError as error:
        raise ManifestError(f"{document}: {describe(error)}") from None
    if not obj.name and obj.metadata.generate_name:
        obj.metadata.name = f"{obj.metadata.generate_name}xxxxx"
    if not obj.name:
        raise ManifestError(f"{document}: metadata.name: Field required")
    if problems := "; ".join(refusals(obj, document.body)):
        raise ManifestError(f"{document}: {problems}")
    return obj


def _kind_of(document: Document, served: list[type[Resource]]) -> type[Resource]:
    api_version, name = document.body["apiVersion"], document.body["kind"]
    if built_in := built_in_kinds(api_version).get(name):
        return built_in
    for kind in served:
        if (kind.resource_type.api_version, kind.resource_type.kind) == (api_version, name):
            return kind
    raise ManifestError(f"{document}: {_why_unknown(api_version, name, served)}")


def _why_unknown(api_version: str, name: str, served: list[type[Resource]]) -> str:
    built_in = [kind for version in BUILT_IN_VERSIONS for kind in built_in_kinds(version).values()]
    known = [kind.resource_type for kind in (*served, *built_in)]
    if versions := " and ".join(each.api_version for each in known if each.kind == name):
        return f"apiVersion: trimtab knows {name} in {versions}, not in {shown(api_version)}"
    spellings = {each.kind.lower(): each.kind for each in known}
    close = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.75)
    hint = f"; did you mean {spellings[close[0]]}?" if close else ""
    return f"kind: trimtab knows no {shown(name)} in {shown(api_version)}{hint}"
