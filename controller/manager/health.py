"""What makes a manager unready, or in need of a restart."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.clock import Clock

# A check returns what is wrong, or an empty string.
Check: TypeAlias = Callable[[], str]

# Long enough to outlast a restart of the API server, which restarting the manager would not help.
_DEAD_SECONDS = 120


def dead_informers(informers: Collection[SharedInformer], clock: Clock) -> str:
    failing = (informer for informer in informers if informer.synced.is_set() and informer.error)
    now = clock.monotonic()
    return _problems(each for each in failing if now - each.failing_since >= _DEAD_SECONDS)


def unsynced_informers(informers: Collection[SharedInformer]) -> str:
    return _problems(informer for informer in informers if not informer.synced.is_set())


def _problems(informers: Iterable[SharedInformer]) -> str:
    needed = (informer for informer in informers if not (informer.is_absent or informer.refusal))
    return "; ".join(f"{informer}: {informer.error or 'not listed yet'}" for informer in needed)
