"""Finds the names of an installation's objects after kustomize's `namePrefix` or `nameSuffix`.

kustomize renames a pod's workload and its account alike, and the pod is told both names.
"""

import os
from typing import Any

_POD, _ACCOUNT = "TRIMTAB_POD_NAME", "TRIMTAB_POD_ACCOUNT"
# The server keeps this much of a workload's name in the names of its pods.
_LONGEST_STEM = 58


def variables() -> list[dict[str, Any]]:
    """The `env` of a container that calls `renamed`."""
    fields = {_POD: "metadata.name", _ACCOUNT: "spec.serviceAccountName"}
    return [{"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in fields.items()]


def renamed(name: str, own: str) -> str:
    """The name in the cluster of what the manifests call `name`. They call this workload `own`."""
    account = os.environ.get(_ACCOUNT, "")
    prefix, found, suffix = account.rpartition(own)
    # If the account alone has another name, the user gave the pods an account of their own.
    are_alike = os.environ.get(_POD, "").startswith(f"{account}-"[:_LONGEST_STEM])
    return f"{prefix}{name}{suffix}" if found and are_alike else name
