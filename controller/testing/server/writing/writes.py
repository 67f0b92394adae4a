"""The steps of a create, an update and a delete, in the order of a real server."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trimtab.controller.client.entry import Key
from trimtab.controller.clock import Clock, timestamp
from trimtab.controller.testing.server import refusals
from trimtab.controller.testing.server.admission import Webhooks
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import DEFINITIONS, NAMESPACES, Catalog, Kind
from trimtab.controller.testing.server.documents import Json, with_metadata
from trimtab.controller.testing.server.identities import Identities
from trimtab.controller.testing.server.patching.ownership import Ownership, without_times
from trimtab.controller.testing.server.rbac import Authorizer
from trimtab.controller.testing.server.refusals import Problem, Refusal, bad_value
from trimtab.controller.testing.server.scaling import count_problems
from trimtab.controller.testing.server.schema.decoding import Decoder, Undecodable
from trimtab.controller.testing.server.store import Store, is_deleting, key_of
from trimtab.controller.testing.server.validation.built_in import built_in_problems
from trimtab.controller.testing.server.validation.custom import custom_problems
from trimtab.controller.testing.server.validation.metadata import metadata_problems
from trimtab.controller.testing.server.writing.deletion import Deleter, is_held
from trimtab.controller.testing.server.writing.preparation import Preparation

STALE = (
    "the object has been modified; please apply your changes to the latest version and try again"
)
_NEEDS_A_VERSION = ("", "CustomResourceDefinition", "Lease", "PodDisruptionBudget")
_CREATED_BY_UPDATE = {
    *("Lease", "Service", "Endpoints", "Event", "LimitRange"),
    *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
}
_SET_BY_SERVER = dict.fromkeys(
    ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
)
_PERMANENT_NAMESPACES = ("default", "kube-system", "kube-public")


class Writer:
    def __init__(self, store: Store, catalog: Catalog, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._identities = Identities()
        self._preparation = Preparation()
        self.deleter = Deleter(store, clock)
        self.authorizer = Authorizer(catalog)
        self.webhooks = Webhooks(catalog, store)

    def add(self, kind: Kind, decoded: Json) -> None:
        """Store an object that the cluster brings along, with no admission."""
        self._store.put(kind.resource, self._born(kind, decoded))
        self._identities.take(kind.resource, decoded)

    async def create(self, call: Call, kind: Kind, body: Any) -> Json:
        new = with_metadata(_decode(call, kind, body), **_SET_BY_SERVER)
        return await self._create(call, kind, self._ownership(call, kind, None).update(new))

    async def update(self, call: Call, kind: Kind, change: Callable[[Json], Any]) -> Json:
        """`change` makes the new object from the live one, as a PUT or a patch does."""

        def tracked(live: Json | None) -> Json:
            if live is None and not (call.verb == "update" and kind.built_in in _CREATED_BY_UPDATE):
                raise refusals.not_found(kind.resource, call.name)
            new = _decode(call, kind, change(live or {}))
            if live and call.verb == "update":
                _check_preconditions(kind, live, {"uid": new["metadata"].get("uid")})
            return self._ownership(call, kind, live).update(new)

        return await self._replace(call, kind, tracked)

    async def apply(self, call: Call, kind: Kind, config: Json) -> Json:
        if (config.get("apiVersion"), config.get("kind")) != (kind.api_version, kind.name):
            raise Refusal(400, f"expected apiVersion {kind.api_version} and kind {kind.name}")
        if "managedFields" in (config.get("metadata") or {}):
            raise Refusal(400, "metadata.managedFields must be nil")

        def applied(live: Json | None) -> Json:
            new = _decode(call, kind, self._ownership(call, kind, live).apply(config), nulls=True)
            if live is None and (uid := new["metadata"].get("uid")):
                raise refusals.conflict(kind.resource, call.name, f"no object has the uid {uid}")
            return new

        return await self._replace(call, kind, applied)

    async def delete(self, call: Call, kind: Kind, options: Json) -> tuple[Json, bool]:
        """Returns the object, and whether it is gone."""
        if kind.resource == NAMESPACES and call.name in _PERMANENT_NAMESPACES:
            raise Refusal(403, f'namespaces "{call.name}" is forbidden: it may not be deleted')
        how = options.get("propagationPolicy"), options.get("gracePeriodSeconds")
        if how[0] not in (None, *(policies := ("Foreground", "Background", "Orphan"))):
            problem = refusals.unsupported("propagationPolicy", how[0], policies)
            raise refusals.invalid("DeleteOptions", "", [problem])
        while stored := self._store.get(kind.resource, call.key):
            _check_preconditions(kind, stored, options.get("preconditions") or {})
            await self.webhooks.validate(call, kind, None, stored)
            if self._store.get(kind.resource, call.key) is not stored:
                continue
            last = self.deleter.delete(kind.resource, stored, *how, dry_run=call.dry_run)
            is_gone = not (is_deleting(last) and is_held(kind.resource, last))
            return await self.webhooks.convert(last, kind.api_version), is_gone
        raise refusals.not_found(kind.resource, call.name)

    async def _replace(self, call: Call, kind: Kind, make: Callable[[Json | None], Json]) -> Json:
        while stored := self._store.get(kind.resource, call.key):
            live = await self.webhooks.convert(stored, kind.api_version)
            new = await self.webhooks.mutate(call, kind, make(live), live)
            new = _with_version(call, kind, new, live)
            new = self._preparation.for_update(kind, call.subresource, new, live)
            new = await self._check(call, kind, new, live)
            if self._store.get(kind.resource, call.key) is not stored:
                # Another write came in while a webhook was being asked.
                continue
            if without_times(new) == without_times(stored):
                new = stored
            elif not call.dry_run:
                new = self.deleter.save(kind.resource, new)
            return await self.webhooks.convert(new, kind.api_version)
        if call.subresource:
            raise refusals.not_found(kind.resource, call.name)
        new = with_metadata(make(None), resourceVersion=None)
        self.authorizer.check(replace(call, verb="create"))
        return await self._create(call, kind, new)

    async def _create(self, call: Call, kind: Kind, new: Json) -> Json:
        self._check_room(call, kind)
        given = await self.webhooks.mutate(call, kind, with_metadata(new, **_SET_BY_SERVER), None)
        new = await self._check(call, kind, self._born(kind, given), None)
        while "name" not in given["metadata"] and self._store.get(kind.resource, key_of(new)):
            # Another create took the generated name while a webhook was being asked.
            self._identities.take(kind.resource, given)
            new = await self._check(call, kind, self._born(kind, given), None)
        if given["metadata"].get("resourceVersion", "0") != "0" and not call.dry_run:
            raise Refusal(500, "resourceVersion should not be set on objects to be created")
        if existing := self._store.get(kind.resource, key_of(new)):
            name, state = key_of(new).name, "object is being deleted: " * is_deleting(existing)
            message = f'{state}{kind.resource} "{name}" already exists'
            raise Refusal(409, message, "AlreadyExists", name=name)
        call.code = 201
        self._identities.take(kind.resource, given)
        if not call.dry_run:
            new = self._store.put(kind.resource, new)
        return await self.webhooks.convert(new, kind.api_version)

    def _born(self, kind: Kind, given: Json) -> Json:
        new = self._identities.given_to(kind.resource, given)
        new = with_metadata(new, creationTimestamp=timestamp(self._clock.now()))
        return self._preparation.for_create(kind, new)

    def _check_room(self, call: Call, kind: Kind) -> None:
        """Nothing new goes into a namespace or a kind that is going away."""
        definition = self._store.get(DEFINITIONS, Key("", kind.resource))
        if definition and is_deleting(definition):
            raise Refusal(403, "create not allowed while custom resource definition is terminating")
        namespace = self._store.get(NAMESPACES, Key("", call.namespace))
        if kind.namespaced and namespace is None:
            raise refusals.not_found(NAMESPACES, call.namespace)
        if namespace and is_deleting(namespace):
            why = f"namespace {call.namespace} is being terminated"
            cause = Problem("metadata.namespace", why, "NamespaceTerminating")._asdict()
            raise Refusal(403, f"{kind.resource} is forbidden: {why}", causes=[cause])

    async def _check(self, call: Call, kind: Kind, new: Json, old: Json | None) -> Json:
        """Returns the object in the version that is stored."""
        problems = list(metadata_problems(kind, new, old))
        if kind.declared is not None:
            problems += [*custom_problems(new, old, kind.declared), *count_problems(kind, new)]
        elif call.subresource != "status":
            problems += built_in_problems(kind.name, new, old)
        if problems:
            raise refusals.invalid(kind.name, key_of(new).name, problems)
        self.authorizer.check_owners(call, new, old)
        await self.webhooks.validate(call, kind, new, old)
        return await self.webhooks.convert(new, kind.stored_as)

    def _ownership(self, call: Call, kind: Kind, live: Json | None) -> Ownership:
        return Ownership(kind, call, live, timestamp(self._clock.now()))


def _decode(call: Call, kind: Kind, body: Any, *, nulls: bool = False) -> Json:
    def unreadable(why: object) -> Refusal:
        # A patch that is readable but makes an unreadable object is invalid, and no bad request.
        return Refusal(422 if call.verb == "patch" else 400, f"cannot read the {kind.name}: {why}")

    if not isinstance(body, dict):
        raise unreadable("it is not an object")
    decoder, own = Decoder(nulls=nulls), {"apiVersion": kind.api_version, "kind": kind.name}
    if any(body.get(name, value) != value for name, value in own.items()):
        raise unreadable(f"expected apiVersion {kind.api_version} and kind {kind.name}")
    try:
        new = decoder.decode(body | own | {"metadata": body.get("metadata") or {}}, kind.schema)
    except Undecodable as error:
        raise unreadable(error) from None
    unknown = [f'unknown field "{path}"' for path in decoder.unknown]
    if unknown and call.query.get("fieldValidation") == "Strict":
        raise unreadable(f"strict decoding error: {', '.join(unknown)}")
    if call.query.get("fieldValidation") != "Ignore":
        call.warnings.extend(unknown)
    namespace, name = key_of(new)
    if kind.namespaced and namespace not in ("", call.namespace):
        raise Refusal(400, "the namespace of the object does not match that of the request")
    if call.name and name != call.name:
        raise Refusal(400, f"the name of the object ({name}) does not match that of the request")
    return with_metadata(new, namespace=call.namespace or None)


def _with_version(call: Call, kind: Kind, new: Json, live: Json) -> Json:
    given, current = new["metadata"].get("resourceVersion"), live["metadata"]["resourceVersion"]
    if given in (None, "0") and kind.built_in in _NEEDS_A_VERSION:
        problem = bad_value("metadata.resourceVersion", 0, "must be specified for an update")
        raise refusals.invalid(kind.name, call.name, [problem])
    if given not in (None, "0", current):
        raise refusals.conflict(kind.resource, call.name, STALE)
    return with_metadata(new, resourceVersion=current)


def _check_preconditions(kind: Kind, obj: Json, preconditions: Json) -> None:
    for name, wanted in preconditions.items():
        if wanted is not None and wanted != (found := obj["metadata"].get(name)):
            why = f"Precondition failed: {name} in precondition: {wanted}, in object meta: {found}"
            raise refusals.conflict(kind.resource, key_of(obj).name, why)
