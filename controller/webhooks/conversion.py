"""Conversion between the versions of a custom kind."""

import copy
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec
import structlog

from trimtab.apis import Resource
from trimtab.apis.kinds import R, as_kind
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import decode
from trimtab.controller.user_code import report, text_of
from trimtab.controller.webhooks.admission import Json

V = TypeVar("V", bound=Resource)

log = structlog.get_logger()


class _Version(NamedTuple):
    kind: type[Resource]
    to_stored: Callable[[Any], Resource]
    from_stored: Callable[[Any], Resource]


class Converter(Generic[R]):
    """Serves other versions of the kind that is `stored`:

    `Converter(Widget).serving(OldWidget, to_stored=upgrade, from_stored=downgrade)`
    """

    def __init__(self, stored: type[R]) -> None:
        self.kind: type[R] = as_kind(stored)
        own = stored.resource_type
        if own.external:
            raise TypeError(f"{own.kind} is external, and only its own project can convert it")
        self.versions = {own.api_version: _Version(stored, lambda o: o, lambda o: o)}
        self.definition = own.crd_name
        self.path = f"/convert/{self.definition}"

    def serving(
        self, version: type[V], *, to_stored: Callable[[V], R], from_stored: Callable[[R], V]
    ) -> Self:
        """A converter that also serves `version`.

        The two plain functions may leave out the metadata, which is then carried over. They can
        change only its labels and annotations, as to keep a field that one version lacks.
        """
        own, other = self.kind.resource_type, version.resource_type
        if (other.group, other.kind) != (own.group, own.kind) or other.api_version in self.versions:
            raise TypeError(f"{other.api_version} {other.kind} is no new version of {own.kind}")
        wider = copy.copy(self)
        added = _Version(version, to_stored, from_stored)
        wider.versions = self.versions | {other.api_version: added}
        return wider

    def __call__(self, obj: Resource, to: type[V]) -> V:
        """Convert with no server."""
        return to.from_dict(self._convert(obj.to_dict(), to.resource_type.api_version))

    async def answer(self, review: Json, client: Client) -> Json:
        """Takes and returns a ConversionReview."""
        request = review["request"]
        response: Json = {"uid": request["uid"], "result": {"status": "Success"}}
        try:
            wanted = request["desiredAPIVersion"]
            response["convertedObjects"] = [self._convert(o, wanted) for o in request["objects"]]
        except BaseException as error:
            report(log, "the webhook failed", error, webhook=self.path)
            message = f"{type(error).__name__}: {text_of(error)}"
            response["result"] = {"status": "Failure", "message": message}
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}

    def _convert(self, sent: Json, api_version: str) -> Json:
        if sent["apiVersion"] == api_version:
            return sent
        for version in (sent["apiVersion"], api_version):
            if version not in self.versions:
                raise ValueError(f"{self.definition} has no conversion for {version}")
        source, target = self.versions[sent["apiVersion"]], self.versions[api_version]
        stored = _step(sent, source.kind, source.to_stored, self.kind)
        return _step(stored, self.kind, target.from_stored, target.kind)


def _step(
    sent: Json, source: type[Resource], convert: Callable[[Any], Resource], target: type[Resource]
) -> Json:
    if source is target:
        return sent
    result = convert(decode(source, msgspec.json.encode(sent)))
    if not isinstance(result, target):
        returned = type(result).__name__
        raise TypeError(f"expected {target.__name__} from a conversion, not {returned}")
    converted, metadata = result.to_dict(), dict(sent.get("metadata", {}))
    given = converted.get("metadata", {})
    for name in ("labels", "annotations"):
        # A result with a name has the whole metadata, so any entry that it lacks was removed.
        kept = {} if given.get("name") else metadata.get(name) or {}
        metadata.pop(name, None)
        if entries := kept | given.get(name, {}):
            metadata[name] = entries
    return converted | {"metadata": metadata}
