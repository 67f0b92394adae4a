"""The manager that runs trimtab's features, and the objects that put it into a cluster."""

from collections.abc import Sequence
from typing import Any

from trimtab.apis import Resource
from trimtab.controller import Manager
from trimtab.features import load_features
from trimtab.ops.install import definitions


def build_manager(features: Sequence[str] = (), **options: Any) -> Manager:
    """With the named features, or with all that are installed. `options` are `Manager`'s."""
    parts = [part for feature in load_features(features) for part in feature.factory()]
    return Manager(*parts, name="trimtab", **options)


def installation(
    features: Sequence[str] = (),
    *,
    image: str,
    namespace: str,
    serves: Sequence[str] = (),
    webhook_url: str | None = None,
) -> list[Resource]:
    """The CRDs, the RBAC and a Deployment in `namespace` that runs `trimtab manager` from `image`.

    It works in the namespaces `serves`, and by default in all.
    """
    command = ["trimtab", "manager", *(["--features", ",".join(features)] if features else [])]
    crds = definitions(load_features(features))
    manager = build_manager(features, namespaces=serves, crds=crds, webhook_url=webhook_url)
    return manager.manifests(image=image, namespace=namespace, command=command)
