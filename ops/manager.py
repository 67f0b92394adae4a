"""The manager that runs trimtab's features."""

from collections.abc import Sequence
from typing import Any

from trimtab.controller import ConfigError, Manager, Mutator, Validator
from trimtab.controller.settings import is_on
from trimtab.features import Shared
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.registry import load_features
from trimtab.features.shared import MANAGER
from trimtab.plugins.tasks.settings import TaskSettings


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

    Admission webhooks are served only at a `webhook_address`.
    """
    shared = Shared(
        namespaces=namespaces,
        edge=edge or EdgeSettings(),
        tasks=tasks or TaskSettings(),
        trial_kinds=trial_kinds,
        trainjob_progress=trainjob_progress,
        stock_runtimes=stock_runtimes,
    )
    parts = [part for feature in load_features(features) for part in feature.factory(shared)]
    if is_on(webhook_address):
        options["webhook_address"] = webhook_address
    elif trainjob_progress:
        raise ConfigError(
            "--trainjob-progress needs the webhook server: give --webhook-bind-address"
        )
    else:
        parts = [part for part in parts if not isinstance(part, Validator | Mutator)]
    return Manager(*parts, *shared.services(), name=MANAGER, namespaces=namespaces, **options)


def edge_flags(settings: EdgeSettings) -> list[str]:
    """What gives `trimtab manager` those settings, but for the image."""
    return [
        f"--agent-bind-address={settings.agent_address}",
        f"--agent-namespace={settings.namespace}",
        *(f"--allowed-root={root}" for root in settings.roots),
        *(f"--image-hub={key}={image}" for key, image in settings.image_hub.items()),
    ]
