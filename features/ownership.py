"""Tells the CRDs that trimtab installed from those of the operators that it stands in for.

A label would survive when an operator's installer replaces the schema. A hash of the schema
survives too, but then no longer matches.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

from trimtab.apis import PartialObjectMetadata, Resource, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.kinds import R
from trimtab.controller import Admission, Client, Context, Validator
from trimtab.controller.errors import Denied, TerminalError, TrimtabError
from trimtab.controller.webhooks.admission import Json

T = TypeVar("T")

_HASH = "trimtab.dev/schema-hash"
# Declare it in `reads=` of a controller that uses `StandIn`.
DEFINITION_METADATA = PartialObjectMetadata.of(CustomResourceDefinition)


def signed_definition(
    kind: type[Resource], *other_versions: type[Resource]
) -> CustomResourceDefinition:
    return signed(crd(kind, *other_versions))


def by_definition(kinds: Iterable[type[Resource]]) -> list[list[type[Resource]]]:
    """Groups the versions of each kind, which share one CRD. The first version is stored."""
    groups: dict[str, list[type[Resource]]] = {}
    for kind in kinds:
        groups.setdefault(kind.resource_type.crd_name, []).append(kind)
    return list(groups.values())


def signed(definition: CustomResourceDefinition) -> CustomResourceDefinition:
    definition.metadata.annotations[_HASH] = _schema_hash(definition)
    return definition


def is_ours(definition: CustomResourceDefinition) -> bool:
    return definition.metadata.annotations.get(_HASH) == _schema_hash(definition)


def is_signed(metadata: bytes) -> bool:
    """Whether a CRD with this metadata, as JSON, may be ours. Only `is_ours` can tell for sure."""
    return f'"{_HASH}"'.encode() in metadata


class StandIn(Generic[T, R]):
    """Wraps a reconcile function, so that it runs only while the CRD of its kind is ours."""

    def __init__(self, reconcile: Callable[[R, Context], Awaitable[T]]) -> None:
        self._reconcile = reconcile
        self.verdicts: dict[str | None, bool] = {}
        """Whether the CRD is ours, by each of its resource versions that a run has met."""

    async def __call__(self, obj: R, ctx: Context) -> T | None:
        name, verdicts = obj.resource_type.crd_name, self.verdicts
        # Watching only metadata keeps every other CRD's schema out of memory.
        version = (await ctx.client.get(DEFINITION_METADATA, name)).metadata.resource_version
        if version not in verdicts:
            verdicts[version] = is_ours(await ctx.client.get(CustomResourceDefinition, name))
            if not verdicts[version]:
                ctx.log.info("leaving this kind to the operator that installed it", crd=name)
        return await self._reconcile(obj, ctx) if verdicts[version] else None


def stand_in_validator(
    kind: type[R],
    check: Callable[[R], object],
    warnings: Callable[[R], Iterable[str]] = lambda obj: (),
) -> Validator[R]:
    """Refuses an object for which `check` raises `TerminalError`, while its CRD is ours.

    It fails open: the controller checks again, and the kind's own operator may have taken over.
    """

    async def validate(obj: R, admission: Admission[R]) -> None:
        if admission.old and admission.old.metadata.generation == obj.metadata.generation:
            return
        try:
            check(obj)
        except TerminalError as error:
            raise Denied(str(error)) from None
        for warning in warnings(obj):
            admission.warn(warning)

    return _StandInValidator(kind, validate, fail_open=True)


class _StandInValidator(Validator[R]):
    async def answer(self, review: Json, client: Client) -> Json:
        """Admits every object of another operator's CRD, even one that does not fit our model."""
        answer = await super().answer(review, client)
        response = answer["response"]
        objects = not response["allowed"] or response.get("warnings")
        if objects and not await self._is_ours(client):
            answer["response"] = {"uid": response["uid"], "allowed": True}
        return answer

    async def _is_ours(self, client: Client) -> bool:
        try:
            name = self.kind.resource_type.crd_name
            return is_ours(await client.get(CustomResourceDefinition, name))
        except TrimtabError:
            return False


def _schema_hash(definition: CustomResourceDefinition) -> str:
    versions = definition.to_dict()["spec"]["versions"]
    schemas = {each["name"]: each.get("schema") for each in versions}
    return hashlib.sha256(json.dumps(schemas, sort_keys=True).encode()).hexdigest()
