"""Tells a Job how to treat a pod that was evicted or preempted, or that lost its node."""

from typing import Any, Literal

DISRUPTED = "DisruptionTarget"
# This label marks a pod that its job can go on without.
EXPENDABLE = "trimtab.dev/expendable"


def on_eviction(action: Literal["Ignore", "FailJob"]) -> dict[str, Any]:
    """A rule of a `podFailurePolicy`."""
    return {"action": action, "onPodConditions": [{"type": DISRUPTED, "status": "True"}]}
