"""Decides which objects a replica with shards leaves out of its cache."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import structlog

from trimtab.controller.cache.cache import Cache
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.reconcile.triggers import KeyTest, owners_of
from trimtab.controller.reconcile.workers import WorkerPool

_Keys: TypeAlias = Callable[[Entry], Iterable[Key]]

log = structlog.get_logger()


def divide(cache: Cache, pools: Sequence[WorkerPool], is_kept: KeyTest) -> None:
    """Keep only the objects whose keys pass `is_kept`, and their children.

    Controllers share informers, so one stays whole if any controller needs more of it.
    """
    needs = defaultdict[SharedInformer, list[_Keys]](list)
    whole: set[SharedInformer] = set()
    for pool in pools:
        controller = pool.controller
        for informer in cache.informers_for(controller.primary):
            needs[informer].append(lambda entry: [entry.key])
        for watch in controller.owns:
            for informer in cache.informers_for(watch):
                needs[informer].append(partial(owners_of, controller.kind, watch))
        for watch in controller.cached:
            if not pool.shards or watch.indexes or watch in controller.reads + controller.watches:
                whole.update(cache.informers_for(watch))

    def is_needed(ways: list[_Keys], entry: Entry) -> bool:
        return any(is_kept(key) for keys in ways for key in keys(entry))

    divided = needs.keys() - whole
    for informer in divided:
        informer.source.store.keeps = partial(is_needed, needs[informer])
    log.info(
        "shards divide the cache", divided=sorted(map(str, divided)), whole=sorted(map(str, whole))
    )
