"""The manager that runs trimtab's features, and the objects that put it into a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import ConfigError, Manager, Mutator, Validator
from trimtab.controller.settings import is_on
from trimtab.features import Shared, load_features
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.shared import MANAGER
from trimtab.ops import agents
from trimtab.ops.install import definitions
from trimtab.ops.trainer_version import version_objects


def build_manager(
    features: Sequence[str] = (),
    *,
    namespaces: Sequence[str] = (),
    edge: EdgeSettings | None = None,
    webhook_address: str = "0",
    trainjob_progress: bool = False,
    **options: Any,
) -> Manager:
    """With the named features, or with all that are installed. `options` are `Manager`'s.

    Admission webhooks are served only at a `webhook_address`.
    """
    edge = edge or EdgeSettings()
    shared = Shared(namespaces=namespaces, edge=edge, trainjob_progress=trainjob_progress)
    return _manager(features, shared, webhook_address, options)


def installation(
    features: Sequence[str] = (),
    *,
    image: str,
    namespace: str,
    serves: Sequence[str] = (),
    webhook_url: str | None = None,
    trainjob_progress: bool = False,
    edge: EdgeSettings | None = None,
) -> list[Resource]:
    """The CRDs, the RBAC and a Deployment in `namespace` that runs `trimtab manager` from `image`.

    It works in the namespaces `serves`, and by default in all. With an edge feature come the
    agents; of `edge`, the roots and the image hub are used.
    """
    command = ["trimtab", "manager", *(["--features", ",".join(features)] if features else [])]
    command += ["--trainjob-progress"] * trainjob_progress
    shared = Shared(namespaces=serves, trainjob_progress=trainjob_progress)
    chosen = load_features(features)
    options = {"crds": definitions(chosen), "webhook_url": webhook_url}
    manager = _manager(features, shared, ":9443", options)
    others = version_objects() if any(TrainJob in each.kinds for each in chosen) else []
    if shared.uses_agents:
        address, given = f":{agents.PORT}", edge or EdgeSettings()
        edge = replace(given, agent_address=address, namespace=namespace, image=image)
        command += edge_flags(edge)
        others += [
            *agents.gateway_rights(namespace, MANAGER),
            agents.gateway_service(namespace, {"app.kubernetes.io/name": MANAGER}),
            *agents.agent_objects(edge),
        ]
    return [*manager.manifests(image=image, namespace=namespace, command=command), *others]


def webhook_objects(namespace: str) -> list[Resource]:
    """The Service of all features' webhooks, and the configurations that lead to it."""
    manager = _manager((), Shared(), ":9443", {"crds": []})
    objects = manager.manifests(namespace=namespace)
    return [each for each in objects if each.kind == "Service" or "Webhook" in each.kind]


def edge_flags(settings: EdgeSettings) -> list[str]:
    """What gives `trimtab manager` those settings."""
    return [
        f"--agent-bind-address={settings.agent_address}",
        f"--agent-namespace={settings.namespace}",
        f"--image={settings.image}",
        *(f"--allowed-root={root}" for root in settings.roots),
        *(f"--image-hub={key}={image}" for key, image in settings.image_hub.items()),
    ]


def _manager(
    features: Sequence[str], shared: Shared, webhook_address: str, options: dict[str, Any]
) -> Manager:
    parts = [part for feature in load_features(features) for part in feature.factory(shared)]
    if is_on(webhook_address):
        options = options | {"webhook_address": webhook_address}
    elif shared.trainjob_progress:
        raise ConfigError("progress is reported to the webhook server: give --webhook-bind-address")
    else:
        parts = [part for part in parts if not isinstance(part, Validator | Mutator)]
    return Manager(
        *parts, *shared.services(), name=MANAGER, namespaces=shared.namespaces, **options
    )
