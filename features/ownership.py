"""Tells the CRDs that trimtab installed from those of the operators that it stands in for.

A label would survive when an operator's installer replaces the schema. A hash of the schema
survives too, but then no longer matches.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import TypeVar

from trimtab.apis import PartialObjectMetadata, Resource, crd
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.kinds import R
from trimtab.controller import Admission, Context, Denied, TerminalError, Validator

T = TypeVar("T")

_HASH = "trimtab.dev/schema-hash"
# Declare it in `reads=` of a controller that uses `standing_in`.
DEFINITION_METADATA = PartialObjectMetadata.of(CustomResourceDefinition)


def signed_definition(kind: type[Resource]) -> CustomResourceDefinition:
    return signed(crd(kind))


def signed(definition: CustomResourceDefinition) -> CustomResourceDefinition:
    definition.metadata.annotations[_HASH] = _schema_hash(definition)
    return definition


def is_ours(definition: CustomResourceDefinition) -> bool:
    return definition.metadata.annotations.get(_HASH) == _schema_hash(definition)


def standing_in(
    reconcile: Callable[[R, Context], Awaitable[T]],
) -> Callable[[R, Context], Awaitable[T | None]]:
    """Run `reconcile` only while the CRD of its kind is ours."""
    # Watching only metadata keeps every other CRD's schema out of memory.
    verdicts: dict[str | None, bool] = {}

    async def guarded(obj: R, ctx: Context) -> T | None:
        name = obj.resource_type.crd_name
        version = (await ctx.client.get(DEFINITION_METADATA, name)).metadata.resource_version
        if version not in verdicts:
            verdicts[version] = is_ours(await ctx.client.get(CustomResourceDefinition, name))
            if not verdicts[version]:
                ctx.log.info("leaving this kind to the operator that installed it", crd=name)
        return await reconcile(obj, ctx) if verdicts[version] else None

    return guarded


def stand_in_validator(kind: type[R], check: Callable[[R], object]) -> Validator[R]:
    """Refuses an object for which `check` raises `TerminalError`, while its CRD is ours.

    It fails open: the controller checks again, and the kind's own operator may have taken over.
    """

    async def validate(obj: R, admission: Admission[R]) -> None:
        if admission.old and admission.old.metadata.generation == obj.metadata.generation:
            return
        try:
            check(obj)
        except TerminalError as error:
            name = kind.resource_type.crd_name
            if is_ours(await admission.client.get(CustomResourceDefinition, name)):
                raise Denied(str(error)) from None

    return Validator(kind, validate, fail_open=True)


def _schema_hash(definition: CustomResourceDefinition) -> str:
    schemas = {
        each["name"]: each.get("schema") for each in definition.to_dict()["spec"]["versions"]
    }
    return hashlib.sha256(json.dumps(schemas, sort_keys=True).encode()).hexdigest()
