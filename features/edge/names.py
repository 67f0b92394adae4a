"""The names and labels of an edge object's children."""

import hashlib
import re

from trimtab.apis import Resource

# Every child has this label, so that the manager need not cache other objects of its kind.
MANAGED = "trimtab.dev/edge"
ROLE = "trimtab.dev/edge-role"
_LONGEST = 63


def child_name(owner: Resource, suffix: str) -> str:
    """`<owner>-<suffix>`, rewritten with a digest if a Service or a Job cannot have that name."""
    name = f"{owner.name}-{suffix}"
    if len(name) <= _LONGEST and re.fullmatch(r"[a-z][-a-z0-9]*", name):
        return name
    stem = re.sub("^(?=[0-9])", "x", owner.name.replace(".", "-"))
    return f"{_with_digest(stem, owner.name, _LONGEST - len(suffix) - 1)}-{suffix}"


def label(owner: Resource, name: str) -> str:
    return f"{owner.kind.lower()}.{owner.resource_type.group}/{name}"


def labels(owner: Resource, worker_type: str | None = None) -> dict[str, str]:
    name = owner.name
    value = name if len(name) <= _LONGEST else _with_digest(name, name, _LONGEST)
    return {MANAGED: "true", label(owner, "name"): value, **selector(owner, worker_type)}


def selector(owner: Resource, worker_type: str | None = None) -> dict[str, str]:
    chosen = {label(owner, "uid"): owner.metadata.uid or ""}
    return chosen | ({label(owner, "worker-type"): worker_type} if worker_type else {})


def _with_digest(stem: str, original: str, longest: int) -> str:
    return f"{stem[: longest - 9]}-{hashlib.sha256(original.encode()).hexdigest()[:8]}"
