"""Turns changes in the cache into keys to reconcile."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import msgspec
import structlog

from trimtab.apis import Resource
from trimtab.apis.json_text import printable
from trimtab.controller.cache.cache import Cache
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.cache.tracking import ReadTracker
from trimtab.controller.cache.watches import Watch, model_of
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.client.misfits import fitting
from trimtab.controller.client.store import Change
from trimtab.controller.errors import ModelMismatch
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.reconcile.ownership.distant import distant_owner, kind_name
from trimtab.controller.user_code import report

_MOST_NAMED = 3
KeyTest: TypeAlias = Callable[[Key], bool]

log = structlog.get_logger()


class Trigger(msgspec.Struct, frozen=True):
    """A reason to run: `what` is a kind that had `change`, or else a phrase."""

    what: str
    change: Change | None = None

    @property
    def mark(self) -> tuple[str, str] | None:
        """The UID and version that match an echo to its write. A deletion has no version."""
        if self.change is None:
            return None
        new = self.change.new
        return (new.uid, new.resource_version) if new else (self.change.entry.uid, "")

    def __str__(self) -> str:
        if self.change is None:
            return self.what
        old, new, initial = self.change
        verb = "was deleted" if not new else "changed" if old else "was created"
        return f"{self.what} {self.change.entry.key.name} {'exists' if initial else verb}"


def explain(triggers: Sequence[Trigger]) -> str:
    reasons = list(dict.fromkeys(map(str, triggers)))
    return "; ".join(reasons[:_MOST_NAMED]) + ("; and more" if reasons[_MOST_NAMED:] else "")


def subscribe(
    controller: Controller[Any],
    cache: Cache,
    tracker: ReadTracker,
    enqueue: Callable[[Key, Trigger], None],
    is_ours: KeyTest | None,
) -> Callable[[KeyTest], None]:
    """Call `enqueue` with our keys for what is cached now, and from then on for each change.

    The returned function enqueues what is cached again, for the keys that its argument accepts.
    """
    subscriptions: list[tuple[SharedInformer, Callable[..., None]]] = []

    def replay(accepts: KeyTest | None) -> None:
        for informer, listener in subscriptions:
            for entry in informer.source.store.entries.values():
                listener(Change(None, entry, initial=True), accepts)

    def listen(watch: Watch[Any], keys: Callable[[SharedInformer, Change], Iterable[Key]]) -> None:
        kind = model_of(watch)

        def listener(
            informer: SharedInformer, change: Change, accepts: KeyTest | None = is_ours
        ) -> None:
            found = list(filter(accepts, keys(informer, change)))
            if found and _matters(watch, kind, change):
                for key in found:
                    enqueue(key, Trigger(kind.resource_type.kind, change))

        for informer in cache.informers_for(watch):
            informer.listeners.append(own := partial(listener, informer))
            subscriptions.append((informer, own))

    listen(controller.primary, lambda _, change: [change.entry.key])
    for watch in controller.owns:
        listen(watch, partial(_owners, controller.kind, watch))
    for watch in controller.watches:
        listen(watch, partial(_mapped, watch))
    for watch in (*controller.reads, *controller.owns):
        listen(watch, tracker.readers)
    replay(is_ours)
    return replay


def owners_of(kind: type[Resource], watch: Watch[Any], child: Entry) -> list[Key]:
    """The key of the object of `kind` that controls `child`, if one does."""
    own = kind.resource_type
    if owner := child.controller:
        if (owner.api_version.rpartition("/")[0], owner.kind) == (own.group, own.kind):
            return [Key(child.key.namespace if own.namespaced else "", owner.name)]
    elif watch.anywhere and (far := distant_owner(child)) and far.kind == kind_name(kind):
        return [far.key]
    return []


def _owners(
    kind: type[Resource], watch: Watch[Any], _: SharedInformer, change: Change
) -> Iterable[Key]:
    before = owners_of(kind, watch, change.old) if change.old else []
    after = owners_of(kind, watch, change.new) if change.new else []
    return after if before == after else before + after


def _mapped(watch: Watch[Any], informer: SharedInformer, change: Change) -> Iterable[Key]:
    assert watch.keys
    keys: list[Key] = []
    for entry in filter(None, (change.old, change.new)):
        try:
            if (obj := fitting(model_of(watch), entry.json)) is not None:
                keys += map(as_key, watch.keys(obj))
        except BaseException as error:
            where = {"kind": str(informer), "object": str(entry.key)}
            report(log, "cannot map a change to keys", error, **where)
    return dict.fromkeys(keys)


def as_key(value: object) -> Key:
    match value:
        case (str(namespace), str(name)):
            return Key(printable(namespace), printable(name))
    raise TypeError(f"expected Key(namespace, name), not {value!r}")


def _matters(watch: Watch[Any], kind: type[Resource], change: Change) -> bool:
    old, new, _ = change
    # The start of a deletion always counts, or a finalizer could wait for ever.
    if not (watch.when and old and new) or old.deleting != new.deleting:
        return True
    try:
        return bool(watch.when(old.decode(kind), new.decode(kind)))
    except ModelMismatch:
        return True
    except BaseException as error:
        report(log, "a predicate failed", error, kind=kind.resource_type.kind, object=str(new.key))
        return True
