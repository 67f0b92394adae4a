"""A controller's queue, with the reasons why each key is in it.

An echo is the watch event for a run's own write. It runs the key again, so that a status can lead
to a next step. After a failure it does not, or a controller that records its errors would never
back off. An echo is also ignored once a later run has begun, because that run read the write.
"""

from collections.abc import Sequence

import msgspec

from trimtab.controller.cache.cached_client import Write
from trimtab.controller.client.entry import Key
from trimtab.controller.reconcile.triggers import Trigger
from trimtab.controller.workqueue.queue import WorkQueue

# The priority of keys with no known change, as after a restart.
LOW_PRIORITY = -100
_MOST_TRIGGERS = 16
_MOST_MARKS = 1000


class _State(msgspec.Struct):
    triggers: list[Trigger] = []
    is_running: bool = False
    has_failed: bool = False
    # The marks of own writes whose echoes have not caused a run yet.
    marks: dict[tuple[str, str], None] = {}
    # The marks of writes that the latest run has read, and whose echoes are still to come.
    read: set[tuple[str, str]] = set()


class Inbox:
    def __init__(self, queue: WorkQueue[Key]) -> None:
        self._queue = queue
        self._states: dict[Key, _State] = {}

    def add(self, key: Key, trigger: Trigger, *, low: bool = False) -> None:
        state = self._states.get(key) or self._states.setdefault(key, _State())
        if (mark := trigger.mark) in state.read:
            state.read.discard(mark)
            self._tidy(key, state)
        elif state.is_running:
            # An echo may arrive before the write's reply identifies it, so `finish` decides.
            state.triggers.append(trigger)
        elif not (state.has_failed and mark in state.marks):
            state.triggers[_MOST_TRIGGERS - 1 :] = [trigger]
            is_old_news = low or (trigger.change and trigger.change.initial)
            self._queue.add(key, priority=LOW_PRIORITY if is_old_news else 0)

    def begin(self, key: Key) -> tuple[list[Trigger], list[Trigger]]:
        """Why the key runs, and which of those reasons are echoes."""
        state = self._states.get(key) or self._states.setdefault(key, _State())
        triggers, state.triggers, state.is_running = state.triggers, [], True
        # Deletions are left out of `read`. Their marks have no version, so they cannot tell a
        # deletion's start from its end, or our deletion from another's.
        state.read, echoes = {each for each in state.marks if each[1]}, []
        for trigger in triggers:
            if (mark := trigger.mark) in state.marks:
                echoes.append(trigger)
                state.read.discard(mark)
        return triggers or [Trigger("a retry" if state.has_failed else "a requeue")], echoes

    def finish(self, key: Key, writes: Sequence[Write], *, failed: bool) -> None:
        state = self._states[key]
        arrived, state.triggers = state.triggers, []
        state.is_running, state.has_failed = False, failed
        earlier = list(state.marks)[-_MOST_MARKS:] if failed else []
        state.marks = dict.fromkeys([*earlier, *map(_mark, writes)])
        for trigger in arrived:
            self.add(key, trigger)
        self._tidy(key, state)

    def _tidy(self, key: Key, state: _State) -> None:
        awaits_echoes = state.marks or state.read
        if not (awaits_echoes or state.triggers or state.has_failed or state.is_running):
            self._states.pop(key, None)

    def drop(self, key: Key) -> None:
        """Drop the state of a key that belongs to another replica."""
        self._states.pop(key, None)

    def forget(self, key: Key) -> None:
        """Clear the state of a deleted object, as no echo may ever come to clear it."""
        state = self._states.get(key)
        if state and not (state.triggers or state.has_failed):
            del self._states[key]


def _mark(write: Write) -> tuple[str, str]:
    entry = write.result.entry
    return (entry.uid, entry.resource_version) if entry else (write.result.gone_uid, "")
