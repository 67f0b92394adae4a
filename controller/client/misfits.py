"""Sets aside the objects that do not fit their model, so that they harm no other."""

from functools import lru_cache
from typing import Generic, NamedTuple

import structlog

from trimtab.apis.kinds import R
from trimtab.controller.client.entry import Entry, decode, read_entry
from trimtab.controller.client.store import Change
from trimtab.controller.errors import ModelMismatch

log = structlog.get_logger()


def fitting(kind: type[R], json: bytes) -> R | None:
    """The object, or `None` if it does not fit. A misfit is logged once for each version."""
    try:
        return decode(kind, json)
    except ModelMismatch as error:
        entry = read_entry(json)
        _report(str(error), entry.uid, entry.resource_version)
        return None


@lru_cache(maxsize=4096)
def _report(problem: str, uid: str, version: str) -> None:
    log.warning("an object is set aside", error=problem)


class Sifted(NamedTuple, Generic[R]):
    old: Entry | None
    # For an object that is gone, its last state.
    obj: R
    is_gone: bool


class MisfitFilter(Generic[R]):
    """Passes on the states that fit the model. A misfit is skipped, and is no deletion."""

    def __init__(self, kind: type[R]) -> None:
        self._kind = kind
        # By the UID of each object that is set aside, the last state that was passed on.
        self._passed: dict[str, Entry | None] = {}

    def sift(self, change: Change) -> Sifted[R] | None:
        old = self._passed.pop(change.entry.uid, change.old)
        state = change.new or old
        if obj := state and fitting(self._kind, state.json):
            return Sifted(old, obj, is_gone=change.new is None)
        if change.new:
            self._passed[change.new.uid] = old
        return None
