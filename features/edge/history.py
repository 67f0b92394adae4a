"""What a job's status keeps of its past: a bounded log of conditions, and its metrics."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from trimtab.apis.edge.v1alpha1 import EdgeCondition, KeyValue
from trimtab.features.edge.blocked import BLOCKED, DEGRADED
from trimtab.features.summary import numbers
from trimtab.plugins.history import has_room_for

C = TypeVar("C", bound=EdgeCondition)

MOST_ENTRIES = 40
_MOST_BYTES = 2**19


def appended(conditions: list[C], entry: C) -> list[C]:
    standing = [each for each in conditions if each.type in (BLOCKED, DEGRADED)]
    log = [*(each for each in conditions if each not in standing), entry][-MOST_ENTRIES:]
    while len(log) > 1 and sum(len(each.model_dump_json()) for each in log) > _MOST_BYTES:
        del log[0]
    return standing + log


def scores(metrics: Mapping[str, Any] | None, most: int) -> dict[str, float]:
    """The first `most` numbers in a worker's metrics. A list, as by class, gives one for each."""
    flat: list[tuple[str, object]] = list((metrics or {}).items())
    for name, value in (metrics or {}).items():
        if isinstance(value, list):
            flat += [(f"{name}[{index}]", each) for index, each in enumerate(value[:most])]
    return dict([each for each in numbers(flat).items() if has_room_for(each[0])][:most])


def as_pairs(metrics: Mapping[str, Any]) -> list[KeyValue]:
    return [
        KeyValue(key=key, value=value if isinstance(value, str) else json.dumps(value))
        for key, value in metrics.items()
    ]
