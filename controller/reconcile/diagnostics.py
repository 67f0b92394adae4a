"""Warnings about two faults that are hard to see from outside: rewriting, and blocking."""

import time
import types
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any, TypeVar

from trimtab.controller.client.entry import Entry
from trimtab.controller.clock import Clock
from trimtab.controller.reconcile.diff import Path, changed_paths, dotted
from trimtab.controller.reconcile.run import Run
from trimtab.controller.reconcile.triggers import Trigger

T = TypeVar("T")

BLOCKING_SECONDS = 1.0
_REWRITES, _WINDOW_SECONDS = 10, 60
_MOVES_BY_ITSELF = {("metadata", "resourceVersion"), ("metadata", "generation")}


class RewriteDetector:
    """Counts the runs that wrote the very field whose change had caused them."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._window_began = clock.monotonic()
        self._counts: dict[tuple[str, Path], int] = {}
        self._named_uids: set[str] = set()

    def inspect(self, triggers: Sequence[Trigger], echoes: Sequence[Trigger], run: Run) -> None:
        if self._clock.monotonic() - self._window_began > _WINDOW_SECONDS:
            self._window_began, self._counts = self._clock.monotonic(), {}
            self._named_uids.clear()
        # Echoes count only if nothing else caused the run: a counter may just follow events.
        outside = [each for each in triggers if each not in echoes]
        changes = {t.change.entry.uid: t.change for t in outside or echoes if t.change}
        for write in run.cached.writes:
            ours = write.result.entry
            change = changes.pop(ours.uid, None) if ours else None
            if not (ours and change and change.old and change.new):
                continue
            rewritten = _fields(change.old, change.new) & _fields(change.new, ours)
            for path in sorted(rewritten, key=dotted):
                count = self._counts[ours.uid, path] = self._counts.get((ours.uid, path), 0) + 1
                if count == _REWRITES and ours.uid not in self._named_uids:
                    self._named_uids.add(ours.uid)
                    run.ctx.log.warning(
                        "a fight: someone else keeps changing a field that this controller sets"
                        if outside
                        else "a hot loop: each run changes a field, which causes the next run",
                        target=f"{write.call.kind.resource_type.kind} {ours.key}",
                        field=dotted(path),
                    )


def _fields(old: Entry, new: Entry) -> set[Path]:
    paths = set(changed_paths(old.to_dict(), new.to_dict())) - _MOVES_BY_ITSELF
    return {path for path in paths if not str(path[-1]).startswith("trimtab.dev/")}


@types.coroutine
def timing_steps(
    coroutine: Coroutine[Any, Any, T], on_block: Callable[[float], object]
) -> Generator[Any, Any, T]:
    """Await `coroutine`, and report each long stretch between two of its waits."""
    resume: Callable[[Any], Any] = coroutine.send
    value: Any = None
    while True:
        began = time.perf_counter()
        try:
            waiting_for = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            if (took := time.perf_counter() - began) > BLOCKING_SECONDS:
                on_block(took)
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error
