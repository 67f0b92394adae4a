"""Tells a Job what to make of a pod that was evicted or preempted, or whose node went."""

from typing import Any, Literal

DISRUPTED = "DisruptionTarget"


def on_eviction(action: Literal["Ignore", "FailJob"]) -> dict[str, Any]:
    """A rule of a `podFailurePolicy`."""
    return {"action": action, "onPodConditions": [{"type": DISRUPTED, "status": "True"}]}
