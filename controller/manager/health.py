"""What makes a manager unready, or in need of a restart."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

from trimtab.controller.cache.shared_informer import Mirror
from trimtab.controller.clock import Clock

# Returns what is wrong, or nothing.
Check: TypeAlias = Callable[[], str]

# Long enough to sit out a restart of the API server, which restarting us would not help.
_DEAD_SECONDS = 120


def dead_informers(mirrors: Collection[Mirror], clock: Clock) -> str:
    return _problems(
        mirror
        for mirror in mirrors
        if mirror.synced.is_set()
        and mirror.error
        and clock.monotonic() - mirror.failing_since >= _DEAD_SECONDS
    )


def unsynced_informers(mirrors: Collection[Mirror]) -> str:
    return _problems(mirror for mirror in mirrors if not mirror.synced.is_set())


def _problems(mirrors: Iterable[Mirror]) -> str:
    needed = (mirror for mirror in mirrors if not (mirror.is_absent or mirror.refusal))
    return "; ".join(f"{mirror}: {mirror.error or 'not listed yet'}" for mirror in needed)
