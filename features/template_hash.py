"""Tells whether a Job, whose template cannot be changed, was made from what is wanted now."""

import hashlib
import json
from typing import Any

TEMPLATE_HASH = "trimtab.dev/template-hash"


def template_hash(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]
