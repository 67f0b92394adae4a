"""Calls webhooks, as the server would over HTTPS."""

import base64
import json
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from trimtab.apis import Selector
from trimtab.apis.resource import ResourceType
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import Catalog, Kind
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.patching.patches import json_patch
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.schema.decoding import Decoder

# From the `request` of an AdmissionReview or ConversionReview to its `response`.
Review: TypeAlias = Callable[[Json], Awaitable[Json]]


@dataclass(frozen=True, kw_only=True)
class Hook:
    """An admission webhook. It sees every version of its kind. No `namespaces` means all."""

    name: str
    kind: ResourceType
    operations: Sequence[str]
    labels: Selector
    namespaces: Sequence[str]
    review: Review

    def wants(self, call: Call, kind: Kind, operation: str, objects: list[Json]) -> bool:
        return (
            (kind.group, kind.name, call.subresource) == (self.kind.group, self.kind.kind, "")
            and operation in self.operations
            and (not (self.namespaces and call.namespace) or call.namespace in self.namespaces)
            and any(self.labels.matches(obj["metadata"].get("labels", {})) for obj in objects)
        )


class Webhooks:
    def __init__(self, catalog: Catalog) -> None:
        self.mutating: list[Hook] = []
        self.validating: list[Hook] = []
        # The conversion webhooks, by group and kind.
        self.converters: dict[tuple[str, str], Review] = {}
        self._catalog = catalog

    async def convert(self, obj: Json, api_version: str) -> Json:
        if obj["apiVersion"] == api_version:
            return obj
        converted = obj | {"apiVersion": api_version}
        if review := self.converters.get((api_version.rpartition("/")[0], obj["kind"])):
            request = {"uid": str(uuid.uuid4()), "desiredAPIVersion": api_version, "objects": [obj]}
            response = await review(request)
            if response["result"]["status"] != "Success":
                message = response["result"].get("message")
                raise Refusal(500, f"conversion webhook for {obj['kind']} failed: {message}")
            [converted] = response["convertedObjects"]
        kind = self._catalog.named(api_version, obj["kind"])
        return Decoder().decode(converted, kind.schema) if kind else converted

    async def mutate(self, call: Call, kind: Kind, new: Json, old: Json | None) -> Json:
        for hook in self.mutating:
            asked, response = await self._ask(hook, call, kind, new, old)
            if asked and response.get("patch"):
                patched = json_patch(asked, json.loads(base64.b64decode(response["patch"])))
                new = Decoder().decode(await self.convert(patched, kind.api_version), kind.schema)
        return new

    async def validate(self, call: Call, kind: Kind, new: Json | None, old: Json | None) -> None:
        """`new` is `None` for a delete."""
        for hook in self.validating:
            await self._ask(hook, call, kind, new, old)

    async def _ask(
        self, hook: Hook, call: Call, kind: Kind, new: Json | None, old: Json | None
    ) -> tuple[Json | None, Json]:
        """The object in the version that the webhook saw, and its response."""
        operation = "UPDATE" if new and old else "CREATE" if new else "DELETE"
        if not hook.wants(call, kind, operation, [obj for obj in (new, old) if obj]):
            return None, {}
        api_version, version = hook.kind.api_version, hook.kind.version
        new, old = [obj and await self.convert(obj, api_version) for obj in (new, old)]
        request = {
            "uid": str(uuid.uuid4()),
            "kind": {"group": kind.group, "version": version, "kind": kind.name},
            "resource": {"group": kind.group, "version": version, "resource": kind.plural},
            "subResource": call.subresource,
            "name": (new or old or {})["metadata"].get("name", ""),
            "namespace": call.namespace,
            "operation": operation,
            "userInfo": {"username": call.user, "groups": ["system:authenticated"]},
            "object": new,
            "oldObject": old,
            "dryRun": call.dry_run,
        }
        response = await hook.review(request)
        call.warnings.extend(response.get("warnings") or ())
        if not response["allowed"]:
            status = response.get("status") or {}
            message = f'admission webhook "{hook.name}" denied the request'
            message += f": {status.get('message', '')}"
            code, details = max(status.get("code", 400), 400), status.get("details") or {}
            raise Refusal(code, message, status.get("reason", ""), **details)
        return new, response
