"""Calls webhooks, as the server would over HTTPS."""

import asyncio
import base64
import json
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from trimtab.apis import Selector
from trimtab.apis.resource import ResourceType
from trimtab.controller.client.entry import Key
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import NAMESPACES, Catalog, Kind
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.patching.patches import json_patch
from trimtab.controller.testing.server.refusals import Refusal, not_imitated
from trimtab.controller.testing.server.schema.decoding import Decoder
from trimtab.controller.testing.server.store import Store
from trimtab.controller.testing.server.validation.cel_rules import evaluate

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
    namespace_labels: Selector
    match_conditions: Mapping[str, str]
    timeout: float
    fail_open: bool
    reinvoke: bool
    review: Review

    def wants(self, call: Call, kind: Kind, operation: str, objects: list[Json]) -> bool:
        return (
            (kind.group, kind.name, call.subresource) == (self.kind.group, self.kind.kind, "")
            and operation in self.operations
            and (not (self.namespaces and call.namespace) or call.namespace in self.namespaces)
            and any(self.labels.matches(obj["metadata"].get("labels", {})) for obj in objects)
        )


class Webhooks:
    def __init__(self, catalog: Catalog, store: Store) -> None:
        self.mutating: list[Hook] = []
        self.validating: list[Hook] = []
        # The conversion webhooks, by group and kind.
        self.converters: dict[tuple[str, str], Review] = {}
        self._catalog, self._store = catalog, store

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
        # The hooks that have seen the object, and those that saw it before a later change.
        called, outdated = list[Hook](), list[Hook]()
        for is_second_round in (False, True):
            for hook in self.mutating:
                if is_second_round and not (hook.reinvoke and hook in outdated):
                    continue
                before, (asked, response) = new, await self._ask(hook, call, kind, new, old)
                if asked and response.get("patch"):
                    patched = json_patch(asked, json.loads(base64.b64decode(response["patch"])))
                    converted = await self.convert(patched, kind.api_version)
                    new = Decoder().decode(converted, kind.schema)
                outdated += called * (new != before)
                called += [hook] * bool(asked)
        return new

    async def validate(self, call: Call, kind: Kind, new: Json | None, old: Json | None) -> None:
        """`new` is `None` for a delete."""
        for hook in self.validating:
            await self._ask(hook, call, kind, new, old)

    def _is_in_a_chosen_namespace(self, hook: Hook, call: Call, kind: Kind, obj: Json) -> bool:
        if kind.namespaced:
            obj = self._store.get(NAMESPACES, Key("", call.namespace)) or {"metadata": {}}
        elif kind.resource != NAMESPACES:
            return True
        return hook.namespace_labels.matches(obj["metadata"].get("labels", {}))

    async def _ask(
        self, hook: Hook, call: Call, kind: Kind, new: Json | None, old: Json | None
    ) -> tuple[Json | None, Json]:
        """The object in the version that the webhook saw, and its response."""
        operation = "UPDATE" if new and old else "CREATE" if new else "DELETE"
        if not hook.wants(call, kind, operation, [obj for obj in (new, old) if obj]):
            return None, {}
        if not self._is_in_a_chosen_namespace(hook, call, kind, new or old or {}):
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
        try:
            if not _meets_conditions(hook, request):
                return None, {}
            async with asyncio.timeout(hook.timeout):
                response = await hook.review(request)
        except KeyError as error:
            if hook.fail_open:
                return None, {}
            raise Refusal(403, f"a match condition of {hook.name}: no such key: {error}") from None
        except TimeoutError:
            if hook.fail_open:
                return None, {}
            problem = f'failed calling webhook "{hook.name}": context deadline exceeded'
            raise Refusal(500, problem, "InternalError") from None
        call.warnings.extend(response.get("warnings") or ())
        if not response["allowed"]:
            status = response.get("status") or {}
            message = f'admission webhook "{hook.name}" denied the request'
            message += f": {status.get('message', '')}"
            code, details = max(status.get("code", 400), 400), status.get("details") or {}
            raise Refusal(code, message, status.get("reason", ""), **details)
        return new, response


def _meets_conditions(hook: Hook, request: Json) -> bool:
    """Raises `KeyError` if a condition reads a missing field, unless another condition is false."""
    variables = {"request": request, "object": request["object"], "oldObject": request["oldObject"]}
    missing = None
    for name, expression in hook.match_conditions.items():
        try:
            if not evaluate(expression, variables):
                return False
        except KeyError as error:
            missing = error
        except (ImportError, RuntimeError, TypeError, ValueError) as error:
            raise not_imitated(f"the match condition {name} of {hook.name}: {error}") from None
    if missing:
        raise missing
    return True
