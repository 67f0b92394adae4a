"""Tells a Job how to treat a pod that was evicted or preempted, or that lost its node."""

from typing import Any, Literal

DISRUPTED = "DisruptionTarget"


def on_eviction(action: Literal["Ignore", "FailJob"]) -> dict[str, Any]:
    """A rule of a `podFailurePolicy`."""
    return {"action": action, "onPodConditions": [{"type": DISRUPTED, "status": "True"}]}
