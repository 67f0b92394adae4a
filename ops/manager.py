"""The manager that runs trimtab's features."""

import ctypes
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trimtab.apis.core.v1 import PodSpec
from trimtab.controller import ConfigError, Controller, Converter, Manager, Mutator, Validator
from trimtab.controller.addresses import is_on
from trimtab.controller.manager.dependencies import Dependency, Replacement
from trimtab.controller.manager.settings import Part
from trimtab.controller.webhooks.route import Route
from trimtab.features import Feature, Shared
from trimtab.features.registry import shared_parts, try_features
from trimtab.features.shared import MANAGER
from trimtab.features.supervisor import FeatureSupervisor, Member
from trimtab.ops.settings import check_settings


def build_manager(
    features: Sequence[str] = (),
    given: Mapping[str, Any] | None = None,
    *,
    namespaces: Sequence[str] = (),
    webhook_address: str = "0",
    **options: Any,
) -> Manager:
    """A manager with the named features, or with all that are installed.

    `given` has arguments for `Shared`, and `options` for `Manager`. Admission webhooks are served
    only at a `webhook_address`. A feature that lacks something stands aside, and the others serve.
    """
    shared, chosen = Shared(namespaces=namespaces, **given or {}), try_features(features)
    # A wrong setting stops the manager at once. Unlike a missing CRD, it will not mend itself.
    check_settings(shared.flags)
    # Most kinds hold a PodSpec. Once its validator is built, they share it and need no copy.
    PodSpec.model_rebuild()
    members: dict[str, Member] = {}
    for name, feature in chosen.items():
        members[name] = _member(feature, shared, members)
    helpers = shared_parts((e for e in chosen.values() if isinstance(e, Feature)), shared)
    for each in members.values():
        # A feature keeps running while its shared part fails. The part reports its own failure.
        each.requires = [required for required in each.requires if required not in helpers]
    for name, feature in helpers.items():
        if (member := _member(feature, shared, members)).parts or member.error:
            members[name] = member
    if is_on(webhook_address):
        options["webhook_address"] = webhook_address
    else:
        for each in members.values():
            each.parts = list(_without_webhooks(each.parts))
    supervisor = FeatureSupervisor(members, shared.image, has_webhooks=is_on(webhook_address))
    parts = [
        part
        if isinstance(part, Controller | Validator | Mutator | Converter | Route)
        else supervisor.supervised(name, part)
        for name, member in members.items()
        for part in member.parts
        if not isinstance(part, Dependency | Replacement)
    ]
    return Manager(*parts, supervisor, name=MANAGER, namespaces=namespaces, **options)


def _without_webhooks(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, Route):
            fix = "give --webhook-bind-address"
            raise ConfigError(f"{part.purpose} needs the webhook server: {fix}")
        if not isinstance(part, Validator | Mutator):
            yield part


def _member(feature: Feature | Exception, shared: Shared, earlier: Mapping[str, Member]) -> Member:
    if isinstance(feature, Exception):
        return Member(error=feature)
    try:
        parts = list(feature.factory(shared))
        if any(isinstance(part, Dependency | Replacement) for part in parts):
            # One that failed to open would stop every feature.
            raise ConfigError("a feature has no Dependency or Config: use `provides` or `settings`")
        others = [part for each in earlier.values() for part in each.parts]
        # This Manager is only a check: it refuses an invalid part, and a name that is taken.
        Manager(*(part for part in (*others, *parts) if not isinstance(part, Route)))
    except Exception as error:
        return Member(error=error)
    return Member(parts=parts, requires=feature.requires)


def return_freed_memory() -> None:
    """From now on, have glibc give its free pages back after each full garbage collection.

    Cached JSON lies in glibc's heap, and models lie in Python's. Neither heap can use what the
    other has freed, so after a few large jobs the process would stay at the sum of both peaks.
    """

    def trim(phase: str, collection: dict[str, int]) -> None:
        if (phase, collection["generation"]) == ("stop", 2):
            libc.malloc_trim(ctypes.c_size_t(0))

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        gc.callbacks.append(trim)
