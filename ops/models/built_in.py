"""Recognises Kubernetes' own types in a CRD's schema, where they are spelled out in full."""

from functools import cache
from typing import Any, TypeAlias

from trimtab.apis import Condition, LabelSelector, Schema
from trimtab.apis.batch.v1 import JobSpec, JobTemplateSpec
from trimtab.apis.core import v1 as core
from trimtab.apis.structural import structural_schema

Json: TypeAlias = dict[str, Any]

MODELS: tuple[type[Schema], ...] = (
    *(Condition, LabelSelector, JobSpec, JobTemplateSpec, core.PodTemplateSpec, core.PodSpec),
    *(core.Container, core.EnvVar, core.EnvFromSource, core.Probe, core.ResourceRequirements),
    *(core.Volume, core.VolumeMount, core.PersistentVolumeClaimSpec, core.ServiceSpec),
    *(core.Affinity, core.Toleration, core.TopologySpreadConstraint),
    *(core.SecurityContext, core.PodSecurityContext),
)
# A type with this many fields may have gained or lost a quarter of them between two versions.
_LARGE = 7


def built_in_for(schema: Json) -> type[Schema] | None:
    fields = schema["properties"].keys()
    for model in MODELS:
        known = (theirs := _schema_of(model))["properties"].keys()
        allowed = len(known) // 4 if len(known) >= _LARGE else 0
        if len(fields ^ known) <= allowed and _can_hold(theirs, schema):
            return model
    return None


@cache
def _schema_of(model: type[Schema]) -> Json:
    return structural_schema(model)


def _can_hold(known: Json, given: Json) -> bool:
    """Whether what fits `given` can be read by the model whose schema is `known`."""
    if (known.get("type"), known.get("format") == "date-time") != (
        given.get("type"),
        given.get("format") == "date-time",
    ):
        return False
    for inner in ("items", "additionalProperties"):
        if isinstance(known.get(inner), dict):
            return isinstance(given.get(inner), dict) and _can_hold(known[inner], given[inner])
    fields = given.get("properties", {})
    shared = fields.keys() & known.get("properties", {}).keys()
    # A few fields of a large type, such as of a pod's spec, are a type of the CRD's own.
    own = len(known.get("properties", ()))
    is_alike = not (own and fields) or 2 * len(shared) >= max(len(fields), own * (own > 15))
    return is_alike and all(_can_hold(known["properties"][e], fields[e]) for e in shared)
