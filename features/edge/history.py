"""A job's conditions as a log of bounded size."""

from typing import TypeVar

from trimtab.apis.edge.v1alpha1 import EdgeCondition
from trimtab.features.edge.blocked import BLOCKED, DEGRADED

C = TypeVar("C", bound=EdgeCondition)

MOST_ENTRIES = 40
_MOST_BYTES = 2**19


def appended(conditions: list[C], entry: C) -> list[C]:
    standing = [each for each in conditions if each.type in (BLOCKED, DEGRADED)]
    log = [*(each for each in conditions if each not in standing), entry][-MOST_ENTRIES:]
    while len(log) > 1 and sum(len(each.model_dump_json()) for each in log) > _MOST_BYTES:
        del log[0]
    return standing + log
