"""The fake API server: routes each request to discovery, a read, a watch or a write."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from typing import Any

import msgspec

from trimtab.apis import LabelSelector, Selector
from trimtab.controller.clock import Clock, timestamp
from trimtab.controller.rest.transport import APPLY, PATCH_TYPES, Request
from trimtab.controller.testing.server import refusals
from trimtab.controller.testing.server.calls import Call, split_path
from trimtab.controller.testing.server.catalog import DEFINITIONS, NAMESPACES, Catalog, Kind
from trimtab.controller.testing.server.documents import Json, without
from trimtab.controller.testing.server.patching import patches
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.scaling import scale_of, scaled
from trimtab.controller.testing.server.schema.decoding import Decoder
from trimtab.controller.testing.server.selection import Selection, field_terms
from trimtab.controller.testing.server.store import Change, Store, key_of
from trimtab.controller.testing.server.validation.built_in import built_in_problems
from trimtab.controller.testing.server.watches import Watch
from trimtab.controller.testing.server.writing.collector import Collector
from trimtab.controller.testing.server.writing.writes import Writer

_MAX_BODY = 3 * 1024 * 1024
_FIRST_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_VERSION = {"major": "1", "minor": "34", "gitVersion": "v1.34.0-fake"}
_ACTIONS = ("pods/exec", "pods/eviction", "serviceaccounts/token")
_ONLY_ON_REAL_NODES = ("pods/attach", "pods/ephemeralcontainers", "pods/log", "pods/portforward")
# A delete returns the object for these kinds, and a Status for any other kind.
_RETURNED_WHEN_DELETED = {
    *("Pod", "PodTemplate", "Service", "ServiceAccount", "ResourceQuota"),
    *("PersistentVolume", "PersistentVolumeClaim", "StorageClass"),
}


class Server:
    def __init__(self, clock: Clock, namespaces: Sequence[str] = ()) -> None:
        self.store, self._clock = Store(), clock
        self.catalog = Catalog(self.store)
        self.watches: list[Watch] = []
        self._writer = Writer(self.store, self.catalog, clock)
        self.authorizer, self.webhooks = self._writer.authorizer, self._writer.webhooks
        # The group and kind of each CRD that there ever was.
        self._defined: set[tuple[str, str]] = set()
        collector = Collector(self.store, self.catalog, self._writer.deleter)
        # Watches are told first, so that they see a change before the collector's reaction to it.
        self.store.listeners += [self._notify, collector.notice]
        kind = self.catalog.at("v1", NAMESPACES)
        for name in dict.fromkeys([*_FIRST_NAMESPACES, *namespaces]):
            own = {"apiVersion": "v1", "kind": kind.name, "metadata": {"name": name}}
            self._writer.add(kind, _decoded(kind, msgspec.json.encode(own)))

    def define(self, definition: bytes) -> None:
        """Install a CRD, unless its kind has one or has had one."""
        kind = self.catalog.at("apiextensions.k8s.io/v1", "customresourcedefinitions")
        obj = _decoded(kind, definition)
        if _defined_by(obj) not in self._defined:
            self._writer.add(kind, obj)

    def discover(self, request: Request) -> Json:
        """Answer a request that names no resource."""
        if api_version := split_path(request.path)[0]:
            return self.catalog.resource_list(api_version)
        match request.path.strip("/"):
            case "version":
                return _VERSION
            case "api":
                return {"kind": "APIVersions", "versions": ["v1"]}
            case "apis":
                return self.catalog.group_list()
        raise refusals.no_such_path()

    async def answer(self, call: Call, request: Request) -> Json:
        kind = self._kind(call)
        match call.verb:
            case "get":
                obj = await self._get(call, kind)
            case "list":
                return await self._list(call, kind, request.accept)
            case "create" if call.subresource == "eviction":
                return await self._evict(call, kind, _body(request))
            case "create" if call.subresource == "token":
                return self._token(call, await self._get(call, kind), _body(request))
            case "create":
                obj = await self._writer.create(call, kind, _body(request))
            case "update" | "patch":
                obj = await self._change(call, kind, request)
            case "delete":
                return await self._delete(call, kind, _body(request) or {})
            case _:
                listed = await self._list(call, kind, request.accept)
                for namespace, name in map(key_of, listed["items"]):
                    one = replace(call, namespace=namespace, name=name)
                    if self.store.get(kind.resource, one.key):
                        await self._delete(one, kind, _body(request) or {})
                return listed
        return scale_of(kind, obj) if call.subresource == "scale" else _shaped(obj, request.accept)

    def watch(self, call: Call) -> Watch:
        """Open a watch. The caller must remove it from `watches` when it is done."""
        self.watches.append(watch := Watch(call, self._kind(call), self.store))
        return watch

    async def stream(self, watch: Watch, accept: str) -> AsyncIterator[Json]:
        async for type, obj in watch.events():
            try:
                if type != "ERROR":
                    obj = _shaped(await self.webhooks.convert(obj, watch.kind.api_version), accept)
            except Refusal as refusal:
                type, obj = "ERROR", refusal.status
            yield {"type": type, "object": obj}

    def _notify(self, change: Change) -> None:
        if change.resource == DEFINITIONS and change.new:
            self._defined.add(_defined_by(change.new))
        for watch in self.watches:
            watch.notice(change)

    def _kind(self, call: Call) -> Kind:
        names = [value for *term, value in field_terms(call) if term == ["metadata.name", True]]
        self.authorizer.check(replace(call, name=names[0]) if names and not call.name else call)
        kind = self.catalog.at(call.api_version, call.plural)
        spans_namespaces = call.verb in ("list", "watch") and not call.namespace
        if kind.namespaced != bool(call.namespace) and not spans_namespaces:
            raise refusals.no_such_path()
        if call.resource in _ONLY_ON_REAL_NODES:
            raise refusals.not_imitated(call.resource)
        if call.subresource and call.subresource not in kind.subresources:
            if call.resource in _ACTIONS:
                return kind
            if kind.built_in:
                raise refusals.no_such_path()
            raise refusals.not_found(kind.resource, call.name)
        return kind

    async def _get(self, call: Call, kind: Kind) -> Json:
        if obj := self.store.get(kind.resource, call.key):
            return await self.webhooks.convert(obj, kind.api_version)
        raise refusals.not_found(kind.resource, call.name)

    async def _list(self, call: Call, kind: Kind, accept: str) -> Json:
        text, _, after = call.query.get("continue", f"{self.store.version}:").partition(":")
        if not text.isdigit():
            raise Refusal(400, "continue key is not valid")
        if int(text) < self.store.oldest_version:
            raise Refusal(410, "The provided continue parameter is too old")
        selected = filter(Selection(call, kind).matches, self.store.list(kind.resource, int(text)))
        found = [obj for obj in selected if str(key_of(obj)) > after]
        page, metadata = found[: int(call.query.get("limit", 0)) or None], {"resourceVersion": text}
        if len(page) < len(found):
            metadata["continue"] = f"{text}:{key_of(page[-1])}"
        items = [await self.webhooks.convert(obj, kind.api_version) for obj in page]
        listed = {"apiVersion": kind.api_version, "kind": f"{kind.name}List"}
        if "as=PartialObjectMetadataList" in accept:
            listed = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList"}
            items = [_shaped(obj, accept) for obj in items]
        elif kind.built_in:
            items = [without(obj, "apiVersion", "kind") for obj in items]
        return listed | {"metadata": metadata, "items": items}

    async def _change(self, call: Call, kind: Kind, request: Request) -> Json:
        body, type = _body(request), request.content_type if call.verb == "patch" else None
        patch_types = PATCH_TYPES if kind.built_in else without(PATCH_TYPES, "strategic")
        if type and type not in (APPLY, *patch_types.values()):
            accepted = ", ".join([APPLY, *patch_types.values()])
            raise Refusal(415, f"the body is in an unknown format; accepted are {accepted}")
        if type != PATCH_TYPES["json"] and not isinstance(body, dict):
            raise Refusal(400, "the body is not an object")
        if type == APPLY and "fieldManager" not in call.query:
            raise refusals.invalid("PatchOptions", "", [refusals.required("fieldManager")])
        is_scale = call.subresource == "scale"
        if type == APPLY and not is_scale:
            return await self._writer.apply(call, kind, body)

        def change(live: Json) -> Any:
            if type == PATCH_TYPES["json"]:
                return patches.json_patch(live, body)
            if type == PATCH_TYPES["strategic"]:
                return patches.strategic_patch(live, body, kind.schema)
            return patches.merge_patch(live, body) if type else body

        def rescale(live: Json) -> Json:
            return scaled(kind, live, change(scale_of(kind, live)))

        return await self._writer.update(call, kind, rescale if is_scale else change)

    async def _evict(self, call: Call, kind: Kind, eviction: Json) -> Json:
        labels = (await self._get(call, kind))["metadata"].get("labels", {})
        for budget in self.store.list("poddisruptionbudgets.policy"):
            selector = budget["spec"].get("selector")
            is_near = key_of(budget).namespace == call.namespace and selector is not None
            if is_near and Selector(LabelSelector.from_dict(selector)).matches(labels):
                fix = 'use `cluster.fail("create", Pod, subresource="eviction", error=...)`'
                raise refusals.not_imitated(f"the PodDisruptionBudget {key_of(budget)}; {fix}")
        deletion = replace(call, verb="delete", subresource="")
        await self._delete(deletion, kind, eviction.get("deleteOptions", {}))
        call.code = 201
        return {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}

    def _token(self, call: Call, account: Json, asked: Json) -> Json:
        if (seconds := asked["spec"].get("expirationSeconds", 3600)) < 600:
            why = "may not specify a duration less than 10 minutes"
            problem = refusals.bad_value("spec.expirationSeconds", seconds, why)
            raise refusals.invalid("TokenRequest", call.name, [problem])
        call.code, end = 201, timestamp(self._clock.now() + timedelta(seconds=seconds))
        status = {
            "token": f"fake-token-of-{key_of(account)}-until-{end}",
            "expirationTimestamp": end,
        }
        return asked | {"status": status}

    async def _delete(self, call: Call, kind: Kind, options: Json) -> Json:
        if options.get("dryRun"):
            call = replace(call, query={**call.query, "dryRun": "All"})
        policy = {"propagationPolicy": call.query.get("propagationPolicy")}
        obj, is_gone = await self._writer.delete(call, kind, policy | options)
        if not is_gone or kind.built_in in _RETURNED_WHEN_DELETED:
            return obj
        details = {"name": call.name, "kind": kind.plural, "uid": obj["metadata"]["uid"]}
        details |= {"group": kind.group} if kind.group else {}
        status = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}
        return status | {"details": details}


@lru_cache(maxsize=256)
def _decoded(kind: Kind, json: bytes) -> Json:
    """Cached, because a large CRD takes longer to read than a whole test takes to run."""
    obj: Json = Decoder().decode(msgspec.json.decode(json), kind.schema)
    if problems := list(built_in_problems(kind.name, obj, None)):
        raise ValueError(str(refusals.invalid(kind.name, key_of(obj).name, problems)))
    return obj


def _defined_by(definition: Json) -> tuple[str, str]:
    return definition["spec"]["group"], definition["spec"]["names"]["kind"]


def _body(request: Request) -> Any:
    if len(request.body) > _MAX_BODY:
        raise Refusal(413, f"Request entity too large: limit is {_MAX_BODY}")
    try:
        return msgspec.json.decode(request.body or b"null")
    except msgspec.DecodeError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None


def _shaped(obj: Json, accept: str) -> Json:
    if "as=PartialObjectMetadata" not in accept:
        return obj
    shape = {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}
    return shape | {"metadata": obj["metadata"]}
