"""Lays one template over another, much as a strategic merge patch does."""

from typing import Any

from trimtab.apis.core.v1 import ResourceRequirements

# The lists that merge item by item. Any other is replaced whole.
_MERGE_KEYS = {
    "replicatedJobs": "name",
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "claims": "name",
    "imagePullSecrets": "name",
    "schedulingGates": "name",
    "volumeMounts": "mountPath",
}
# An item of these lists has exactly one source, so a patch that gives another drops the old source.
_ONE_SOURCE = ("env", "volumes")


def overlaid(base: Any, patch: Any, field: str = "") -> Any:
    """Merge `patch` into `base`. Both are wire forms, and neither is changed."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: overlaid(base.get(key), value, key) for key, value in patch.items()}
    if not (isinstance(base, list) and field in _MERGE_KEYS):
        return patch
    merged, key = list(base), _MERGE_KEYS[field]
    places = {str(merged[index].get(key)): index for index in reversed(range(len(merged)))}
    for item in patch:
        index = places.setdefault(str(item.get(key)), len(merged))
        if index == len(merged):
            merged.append(item)
            continue
        old = merged[index]
        if field in _ONE_SOURCE and len(item) > 1:
            old = {name: value for name, value in old.items() if name in item}
        merged[index] = overlaid(old, item)
    return merged


def merged_resources(base: ResourceRequirements, own: ResourceRequirements) -> ResourceRequirements:
    """Name by name. An amount of `base` gives way where the server would refuse it beside `own`."""
    merged = ResourceRequirements.from_dict(overlaid(base.to_dict(), own.to_dict()))
    for name in merged.requests.keys() & merged.limits.keys():
        request, limit = merged.requests[name], merged.limits[name]
        # A device's request must equal its limit.
        is_exact = "/" in name or name.startswith("hugepages-")
        if request > limit or (is_exact and request != limit):
            if name not in own.requests:
                merged.requests[name] = limit
            elif name not in own.limits:
                merged.limits[name] = request
    return merged
