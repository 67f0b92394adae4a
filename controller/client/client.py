"""The typed client."""

import builtins
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias
from urllib.parse import quote

import msgspec

from trimtab.apis import PartialObjectMetadata, Resource, Schema
from trimtab.apis.interop import Foreign, without_foreign
from trimtab.apis.kinds import R, as_kind, as_resource
from trimtab.apis.selectors import Labels
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.entry import Key, decode
from trimtab.controller.client.listwatch import Fields, Scope
from trimtab.controller.client.misfits import MisfitFilter, fitting
from trimtab.controller.client.pods import PodCalls
from trimtab.controller.errors import Conflict, ModelMismatch, NotFound
from trimtab.controller.rest.connection import Call, Connection
from trimtab.controller.rest.kubeconfig import find_target
from trimtab.controller.rest.transport import APPLY, JSON, PATCH_TYPES, Request

if TYPE_CHECKING:
    from trimtab.apis.authentication.v1 import TokenRequestStatus
    from trimtab.apis.autoscaling.v1 import Scale

PatchType: TypeAlias = Literal["merge", "json", "strategic"]
Propagation: TypeAlias = Literal["Background", "Foreground", "Orphan"]


@dataclass(frozen=True)
class WatchEvent(Generic[R]):
    """For `DELETED`, `object` is the last state seen; it may only have left the selector."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: R


class Client(PodCalls):
    """Reads and writes objects: `async with Client() as client:`.

    With no `kubeconfig` it tries KUBECONFIG, the pod's service account, then ~/.kube/config.
    `namespace` is used where a call names none, and defaults to the context's. A write returns
    the stored object and leaves its argument as it was.
    """

    def __init__(
        self,
        kubeconfig: str | Path | None = None,
        *,
        context: str | None = None,
        namespace: str | None = None,
        field_manager: str = "trimtab",
    ) -> None:
        target = find_target(kubeconfig, context)
        self._backend = Backend.to(target, field_manager)
        self.namespace = namespace or target.namespace
        self.field_manager = field_manager

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._backend.close()

    async def get(
        self, kind: type[R] | type[Foreign], name: str, *, namespace: str | None = None
    ) -> R:
        """Raises `NotFound`."""
        model: type[R] = as_kind(kind)
        json = await self._backend.get(model, await self._key(model, name, namespace))
        return decode(model, await self._backend.paced(json))

    async def find(
        self, kind: type[R] | type[Foreign], name: str, *, namespace: str | None = None
    ) -> R | None:
        """As `get`, but returns `None` for a missing object."""
        try:
            return await self.get(kind, name, namespace=namespace)
        except NotFound:
            return None

    async def list(
        self,
        kind: type[R] | type[Foreign],
        *,
        namespace: str | None = None,
        all_namespaces: bool = False,
        labels: Labels = None,
        fields: Fields = None,
    ) -> builtins.list[R]:
        """Every match, from one snapshot. `labels` and `fields` are selectors or mappings.

        An object that does not fit the model is logged and left out.
        """
        model: type[R] = as_kind(kind)
        where = await self._where(model, namespace, all_namespaces)
        items = await self._backend.list(Scope.of(model, where, labels, fields))
        found = [fitting(model, await self._backend.paced(item)) for item in items]
        return [obj for obj in found if obj is not None]

    async def create(self, obj: R | Foreign, *, dry_run: bool = False) -> R:
        ours: R = as_resource(obj)
        return await self._save("create", ours, _whole(ours), dry_run)

    async def update(self, obj: R | Foreign, *, dry_run: bool = False) -> R:
        """Replace all but the status. Raises `Conflict` if it changed since it was read."""
        ours: R = as_resource(obj)
        return await self._save("update", ours, _whole(ours), dry_run)

    async def update_status(self, obj: R | Foreign, *, dry_run: bool = False) -> R:
        """Replace the status alone. Raises `Conflict` if the object changed since it was read."""
        ours: R = as_resource(obj)
        return await self._save("update", ours, _whole(ours), dry_run, "status")

    async def patch(
        self,
        obj: R | Foreign,
        body: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        type: PatchType = "merge",
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> R:
        """Patch the object that `obj` names. `body` is in the wire form, and may hold models."""
        if type not in PATCH_TYPES:
            raise ValueError(f"a patch's type is one of {', '.join(PATCH_TYPES)}, not {type!r}")
        if isinstance(body, Mapping) == (type == "json"):
            raise ValueError('a patch is a mapping, or with type="json" a list of operations')
        ours: R = as_resource(obj)
        return await self._save(
            "patch", ours, _plain(body), dry_run, subresource, PATCH_TYPES[type]
        )

    async def apply(
        self,
        obj: R | Foreign,
        *,
        force: bool = False,
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> R:
        """Server-side apply: own the fields that `obj` sets, and give up those applied before.

        Another manager's field raises `Conflict`, unless `force` takes it over.
        """
        ours: R = as_resource(obj)
        body = ours.to_dict()
        body.get("metadata", {}).pop("managedFields", None)
        forced = {"force": "true"} if force else {}
        return await self._save("patch", ours, body, dry_run, subresource, APPLY, **forced)

    async def delete(
        self,
        obj: Resource | Foreign,
        *,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
        missing_ok: bool = False,
        dry_run: bool = False,
    ) -> None:
        """Begin to delete it, with its children. Finalizers may keep it for a while.

        If `obj` has a UID, a newer object of that name is left alone and counts as missing.
        """
        ours: Resource = as_resource(obj)
        options: dict[str, Any] = {"propagationPolicy": propagation}
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        if ours.metadata.uid:
            options["preconditions"] = {"uid": ours.metadata.uid}
        if dry_run:
            options["dryRun"] = ["All"]
        kind = builtins.type(ours)
        call = Call("delete", kind, *await self._key(kind, ours.name, ours.namespace), body=options)
        try:
            await self._backend.write(call)
        except (NotFound, Conflict) as error:
            # The UID is the only precondition, so a conflict means that this object is gone.
            if not missing_ok:
                raise NotFound(str(error), code=404, reason="NotFound") from None

    async def scale(self, obj: Resource | Foreign, replicas: int | None = None) -> "Scale":
        """Read the scale subresource of any kind that has one. With `replicas`, set it first."""
        from trimtab.apis.autoscaling.v1 import Scale

        ours: Resource = as_resource(obj)
        kind = builtins.type(ours)
        key = await self._key(kind, ours.name, ours.namespace)
        if replicas is None:
            reply = await self._backend.connection.call(Call("get", kind, *key, "scale"))
        else:
            query, body = {"fieldManager": self.field_manager}, {"spec": {"replicas": replicas}}
            call = Call("patch", kind, *key, "scale", query, body, PATCH_TYPES["merge"])
            reply = await self._backend.write(call)
        scale = decode(Scale, reply)
        # The server leaves out a count of 0.
        scale.spec.replicas = scale.spec.replicas or 0
        return scale

    async def create_token(
        self,
        account: str,
        *,
        namespace: str | None = None,
        audiences: Sequence[str] = (),
        seconds: int = 3600,
    ) -> "TokenRequestStatus":
        """A `token` of a service account, and its `expiration_timestamp`."""
        from trimtab.apis.authentication.v1 import TokenRequest, TokenRequestSpec
        from trimtab.apis.core.v1 import ServiceAccount

        spec = TokenRequestSpec.from_dict({"audiences": audiences, "expirationSeconds": seconds})
        call = Call("create", ServiceAccount, namespace or self.namespace, account, "token")
        call.body = TokenRequest(spec=spec).to_dict()
        return decode(TokenRequest, await self._backend.connection.call(call)).status

    async def watch(
        self,
        kind: type[R] | type[Foreign],
        *,
        namespace: str | None = None,
        all_namespaces: bool = False,
        labels: Labels = None,
        fields: Fields = None,
    ) -> AsyncGenerator[WatchEvent[R]]:
        """Yield `ADDED` for what exists, then each change. Once begun, it outlasts outages.

        A state that does not fit the model is logged and skipped.
        """
        model: type[R] = as_kind(kind)
        misfits = MisfitFilter(model)
        scope = Scope.of(model, await self._where(model, namespace, all_namespaces), labels, fields)
        async with aclosing(self._backend.changes(scope)) as batches:
            async for changes in batches:
                for old, obj, is_gone in filter(None, map(misfits.sift, changes)):
                    yield WatchEvent("DELETED" if is_gone else "MODIFIED" if old else "ADDED", obj)

    async def wait_for(
        self,
        kind: type[R] | type[Foreign],
        name: str,
        condition: str | Callable[[R], object] = bool,
        *,
        namespace: str | None = None,
        timeout: float | None = 60,
    ) -> R:
        """Return the object once it exists and meets `condition`: a test, or a condition's type.

        Raises `TimeoutError`, showing the last status.
        """
        model: type[R] = as_kind(kind)
        test = (lambda o: o.has_condition(condition)) if isinstance(condition, str) else condition
        where = namespace or self.namespace
        found = await self._backend.wait(
            model, name, where, timeout, lambda entry: entry and test(entry.decode(model))
        )
        assert found is not None
        return found.decode(model)

    async def wait_until_gone(
        self,
        kind: type[Resource] | type[Foreign],
        name: str,
        *,
        namespace: str | None = None,
        timeout: float | None = 60,
    ) -> None:
        """Return once no object has that name. Raises `TimeoutError`."""
        where = namespace or self.namespace
        await self._backend.wait(as_kind(kind), name, where, timeout, lambda entry: entry is None)

    async def request(self, method: str, path: str, *, body: Any = None) -> Any:
        """Send JSON to any path, such as `/version`. Returns the reply's JSON, or else its text."""
        if not path.startswith("/"):
            raise ValueError(f"a path starts with a slash: {path!r}")
        if not (method.isascii() and method.isalpha()):
            raise ValueError(f"{method!r} is not an HTTP method")
        path, _, query = quote(path, safe="/?%:@!$&'()*+,;=").partition("?")
        data = b"" if body is None else msgspec.json.encode(_plain(body))
        content_type = PATCH_TYPES["merge"] if method.upper() == "PATCH" else JSON
        request = Request(method.upper(), path, query, data, content_type)
        reply = (await self._backend.connection.send(request, f"{method} {path}")).body
        try:
            return msgspec.json.decode(reply)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return reply.decode(errors="replace")
        except RecursionError:
            raise ModelMismatch(f"the reply to {method} {path} is nested too deeply") from None

    async def _key(self, kind: type[Resource], name: str, namespace: str | None) -> Key:
        return await self._backend.key(kind, name, namespace or self.namespace)

    async def _where(self, kind: type[Resource], namespace: str | None, everywhere: bool) -> str:
        if namespace and everywhere:
            raise ValueError("give a namespace or all_namespaces, not both")
        return "" if everywhere else (await self._key(kind, "", namespace)).namespace

    async def _save(
        self,
        verb: str,
        obj: R,
        body: Any,
        dry_run: bool,
        subresource: str | None = None,
        content_type: str = JSON,
        **query: str,
    ) -> R:
        kind = type(obj)
        key = await self._key(kind, obj.name, obj.namespace)
        query |= {"fieldManager": self.field_manager} | ({"dryRun": "All"} if dry_run else {})
        call = Call(verb, kind, *key, subresource or "", query, body, content_type)
        reply = await self._backend.write(call)
        # The scale subresource answers with a Scale, so the object has to be read again.
        return decode(kind, await self._backend.get(kind, key) if subresource == "scale" else reply)


def client_over(backend: Backend, namespace: str, field_manager: str) -> Client:
    client = Client.__new__(Client)
    vars(client).update(_backend=backend, namespace=namespace, field_manager=field_manager)
    return client


def backend_of(client: Client) -> Backend:
    """This is a function so that the backend stays out of `Client`'s public attributes."""
    return client._backend  # noqa: SLF001 (in the module of its class)


def connection_of(client: Client) -> Connection:
    return backend_of(client).connection


def _whole(obj: Resource) -> dict[str, Any]:
    if isinstance(obj, PartialObjectMetadata):
        raise TypeError(f"only the metadata of {obj.kind} {obj.name} was read: patch it instead")
    return obj.to_dict()


def _plain(body: Any) -> Any:
    return _without_models(without_foreign(body))


def _without_models(value: Any) -> Any:
    if isinstance(value, Schema):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _without_models(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_models(item) for item in value]
    return value
