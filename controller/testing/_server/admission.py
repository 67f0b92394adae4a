"""Calls webhooks, as the server would over HTTPS."""

import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from trimtab.apis import LabelSelector, Selector
from trimtab.controller.entry import Key
from trimtab.controller.testing._server.calls import Call
from trimtab.controller.testing._server.catalog import NAMESPACES, Catalog, Kind
from trimtab.controller.testing._server.decoding import Decoder
from trimtab.controller.testing._server.documents import Json
from trimtab.controller.testing._server.patches import json_patch
from trimtab.controller.testing._server.refusals import Refusal
from trimtab.controller.testing._server.store import Store

# From the `request` of an AdmissionReview or ConversionReview to its `response`.
Review: TypeAlias = Callable[[Json], Awaitable[Json]]


@dataclass(frozen=True)
class Hook:
    """`settings` is an entry of a webhook configuration's `webhooks`."""

    settings: Json
    review: Review


class Webhooks:
    def __init__(self, store: Store, catalog: Catalog, new_uid: Callable[[], str]) -> None:
        self.mutating: list[Hook] = []
        self.validating: list[Hook] = []
        # By group and kind.
        self.converters: dict[tuple[str, str], Review] = {}
        self._store, self._catalog, self._new_uid = store, catalog, new_uid

    async def convert(self, obj: Json, api_version: str) -> Json:
        if obj["apiVersion"] == api_version:
            return obj
        converted = obj | {"apiVersion": api_version}
        if review := self.converters.get((api_version.rpartition("/")[0], obj["kind"])):
            request = {"uid": self._new_uid(), "desiredAPIVersion": api_version, "objects": [obj]}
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
        version = _wanted_version(hook.settings, call, operation)
        if not version or not self._selects(hook.settings, call, [o for o in (new, old) if o]):
            return None, {}
        api_version = f"{kind.group}/{version}".lstrip("/")
        new, old = [obj and await self.convert(obj, api_version) for obj in (new, old)]
        request = {
            "uid": self._new_uid(),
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
            message = f'admission webhook "{hook.settings["name"]}" denied the request'
            message += f": {status.get('message', '')}"
            code, details = max(status.get("code", 400), 400), status.get("details") or {}
            raise Refusal(code, message, status.get("reason", ""), **details)
        return new, response

    def _selects(self, settings: Json, call: Call, objects: list[Json]) -> bool:
        def matches(name: str, obj: Json) -> bool:
            selector = Selector(LabelSelector.from_dict(settings.get(name, {})))
            return selector.matches(obj["metadata"].get("labels", {}))

        namespace = self._store.get(NAMESPACES, Key("", call.namespace))
        if namespace and not matches("namespaceSelector", namespace):
            return False
        return any(matches("objectSelector", obj) for obj in objects)


def _wanted_version(settings: Json, call: Call, operation: str) -> str | None:
    """A webhook for one version of a kind also sees the others, converted."""
    version = call.api_version.rpartition("/")[2]
    asked = {"operations": operation, "apiGroups": call.group, "resources": call.resource}
    for rule in settings["rules"]:
        if all(value in rule[field] for field, value in asked.items()):
            return version if version in rule["apiVersions"] else str(rule["apiVersions"][0])
    return None
