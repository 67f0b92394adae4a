"""The manager that runs trimtab's features, and the objects that put it into a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trimtab.apis import Resource
from trimtab.controller import Manager
from trimtab.features import Shared, load_features
from trimtab.features.edge.settings import EdgeSettings
from trimtab.ops import agents
from trimtab.ops.install import definitions

_NAME = "trimtab"


def build_manager(
    features: Sequence[str] = (),
    *,
    namespaces: Sequence[str] = (),
    edge: EdgeSettings | None = None,
    **options: Any,
) -> Manager:
    """With the named features, or with all that are installed. `options` are `Manager`'s."""
    return _manager(features, Shared(namespaces=namespaces, edge=edge or EdgeSettings()), options)


def installation(
    features: Sequence[str] = (),
    *,
    image: str,
    namespace: str,
    serves: Sequence[str] = (),
    webhook_url: str | None = None,
    edge: EdgeSettings | None = None,
) -> list[Resource]:
    """The CRDs, the RBAC and a Deployment in `namespace` that runs `trimtab manager` from `image`.

    It works in the namespaces `serves`, and by default in all. With an edge feature come the
    agents; of `edge`, the roots and the image hub are used.
    """
    command = ["trimtab", "manager", *(["--features", ",".join(features)] if features else [])]
    shared, crds = Shared(namespaces=serves), definitions(load_features(features))
    manager = _manager(features, shared, {"crds": crds, "webhook_url": webhook_url})
    if not shared.uses_agents:
        return manager.manifests(image=image, namespace=namespace, command=command)
    address, given = f":{agents.PORT}", edge or EdgeSettings()
    edge = replace(given, agent_address=address, namespace=namespace, image=image)
    return [
        *manager.manifests(image=image, namespace=namespace, command=command + edge_flags(edge)),
        *agents.gateway_rights(namespace, _NAME),
        agents.gateway_service(namespace, {"app.kubernetes.io/name": _NAME}),
        *agents.agent_objects(edge),
    ]


def edge_flags(settings: EdgeSettings) -> list[str]:
    """What gives `trimtab manager` those settings."""
    return [
        f"--agent-bind-address={settings.agent_address}",
        f"--agent-namespace={settings.namespace}",
        f"--image={settings.image}",
        *(f"--allowed-root={root}" for root in settings.roots),
        *(f"--image-hub={key}={image}" for key, image in settings.image_hub.items()),
    ]


def _manager(features: Sequence[str], shared: Shared, options: dict[str, Any]) -> Manager:
    parts = [part for feature in load_features(features) for part in feature.factory(shared)]
    return Manager(*parts, *shared.services(), name=_NAME, namespaces=shared.namespaces, **options)
