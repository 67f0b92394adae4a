"""Metrics as a status lists them."""

import json
from collections.abc import Mapping
from typing import Any

from trimtab.apis.edge.v1alpha1 import KeyValue


def as_pairs(metrics: Mapping[str, Any]) -> list[KeyValue]:
    return [
        KeyValue(key=key, value=value if isinstance(value, str) else json.dumps(value))
        for key, value in metrics.items()
    ]
