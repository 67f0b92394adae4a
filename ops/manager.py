"""The manager that runs trimtab's features."""

from collections.abc import Sequence
from typing import Any

from trimtab.controller import ConfigError, Controller, Converter, Manager, Mutator, Validator
from trimtab.controller.addresses import is_on
from trimtab.controller.manager.settings import Part
from trimtab.controller.webhooks.route import Route
from trimtab.features import Feature, Shared
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.registry import try_features
from trimtab.features.shared import MANAGER
from trimtab.features.supervisor import FeatureSupervisor, Member
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.tasks.settings import TaskSettings

# What the edge features share is reported as if it were a feature of this name.
_GATEWAY = "edge-gateway"


def build_manager(
    features: Sequence[str] = (),
    *,
    namespaces: Sequence[str] = (),
    edge: EdgeSettings | None = None,
    tasks: TaskSettings | None = None,
    trial_kinds: Sequence[str] = (),
    webhook_address: str = "0",
    trainjob_progress: bool = False,
    stock_runtimes: bool = False,
    **options: Any,
) -> Manager:
    """With the named features, or with all that are installed. `options` are `Manager`'s.

    Admission webhooks are served only at a `webhook_address`. A feature that lacks something
    stands aside, and the others serve.
    """
    shared = Shared(
        namespaces=namespaces,
        edge=edge or EdgeSettings(),
        tasks=tasks or TaskSettings(),
        trial_kinds=trial_kinds,
        trainjob_progress=trainjob_progress,
        stock_runtimes=stock_runtimes,
    )
    members: dict[str, Member] = {}
    for name, feature in try_features(features).items():
        members[name] = _member(feature, shared, [p for e in members.values() for p in e.parts])
    if trial_kinds and any(isinstance(each.error, ConfigError) for each in members.values()):
        # A wrong flag is a mistake to report at once, and no lack to sit out.
        ProviderRegistry.installed(trial_kinds)
    if is_on(webhook_address):
        options["webhook_address"] = webhook_address
    elif trainjob_progress:
        raise ConfigError(
            "--trainjob-progress needs the webhook server: give --webhook-bind-address"
        )
    else:
        for each in members.values():
            each.parts = [part for part in each.parts if not isinstance(part, Validator | Mutator)]
    if services := shared.services():
        members[_GATEWAY] = Member(parts=services)
    supervisor = FeatureSupervisor(members, shared.image, has_webhooks=is_on(webhook_address))
    parts = [
        part
        if isinstance(part, Controller | Validator | Mutator | Converter | Route)
        else supervisor.supervised(name, part)
        for name, member in members.items()
        for part in member.parts
    ]
    return Manager(*parts, supervisor, name=MANAGER, namespaces=namespaces, **options)


def _member(feature: Feature | Exception, shared: Shared, others: Sequence[Part]) -> Member:
    if isinstance(feature, Exception):
        return Member(error=feature)
    try:
        parts = list(feature.factory(shared))
        # It refuses what is no part, and a controller or webhook whose name is taken.
        Manager(*(part for part in (*others, *parts) if not isinstance(part, Route)))
    except Exception as error:
        return Member(error=error)
    return Member(parts=parts, requires=feature.requires)


def edge_flags(settings: EdgeSettings) -> list[str]:
    """What gives `trimtab manager` those settings, but for the image."""
    return [
        f"--agent-bind-address={settings.agent_address}",
        f"--agent-namespace={settings.namespace}",
        *(f"--allowed-root={root}" for root in settings.roots),
        *(f"--image-hub={key}={image}" for key, image in settings.image_hub.items()),
    ]
